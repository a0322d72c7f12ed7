"""Random meta commands, with the flags that memcached 1.6.18 knows."""

from base64 import b64encode

from .request import (
    FLAGS,
    LONGEST_IN_BASE64,
    NEVER_LARGE,
    NUMBERS,
    THRESHOLDS,
    cas_token,
    chance,
    expiry,
    value,
)
from .text import Command

OPAQUES = [b"O", b"O1", b"Ock", b"O" + b"o" * 31]
BAD_FLAGS = [
    b"T",
    b"Tx",
    b"N1x",
    b"R",
    b"C-1",
    b"Cx",
    b"F-1",
    b"D",
    b"D-1",
    b"Jx",
    b"M",
    b"MEE",
    b"!",
]


def flags(rng, odds):
    """Each flag by its odds, in any order, since the order counts."""
    common = {b"k": 0.3, b"q": 0.2, rng.choice(OPAQUES): 0.3, b"Lpath": 0.03, b"Proute": 0.03}
    chosen = [flag for flag, share in (common | odds).items() if chance(rng, share)]
    if chance(rng, 0.04):
        chosen.append(rng.choice(BAD_FLAGS + chosen))
    rng.shuffle(chosen)
    return chosen


def command(rng, verb, key, arguments, block=None):
    plain = not any(byte in key for byte in b" \r\n\x00")
    if plain and (len(key) > LONGEST_IN_BASE64 or chance(rng, 0.85)):
        return Command([verb, key, *arguments], block)
    return Command([verb, b64encode(key), *arguments, b"b"], block)


def get(rng, key):
    odds = dict.fromkeys([b"v", b"c", b"f", b"s", b"t", b"h"], 0.5) | {b"l": 0.2, b"u": 0.2}
    odds |= {b"T%d" % expiry(rng): 0.2, b"N%d" % expiry(rng): 0.2, b"I": 0.02, b"F1": 0.02}
    odds[b"R%d" % rng.choice(THRESHOLDS)] = 0.25
    return command(rng, b"mg", key, flags(rng, odds))


def store(rng, key):
    client_flags = rng.choice(FLAGS)
    mode = rng.choice(b"SSSSSSEEAAPPRRsZ")
    block = value(rng, key, client_flags, joined=mode in b"AP")
    odds = {b"c": 0.4, b"I": 0.25, b"v": 0.02, b"T%d" % expiry(rng): 0.5}
    odds |= {b"F%d" % client_flags: 1 if client_flags else 0.2, b"C" + cas_token(rng): 0.35}
    odds[b"M%c" % mode] = 0.6
    return command(rng, b"ms", key, [len(block), *flags(rng, odds)], block)


def delete(rng, key):
    odds = {b"I": 0.6, b"v": 0.02, b"T%d" % expiry(rng): 0.4, b"C" + cas_token(rng): 0.3}
    return command(rng, b"md", key, flags(rng, odds))


def count(rng, key):
    odds = {b"v": 0.6, b"t": 0.4, b"c": 0.4}
    odds[b"C" + cas_token(rng)] = 0.4 if key in NEVER_LARGE else 0
    odds |= {b"N%d" % expiry(rng): 0.4, b"J%d" % rng.choice(NUMBERS): 0.4}
    # memcached ignores T if the number gets longer.
    touch = {b"T%d" % expiry(rng): 1, b"D0": 1}
    odds |= touch if chance(rng, 0.2) else {b"D%d" % rng.choice(NUMBERS): 0.5}
    odds[b"M%c" % rng.choice(b"II++DD--iZ")] = 0.5
    return command(rng, b"ma", key, flags(rng, odds))


def debug(rng, key):
    return command(rng, b"me", key, [])


def noop(_rng, _key):
    return Command([b"mn"])


WEIGHTS = {get: 12, store: 9, delete: 3, count: 5, debug: 1, noop: 0.5}
