"""Requests that chance would rarely make, or can't safely make, get memcached's replies."""

import struct

import pytest

from differential.comparison import Comparison
from differential.request import Request, largest_value
from wire import Binary, Op, Text, packet

SET = b"set k 0 0 1\r\n5\r\n"
LONG_OPAQUE = b"O" + b"o" * 32


def stored(value):
    return b"set k 0 0 %d\r\n%s\r\n" % (len(value), value)


def at_the_limit(line, key=b"k", flags=0):
    """The largest value that fits and one byte more, each over an old value."""
    for size in [largest_value(key, flags), largest_value(key, flags) + 1]:
        yield b"set %s 0 0 0\r\n\r\n" % key
        yield line % (key, size) + b"\r\n" + b"v" * size + b"\r\nmg %s s f\r\n" % key


def counting(*values):
    return [stored(value) + b"incr k 1\r\nget k\r\n" for value in values]


def too_many(*starts):
    return [
        SET + start + b" Lx" * extra + b"\r\n5\r\n" for start in starts for extra in range(15, 25)
    ]


TEXT = {
    "largest set": [*at_the_limit(b"set %s 0 0 %d")],
    "largest set with flags": [*at_the_limit(b"set %s 7 0 %d noreply", b"k" * 250, 7)],
    "largest replace": [*at_the_limit(b"replace %s 0 0 %d")],
    "largest append": [*at_the_limit(b"append %s 0 0 %d")],
    "largest ms": [*at_the_limit(b"ms %s %d q MR")],
    "joining past the limit": [
        stored(b"v" * (largest_value(b"k", 0) - 1)),
        b"append k 0 0 1\r\nx\r\nprepend k 0 0 1\r\nx\r\nms k 1 MA\r\nx\r\nmg k s\r\n",
    ],
    # The zero byte keeps memcached from reading past the value.
    "large counters": counting(*(b"%d \0" % n for n in [2**63 - 1, 2**63, 2**64 - 1, 2**64])),
    "odd counters": counting(b"\t1", b"\r\n1", b"1\r\n", b"1\0", b"0" * 30 + b"1", b"+", b"+ 1"),
    "large deltas": [
        SET + line % delta
        for line in [b"incr k %d\r\n", b"decr k %d\r\n", b"ma k v D%d\r\n", b"ma n v N-1 J%d\r\n"]
        for delta in [2**63, 2**64 - 6, 2**64 - 1, 2**64]
    ],
    "spellings of numbers": [
        b"set k %s %s %s\r\n5\r\nget k\r\nincr k %s\r\n" % numbers
        for numbers in [(b"+7", b"+0", b"+1", b"+1"), (b"007", b"-0", b"01", b"-0")]
    ],
    "numbers that end in a tab": [b"set k 1\t 0\tx 1\t\r\n5\r\nincr k 1\tx\r\nget k\r\n"],
    "impossible lengths": [
        line % size + b"\r\nmn\r\n"
        for line in [b"set k 0 0 %d", b"ms k %d"]
        for size in [-1, -2, 2**31 - 2, 2**31 - 1, 2**31, 2**64]
    ],
    "empty lines": [b"\r\n", b"\n", b"   \r\n", b"\r\r\n", b"g\r\n", b"mx k\r\n", b"GET k\r\n"],
    "two carriage returns": [SET + b"get k\r\r\nget k \r\r\n"],
    "a zero byte in a line": [SET + b"get k\0junk\r\n\0get k\r\nmg k v\0 !\r\n"],
    "a block that ends in a bare line feed": [b"set k 0 0 1\n5\nmn\r\nget k\r\n"],
    "an overlong key after hits": [SET, b"get k k " + b"y" * 251 + b" k\r\n"],
    "a very long get": [SET + b"gets" + b" k absent" * 3000 + b"\r\n"],
    "an overlong opaque": [
        start % key + b" q " + LONG_OPAQUE + rest
        for start, rest in [(b"mg %s", b"\r\n"), (b"md %s", b"\r\n"), (b"ms %s 1", b"\r\nx\r\n")]
        for key in [b"k", b"absent"]
    ]
    + [SET, b"mg k " + LONG_OPAQUE + b"\r\n", b"ma absent " + LONG_OPAQUE + b"\r\nget k\r\n"],
    "too many flags": too_many(b"mg k", b"md k", b"ma k", b"ms k 1"),
    "bad base64": [
        b"%s %s b\r\n" % (verb, key)
        for verb in [b"mg", b"md", b"ma", b"me"]
        for key in [b"a", b"aw", b"aw=", b"a===", b"====", b"!!!!"]
    ],
    "stale while it is recomputed": [
        SET + b"md k I T3000\r\nmg k v t\r\nmg k v\r\nms k 1\r\n6\r\nmg k v t R5000\r\n"
    ],
    "verbosity": [b"verbosity\r\nverbosity 1\r\nverbosity noreply\r\nverbosity 0 noreply\r\n"],
    "bad flushes": [
        SET + b"flush_all %s\r\nget k\r\n" % rest
        for rest in [b"x", b"x noreply", b"noreply 0", b"0 x", b"0 0 0", b"9" * 25]
    ],
    "unknown statistics": [b"stats junk\r\nstats noreply\r\n"],
    "quit": [SET + b"get k\r\nquit\r\ndelete k\r\n", b"get k\r\n", b"quit now\r\n"],
    "an HTTP request": [b"GET / HTTP/1.1\r\n"],
    "binary after text": [b"mn\r\n" + packet(Op.NOOP) + b"\r\n"],
}


def binary_set(size, op=Op.SET, flags=0):
    return packet(op, b"k", struct.pack(">II", flags, 0), b"v" * size)


TOO_LARGE = largest_value(b"k", 0) + 1
GET = packet(Op.GET, b"k")
BINARY = {
    "largest set": [binary_set(size) + GET for size in [TOO_LARGE - 1, TOO_LARGE]],
    "largest set with flags": [binary_set(TOO_LARGE - n, Op.SETQ, 1) + GET for n in [5, 4]],
    "oversized replace": [binary_set(1) + binary_set(TOO_LARGE, Op.REPLACE) + GET],
    "oversized append": [
        binary_set(1) + packet(Op.APPENDQ, b"k", value=b"v" * size) + GET
        for size in [TOO_LARGE, TOO_LARGE - 1]
    ],
    "large deltas": [
        packet(Op.FLUSHQ) + packet(op, b"k", struct.pack(">QQI", 2**64 - 1, initial, 0)) * times
        for op in [Op.INCR, Op.DECR]
        for initial, times in [(0, 2), (5, 2), (2**64 - 1, 1)]
    ],
    "a line feed in a key": [packet(Op.SET, b"a\r\nb", bytes(8)) + packet(Op.GETK, b"a\r\nb")],
    "other data types and buckets": [GET[:5] + b"\x01\x02\x03" + GET[8:]],
    "quit": [binary_set(1) + packet(Op.QUIT) + packet(Op.DELETE, b"k"), GET],
    "text after binary": [GET + b"get k k k k k k k k k k k k\r\n"],
}


@pytest.mark.parametrize(
    ("protocol", "steps"),
    [pytest.param(Text, steps, id=f"text: {name}") for name, steps in TEXT.items()]
    + [pytest.param(Binary, steps, id=f"binary: {name}") for name, steps in BINARY.items()],
)
def test_replies_agree(memcached, yonder, protocol, steps):
    with Comparison(memcached, yonder) as comparison:
        replies = [comparison.send(protocol, [Request(step)]) for step in steps]
    assert any(replies)


@pytest.mark.parametrize(
    ("protocol", "data"),
    [
        (
            Text,
            b"set k 1 0 4\r\na\r\nb\r\ngets k k\nms b 1 c\r\n7\r\nma b v\r\nms k 1\r\nxyz\r\n",
        ),
        (Binary, binary_set(3) + packet(Op.GETKQ, b"k") + packet(Op.INCR, b"b", bytes(20)) + GET),
    ],
    ids=["text", "binary"],
)
def test_requests_may_be_split_at_every_byte(memcached, yonder, protocol, data):
    with Comparison(memcached, yonder) as comparison:
        assert comparison.send(protocol, [Request(data)], lambda size: range(1, size))
