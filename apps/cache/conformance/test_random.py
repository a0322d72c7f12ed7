"""Seeded random sequences get the same replies as from memcached."""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import servers
from differential import sequence
from differential.request import BINARY_KEYS, KEYS
from wire import Text

if only := os.environ.get("YONDER_TEST_CACHE_SEED"):
    SEEDS = [int(only)]
else:
    SEEDS = range(int(os.environ.get("YONDER_TEST_CACHE_SEEDS", 25)))

# Not get_expired, get_flushed or curr_items, which depend on when dead items are reclaimed,
# nor store_too_large, in which memcached leaves out binary requests.
COUNTERS = [
    *(f"cmd_{name}" for name in ["get", "set", "flush", "touch", "meta"]),
    *(f"{name}_hits" for name in ["get", "delete", "incr", "decr", "cas", "touch"]),
    *(f"{name}_misses" for name in ["get", "delete", "incr", "decr", "cas", "touch"]),
    "cas_badval",
    "total_items",
]


def take_counters(address):
    with Text(address) as connection:
        stats = connection.stats()
        assert connection.ask(b"stats reset\r\n") == b"RESET\r\n"
    return {name: stats[name] for name in COUNTERS}


def compare_with_counters(seeds, memcached, other):
    take_counters(memcached)
    take_counters(other)
    for seed in seeds:
        sequence.check(seed, memcached, other)
        assert take_counters(other) == take_counters(memcached), f"YONDER_TEST_CACHE_SEED={seed}"


def test_memcached_agrees_with_itself(memcached):
    """If this fails, the sequences depend on timing, and the other tests' failures mean little."""
    with servers.memcached() as second:
        compare_with_counters(SEEDS[: len(SEEDS) // 5 + 1], memcached, second)


def test_a_single_server_agrees(memcached, single):
    compare_with_counters(SEEDS, memcached, single)


def move_there_and_back(daemons, address, partition):
    def is_on_n1():
        return servers.owners(address)[partition] == address

    for _ in range(2):
        was_on_n1 = is_on_n1()
        daemons.move("pair", partition, "n2" if was_on_n1 else "n1")
        servers.wait_until(lambda was=was_on_n1: is_on_n1() != was, "the map to show a move")


def test_a_pair_agrees_while_partitions_move(memcached, pair, daemons):
    partitions = sorted({servers.partition_of(key) for key in KEYS + BINARY_KEYS})
    all_moved, compared = threading.Event(), threading.Event()

    def keep_moving():
        for partition in itertools.cycle(partitions):
            if compared.is_set():
                return
            move_there_and_back(daemons, pair, partition)
            if partition == partitions[-1]:
                all_moved.set()

    with ThreadPoolExecutor(1) as pool:
        moves = pool.submit(keep_moving)
        try:
            # Half as many seeds, as each takes twice as long.
            for done, seed in enumerate(itertools.cycle(reversed(SEEDS)), 1):
                sequence.check(seed, memcached, pair)
                if moves.done() or (2 * done >= len(SEEDS) and all_moved.is_set()):
                    break
        finally:
            compared.set()
        moves.result()
