"""The sequence of requests that follows from a seed."""

import random
import time
from functools import partial

from wire import DEADLINE_S, Binary, Op, Text, packet

from . import binary, lines
from .comparison import Comparison, Mismatch, brief
from .request import BINARY_KEYS, KEYS, Request, chance

BATCHES = 60
# memcached sends its replies when it meets one of these.
NOOP = {Text: Request(b"mn\r\n"), Binary: Request(packet(Op.NOOP))}


def batches(rng):
    """Pipelines of either protocol, on the same keys, and last a look at every item."""
    for _ in range(BATCHES):
        protocol, source = rng.choice([(Text, lines), (Text, lines), (Binary, binary)])
        batch, closing = [], []
        for _ in range(rng.choice([1, 1, 2, 4, 8, 30])):
            request = source.request(rng)
            if request.after_replies and batch:
                batch.append(NOOP[protocol])
            # Hanging up on unread bytes resets the connection, and unsent replies are lost.
            (closing if request.closes else batch).append(request)
        if batch:
            yield protocol, batch
        yield from ((protocol, [request]) for request in closing)
    yield Text, [Request(b"mg %s v f t c h\r\n" % key) for key in KEYS]
    yield Binary, [Request(packet(Op.GETK, key)) for key in BINARY_KEYS]


def cuts(rng, size):
    return [rng.randrange(size) for _ in range(rng.randrange(1, 6))] if chance(rng, 0.3) else []


def first_mismatch(steps, seed, memcached, other):
    """How many of the batches agreed and how the next differed, or None."""
    cut = partial(cuts, random.Random(seed))
    with Comparison(memcached, other) as comparison:
        comparison.send(Text, [Request(b"flush_all\r\n")])
        for agreed, (protocol, batch) in enumerate(steps):
            try:
                comparison.send(protocol, batch, cut)
            except Mismatch as mismatch:
                return agreed, mismatch
    return None


def shrink(steps, play):
    """Describes as few of the requests as differ when sent one at a time."""
    steps = [(protocol, [request]) for protocol, batch in steps for request in batch]
    if not (found := play(steps)):
        return "Sent one at a time, the requests don't differ."
    steps = steps[: found[0] + 1]
    deadline = time.monotonic() + DEADLINE_S
    for size in [256, 64, 16, 4, 1, 1]:
        for start in reversed(range(0, len(steps), size)):
            fewer = steps[:start] + steps[start + size :]
            if start < len(steps) and time.monotonic() < deadline and (still := play(fewer)):
                steps, found = fewer[: still[0] + 1], still
    before = "".join(f"  after      {brief(request.data)}\n" for _, [request] in steps[:-1])
    return f"The fewest requests that differ, one at a time:\n{before}{found[1]}"


def check(seed, memcached, other):
    steps = list(batches(random.Random(seed)))
    play = partial(first_mismatch, seed=seed, memcached=memcached, other=other)
    if found := play(steps):
        raise Mismatch(f"YONDER_TEST_CACHE_SEED={seed}\n{found[1]}\n{shrink(steps, play)}")
