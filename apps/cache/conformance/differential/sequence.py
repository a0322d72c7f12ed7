"""The sequence of requests that follows from a seed."""

import random
from functools import partial

from wire import Binary, Op, Text, packet

from . import binary, lines
from .comparison import Comparison, Mismatch
from .request import BINARY_KEYS, KEYS, Request, chance

BATCHES = 60
# memcached sends its replies when it meets one of these.
NOOP = {Text: Request(b"mn\r\n"), Binary: Request(packet(Op.NOOP))}


def batches(rng):
    """Pipelines of either protocol, on the same keys, and last a look at every item."""
    yield Text, [Request(b"flush_all\r\n")]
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


def play(seed, memcached, other, *, pipelined=True):
    cut = partial(cuts, random.Random(seed))
    with Comparison(memcached, other) as comparison:
        for protocol, batch in batches(random.Random(seed)):
            for requests in [batch] if pipelined else [[request] for request in batch]:
                comparison.send(protocol, requests, cut)


def check(seed, memcached, other):
    """Fails with the first batch that differs and, where it can, the first request."""
    try:
        play(seed, memcached, other)
        return
    except Mismatch as mismatch:
        report = f"YONDER_TEST_CACHE_SEED={seed}: {mismatch}\n\nWith one request at a time, "
    try:
        play(seed, memcached, other, pipelined=False)
        report += "nothing differs."
    except Mismatch as mismatch:
        report += str(mismatch)
    raise Mismatch(report)
