"""A request, and the keys, values and numbers from which random ones are made."""

import time
from typing import NamedTuple

# Stands for a CAS value until it is known which server the request is for.
CAS = b"\xfe<CAS>\xfe\xfe"


class Request(NamedTuple):
    data: bytes
    # CAS becomes this key's value from just before the batch or, if `outdated`, an earlier one.
    cas_of: bytes | None = None
    outdated: bool = False
    # What memcached does with the request depends on whether earlier replies are still unsent.
    after_replies: bool = False
    # It makes the server hang up.
    closes: bool = False


# They are few, so that requests meet each other's items.
KEYS = [b"a", b"b", b"count", b"noreply", b"k" * 250, b"\x01\t\x7f\x1b", b"\xc3\xa9\x80\xff"]
# These need base64 or the binary protocol. memcached would echo a line feed as it is.
BINARY_KEYS = [b"two words", b"\x00\r\xff"]
LONGEST_IN_BASE64 = 186
# Only these are counted with a CAS value, which memcached doesn't check on a value over 512 KiB.
NEVER_LARGE = [b"a", b"count", b"two words"]

# To count with a value that is blank or at least 2^63, memcached reads past its end, and answers by
# what it finds there. So nothing here can add up to such a value.
NUMBERS = [0, 1, 1, 2, 9, 10, 99, 1000, 2**31, 2**32, 2**53]
FLAGS = [0, 0, 1, 42, 2**16, 2**31, 2**32 - 1]
ALMOST_NUMBERS = [
    b"007",
    b"+5",
    b"-5",
    b"-0",
    b" 12",
    b"12 ",
    b"12 x",
    b"12x",
    b"1.5",
    b"%d" % 2**64,
]
WORDS = [b"", b"", b"x", b"hello", b" x", b"\r\nx", b"END\r\n", b"get a\r\n", b"\x00", b"\x80"]

# No two times are near each other or the present, so no tick of a clock can change an outcome.
MONTH_S = 30 * 86400
LIFETIMES = [0, 0, 0, 2000, 2000, 4000, 4000, MONTH_S, int(time.time()) + 100_000]
PAST = [MONTH_S + 1, 1_000_000_000]
THRESHOLDS = [0, 1000, 3000, 5000, -1]


def largest_value(key, flags, limit=1 << 20):
    """memcached counts its own header, the key, and the flags unless they are 0."""
    return limit - 59 - len(key) - (4 if flags else 0)


def chance(rng, probability):
    return rng.random() < probability


def expiry(rng, *, signed=True):
    if chance(rng, 0.08):
        return rng.choice([*PAST, -1, -(2**31)] if signed else PAST)
    return rng.choice(LIFETIMES)


def value(rng, key, flags, *, joined=False):
    """One that is `joined` to another adds no digits to it."""
    kind = rng.uniform(0.55 if joined else 0, 1)
    if kind < 0.45:
        return b"%d" % rng.choice(NUMBERS)
    if kind < 0.55:
        return rng.choice(ALMOST_NUMBERS)
    if kind < 0.8:
        return rng.choice(WORDS)
    if kind < 0.99 or key in NEVER_LARGE:
        return b"r" + rng.randbytes(int(2 ** rng.uniform(0, 15)))
    size = largest_value(key, flags) + rng.choice([-1, 0, 1, 1])
    return ((b"r" + rng.randbytes(1020)) * 1030)[:size]


def cas_token(rng):
    """Mostly CAS, otherwise a number that no item has."""
    return CAS if chance(rng, 0.85) else b"%d" % rng.choice([0, 2**62, 2**64 - 1])
