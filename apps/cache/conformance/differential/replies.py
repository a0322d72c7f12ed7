"""Splits a server's bytes into replies, and sets apart the numbers that may differ."""

import re
from base64 import b64encode
from typing import NamedTuple

from wire import HEADER, Op

from .request import BINARY_KEYS, KEYS


class Reply(NamedTuple):
    raw: bytes
    # What must be equal.
    rest: bytes
    cas: tuple[int, ...] = ()
    seconds: tuple[int, ...] = ()


BLOCK = re.compile(rb"(?:VALUE [^ ]+ \d+|VA) (\d+)")
# Each finds the label and the number.
NUMBERS = {
    b"VALUE": rb"(^VALUE [^ ]+ \d+ \d+ )(\d+)",
    b"ME": rb"( cas=| la=| cls=| size=| exp=)(?!-1 )-?(\d+)",
    **dict.fromkeys([b"VA", b"HD", b"NS", b"EX", b"NF"], rb"( [ctl])(\d+)(?=[ \r])"),
}
# Asked in base64, memcached may echo these as they are, which we never do.
UNPRINTABLE = {key: b64encode(key) for key in KEYS + BINARY_KEYS if min(key) <= ord(" ")}


def text_reply(line, block):
    cas, seconds = [], []

    def set_apart(match):
        label, number = match[1], int(match[2])
        if label in (b" t", b" l", b" la=", b" exp="):
            # memcached's `t` wraps around for an item that has just been expired.
            seconds.append(number if number < 2**31 else 0)
        elif label not in (b" cls=", b" size="):
            cas.append(number)
        return label + b"#"

    code = line.partition(b" ")[0]
    rest = re.sub(NUMBERS[code], set_apart, line) if code in NUMBERS else line
    if code in (b"VA", b"HD", b"ME"):
        for key, encoded in UNPRINTABLE.items():
            rest = rest.replace(encoded + b" b", key).replace(encoded, key)
    rest = re.sub(rb"^VERSION 1\.6\.[ -~]+", b"VERSION #", rest)
    return Reply(line + block, rest + block, tuple(cas), tuple(seconds))


def text(data):
    start = 0
    while start < len(data):
        end = data.find(b"\n", start) + 1 or len(data)
        line = data[start:end]
        start = end + (int(block[1]) + 2 if (block := BLOCK.match(line)) else 0)
        yield text_reply(line, data[end:start])


def binary(data):
    start = 0
    while len(data) - start >= HEADER.size:
        _, op, _, _, _, status, size, _, cas = HEADER.unpack_from(data, start)
        raw = data[start : start + HEADER.size + size]
        start += len(raw)
        if op == Op.VERSION and status == 0:
            yield Reply(raw, raw[:8] + raw[12:28])
        else:
            yield Reply(raw, raw[:16] + raw[24:], (cas,))
    if rest := data[start:]:
        yield Reply(rest, rest)
