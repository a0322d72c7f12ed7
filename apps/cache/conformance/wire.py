"""Connections that send any bytes, and return exactly the bytes that those were answered with."""

import select
import socket
import struct
import time
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

DEADLINE_S = 20
CLOSED = b"<closed>"
HEADER = struct.Struct(">BBHBBHIIQ")

Op = IntEnum(
    "Op",
    "GET SET ADD REPLACE DELETE INCR DECR QUIT FLUSH GETQ NOOP VERSION GETK GETKQ APPEND PREPEND "
    "STAT SETQ ADDQ REPLACEQ DELETEQ INCRQ DECRQ QUITQ FLUSHQ APPENDQ PREPENDQ VERBOSITY TOUCH GAT "
    "GATQ UNUSED SASL_LIST SASL_AUTH SASL_STEP GATK GATKQ",
    start=0,
)


def packet(op, key=b"", extras=b"", value=b"", *, cas=0, opaque=0, magic=0x80):
    body = extras + key + value
    return HEADER.pack(magic, op, len(key), len(extras), 0, 0, len(body), opaque, cas) + body


class Response(NamedTuple):
    op: int
    status: int
    cas: int
    extras: bytes
    key: bytes
    value: bytes


class Connection:
    """Follows what it sends with `LAST`, so that it knows without a timer when all is answered."""

    LAST: bytes
    LAST_REPLY: bytes

    def __init__(self, address):
        if address.startswith("/"):
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.connect(address)
        else:
            host, port = address.rsplit(":", 1)
            self.socket = socket.create_connection((host, int(port)), DEADLINE_S)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setblocking(False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def ask(self, data, cuts=()):
        """The replies to `data`, then CLOSED if the server hung up. It pauses at each cut."""
        data = memoryview(data + self.LAST)
        pieces = [data[a:b] for a, b in pairwise([0, *sorted(cuts), len(data)])][::-1]
        replies = bytearray()
        while not replies.endswith(self.LAST_REPLY):
            writers = [self.socket] if pieces else []
            readable, writable, _ = select.select([self.socket], writers, [], DEADLINE_S)
            if not readable and not writable:
                raise TimeoutError(f"no more after {bytes(replies[-300:])!r}")
            if not readable:
                self._send(pieces)
            elif received := self._receive():
                replies += received
            else:
                return bytes(replies) + CLOSED
        return bytes(replies).removesuffix(self.LAST_REPLY)

    def _send(self, pieces):
        piece = pieces.pop()
        try:
            rest = piece[self.socket.send(piece) :]
        except ConnectionError:
            pieces.clear()
            return
        if rest:
            pieces.append(rest)
        elif pieces:
            time.sleep(0.0003)

    def _receive(self):
        try:
            return self.socket.recv(1 << 18)
        except ConnectionResetError:
            return b""


class Text(Connection):
    # A miss that shows in no counter but delete_misses.
    LAST = b"md no-such-key Oall-answered\r\n"
    LAST_REPLY = b"NF Oall-answered\r\n"

    def stats(self, group=""):
        *lines, end = self.ask(f"stats {group}\r\n".encode()).decode().splitlines()
        assert end == "END"
        rows = [line.split(" ", 2) for line in lines]
        assert all(row[0] == "STAT" for row in rows), lines
        stats = {name: value for _, name, value in rows}
        assert len(stats) == len(rows), f"a name occurs twice: {lines}"
        return stats


class Binary(Connection):
    LAST = packet(Op.NOOP, opaque=0xFFFF_FFFF)
    LAST_REPLY = packet(Op.NOOP, opaque=0xFFFF_FFFF, magic=0x81)

    def call(self, *packets):
        data, responses = self.ask(b"".join(packets)), []
        while data:
            magic, op, key_size, extras_size, _, status, size, _, cas = HEADER.unpack_from(data)
            assert magic == 0x81
            body, data = data[HEADER.size :][:size], data[HEADER.size + size :]
            extras, rest = body[:extras_size], body[extras_size:]
            responses.append(Response(op, status, cas, extras, rest[:key_size], rest[key_size:]))
        return responses
