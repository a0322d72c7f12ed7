"""Turns random text and meta commands into requests, and damages some of them."""

from . import meta, text
from .request import BINARY_KEYS, CAS, KEYS, Request, chance

OVERLONG = b"y" * 251
# None can be read as a length, a CAS value or a time that is near.
JUNK = [b"junk", b"-1", b"-", b"1x", b"0x10", b"1.5", b"9" * 25, b"\xff", b"noreply", OVERLONG]


def damage(rng, tokens, block):
    """Leaves a request that ends where it did, so that the next is read from its start."""
    tokens = list(tokens)
    match rng.choice(["replace", "replace", "cut", "extend", "block"]):
        case "replace":
            tokens[rng.randrange(len(tokens))] = rng.choice(JUNK)
        case "cut":
            del tokens[rng.randrange(len(tokens)) :]
        case "extend":
            tokens += rng.choices(JUNK[:-1], k=rng.choice([1, 1, 2, 3, 25]))
        case "block" if block:
            block = rng.choice([block[:-2] + b"xyz\r\n", block[:-2] + b"\n\n", block[1:] + b"\n"])
    return tokens, block


def request(rng):
    protocol = rng.choice([text, meta])
    key = rng.choice(KEYS + BINARY_KEYS if protocol is meta else KEYS)
    [make] = rng.choices(list(protocol.WEIGHTS), protocol.WEIGHTS.values())
    tokens, block = make(rng, key)
    tokens = [b"%d" % token if isinstance(token, int) else token for token in tokens]
    block = b"" if block is None else block + b"\r\n"
    # A refused line leaves its block to be read as commands, and memcached hangs up on a long one.
    # It also counts a flush that it refuses.
    if tokens and tokens[0] != b"flush_all" and len(block) < 100 and chance(rng, 0.15):
        tokens, block = damage(rng, tokens, block)
    # memcached would look up the keys before the one that it refuses.
    if make is text.get and OVERLONG in tokens:
        tokens = [*rng.choice([[b"get"], [b"gats", b"0"]]), OVERLONG, key]
    line = b" ".join(tokens)
    if chance(rng, 0.05):
        line = b" " * rng.randrange(3) + b"  ".join(tokens) + b" " * rng.randrange(3)
    return Request(
        line + (b"\n" if chance(rng, 0.1) else b"\r\n") + block,
        cas_of=key if CAS in line else None,
        outdated=chance(rng, 0.25),
        # An unsent reply keeps incr from padding an item in place, and a get with an overlong key
        # throws unsent replies away.
        after_replies=make in (text.count, meta.count) or OVERLONG in tokens,
    )
