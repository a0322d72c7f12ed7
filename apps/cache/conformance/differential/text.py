"""Random commands of the classic text protocol, as tokens and a data block."""

from typing import NamedTuple

from .request import FLAGS, KEYS, NUMBERS, cas_token, chance, expiry, value


class Command(NamedTuple):
    tokens: list[bytes | int]
    block: bytes | None = None


def noreply(rng):
    return [b"noreply"] if chance(rng, 0.25) else []


def store(rng, key):
    verb = rng.choice([b"set", b"set", b"add", b"replace", b"append", b"prepend", b"cas", b"cas"])
    flags = rng.choice(FLAGS)
    block = value(rng, key, flags, joined=verb.endswith(b"pend"))
    cas = [cas_token(rng)] if verb == b"cas" else []
    return Command([verb, key, flags, expiry(rng), len(block), *cas, *noreply(rng)], block)


def get(rng, key):
    short = [other for other in KEYS if len(other) < 10]
    others = rng.choices([*short, b"absent"], k=rng.choice([0, 0, 0, 1, 3, 22, 50]))
    verb = rng.choice([[b"get"], [b"gets"], [b"gat", expiry(rng)], [b"gats", expiry(rng)]])
    return Command([*verb, key, *others])


def count(rng, key):
    return Command([rng.choice([b"incr", b"decr"]), key, rng.choice(NUMBERS), *noreply(rng)])


def touch(rng, key):
    return Command([b"touch", key, expiry(rng), *noreply(rng)])


def delete(rng, key):
    return Command([b"delete", key, *rng.choice([[], [], [], [0], [10]]), *noreply(rng)])


def keyless(rng, _key):
    flush = [b"flush_all", *rng.choice([[], [0], [-1]]), *noreply(rng)]
    verbosity = [b"verbosity", 0, *noreply(rng)]
    return Command(rng.choice([flush, verbosity, [b"version"], []]))


WEIGHTS = {store: 12, get: 8, count: 5, touch: 2, delete: 1.5, keyless: 1}
