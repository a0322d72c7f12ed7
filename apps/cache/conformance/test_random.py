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


def test_a_pair_agrees_while_partitions_move(memcached, pair, daemons):
    partitions = sorted({servers.partition_of(key) for key in KEYS + BINARY_KEYS})
    compared = threading.Event()

    def move_each_there_and_back():
        homes = servers.owners(pair)
        for partition in itertools.cycle(partitions):
            for node in ["n2", "n1"] if homes[partition] == pair else ["n1", "n2"]:
                daemons.move("pair", partition, node)
                servers.wait_until(
                    lambda p=partition, n=node: (servers.owners(pair)[p] == pair) == (n == "n1"),
                    f"the map to show partition {partition} on {node}",
                )
            if partition == partitions[-1]:
                all_moved.set()
            if compared.is_set():
                return

    all_moved = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        moves = pool.submit(move_each_there_and_back)
        try:
            for done, seed in enumerate(itertools.cycle(SEEDS), 1):
                sequence.check(seed, memcached, pair)
                if moves.done() or (done >= len(SEEDS) and all_moved.is_set()):
                    break
        finally:
            compared.set()
        moves.result()
