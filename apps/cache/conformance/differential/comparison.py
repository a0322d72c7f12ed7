"""Keeps two servers in step, and fails at the first reply in which they differ."""

import time
from base64 import b64encode
from itertools import zip_longest

from wire import CLOSED, Binary, Text

from . import replies
from .request import CAS, LONGEST_IN_BASE64, Request

NO_REPLY = replies.Reply(b"<nothing>", b"<nothing>")


class Mismatch(AssertionError):
    pass


def brief(data):
    return (
        repr(data) if len(data) <= 400 else f"{data[:340]!r}...{data[-30:]!r} ({len(data)} bytes)"
    )


class Comparison:
    """Both servers must be empty. Every pair in here is memcached's, then the other's."""

    def __init__(self, memcached, other):
        self.addresses = memcached, other
        self.connections = {}
        self.start = time.monotonic()
        self.cas_map = {0: 0}
        self.cas_history = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for protocol in list(self.connections):
            self._disconnect(protocol)

    def send(self, protocol, requests, cut=lambda size: ()):
        """Pipelines the requests, and returns the pairs of replies.

        `cut` chooses where the other server's bytes are split.
        """
        if protocol not in self.connections:
            self.connections[protocol] = [protocol(address) for address in self.addresses]
        rendered = [self._render(protocol, request) for request in requests]
        theirs, ours = (b"".join(side) for side in zip(*rendered, strict=True))
        reference, other = self.connections[protocol]
        expected = reference.ask(theirs)
        try:
            actual = other.ask(ours, cut(len(ours)))
        except TimeoutError as error:
            actual = f"<{error}>".encode()
        if expected.endswith(CLOSED):
            self._disconnect(protocol)
        split = replies.text if protocol is Text else replies.binary
        pairs = list(zip_longest(split(expected), split(actual), fillvalue=NO_REPLY))
        for number, pair in enumerate(pairs, 1):
            if problem := self._difference(*pair):
                sent = "".join(f"  sent       {brief(data)}\n" for _, data in rendered)
                raise Mismatch(
                    f"{sent}  reply {number} differs in {problem}\n"
                    f"  memcached  {brief(pair[0].raw)}\n  ours       {brief(pair[1].raw)}"
                )
        return pairs

    def _disconnect(self, protocol):
        for connection in self.connections.pop(protocol):
            connection.socket.close()

    def _difference(self, expected, actual):
        if expected.rest != actual.rest:
            return "its bytes"
        for theirs, ours in zip(expected.cas, actual.cas, strict=True):
            if self.cas_map.setdefault(theirs, ours) != ours:
                return f"its CAS value, which should be {self.cas_map[theirs]}"
            if theirs and not 0 < ours < 2**53:
                return "the range of its CAS value"
        # The servers got each request at different times, and their clocks tick apart.
        slack_s = time.monotonic() - self.start + 2
        if any(abs(a - b) > slack_s for a, b in zip(expected.seconds, actual.seconds, strict=True)):
            return "a time"
        return None

    def _render(self, protocol, request):
        if request.cas_of is None:
            return request.data, request.data
        history = self._look_up_cas(request.cas_of)
        pair = history[-2:][0 if request.outdated else -1] if history else (2**62, 2**62)
        tokens = (cas.to_bytes(8) if protocol is Binary else b"%d" % cas for cas in pair)
        return tuple(request.data.replace(CAS, token, 1) for token in tokens)

    def _look_up_cas(self, key):
        """The CAS values that the key was seen to have, the latest last."""
        history = self.cas_history.setdefault(key, [])
        # Unlike mg, this doesn't take a stale item's token.
        name = key if len(key) > LONGEST_IN_BASE64 else b64encode(key) + b" b"
        expected, actual = self.send(Text, [Request(b"me %s\r\n" % name)])[0]
        if expected.cas and (pair := expected.cas + actual.cas) not in history[-1:]:
            if history and pair[1] <= history[-1][1]:
                raise Mismatch(f"the CAS value of {key!r} went from {history[-1][1]} to {pair[1]}")
            history.append(pair)
        return history
