"""Random requests of the binary protocol."""

import struct

from wire import Op, packet

from .request import (
    BINARY_KEYS,
    CAS,
    FLAGS,
    KEYS,
    NEVER_LARGE,
    NUMBERS,
    Request,
    chance,
    expiry,
    value,
)

PLACEHOLDER = int.from_bytes(CAS)


def store(rng, key):
    op = rng.choice([Op.SET, Op.SET, Op.SETQ, Op.ADD, Op.ADDQ, Op.REPLACE, Op.REPLACEQ])
    flags = rng.choice(FLAGS)
    return op, key, struct.pack(">II", flags, expiry(rng, signed=False)), value(rng, key, flags)


def join(rng, key):
    op = rng.choice([Op.APPEND, Op.APPENDQ, Op.PREPEND, Op.PREPENDQ])
    return op, key, b"", value(rng, key, 0, joined=True)


def get(rng, key):
    return rng.choice([Op.GET, Op.GETQ, Op.GETK, Op.GETKQ]), key, b"", b""


def touch(rng, key):
    op = rng.choice([Op.TOUCH, Op.GAT, Op.GATQ, Op.GATK, Op.GATKQ])
    return op, key, struct.pack(">I", expiry(rng, signed=False)), b""


def count(rng, key):
    never_create = 0xFFFF_FFFF
    lifetime = never_create if chance(rng, 0.3) else expiry(rng, signed=False)
    extras = struct.pack(">QQI", rng.choice(NUMBERS), rng.choice(NUMBERS), lifetime)
    return rng.choice([Op.INCR, Op.INCRQ, Op.DECR, Op.DECRQ]), key, extras, b""


def delete(rng, key):
    return rng.choice([Op.DELETE, Op.DELETEQ]), key, b"", b""


def keyless(rng, _key):
    flush = rng.choice([Op.FLUSH, Op.FLUSHQ]), b"", rng.choice([b"", bytes(4)]), b""
    # With a key or extras, memcached would skip too many bytes.
    unknown = rng.choice([Op.VERBOSITY, Op.UNUSED, 0x50, 0xFF]), b"", b"", rng.choice([b"", b"xyz"])
    plain = rng.choice([Op.NOOP, Op.VERSION]), b"", b"", b""
    return rng.choice([flush, unknown, plain, (Op.STAT, b"junk", b"", b"")])


WEIGHTS = {store: 10, join: 3, get: 8, touch: 4, count: 5, delete: 2, keyless: 1.5}


def fatal(rng, key):
    """A request after which the server hangs up."""
    op, key, extras, data = rng.choice([store, join, get, touch, count, delete])(rng, key)
    whole = packet(op, key, extras, data[:50])
    return rng.choice(
        [
            packet(op, b"", extras, data[:50]),
            packet(op, b"y" * 251, extras, data[:50]),
            packet(op, key, extras + b"\0", data[:50]),
            whole[:8] + struct.pack(">I", len(key) + len(extras) - 1) + whole[12:],
            packet(rng.choice([Op.GET, Op.DELETE, Op.NOOP, Op.FLUSH, Op.QUIT]), key, value=b"x"),
            packet(rng.choice([Op.QUIT, Op.QUITQ])),
            packet(Op.NOOP) + b"\x81" + whole[1:],
        ]
    )


def request(rng):
    key = rng.choice(KEYS + BINARY_KEYS)
    if chance(rng, 0.02):
        return Request(fatal(rng, key), closes=True)
    [make] = rng.choices(list(WEIGHTS), WEIGHTS.values())
    [cas] = rng.choices([0, PLACEHOLDER, 2**62], [15, 5, 1])
    if make is count and key not in NEVER_LARGE:
        cas = 0
    return Request(
        packet(*make(rng, key), cas=cas, opaque=rng.randrange(0xFFFF_FFFF)),
        cas_of=key if cas == PLACEHOLDER else None,
        outdated=chance(rng, 0.25),
        after_replies=make is count,
    )
