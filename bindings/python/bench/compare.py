"""Python beside Rust on reads and writes, and beside other ways to pass an array between processes.

Each row alternates its two sides, and gives the medians of the sides and of the pairs' comparisons.
"""

import argparse
import json
import mmap
import operator
import statistics
import subprocess
import timeit
from collections.abc import Callable
from functools import partial

import passing

import yonder
from yonder._info import Transport

MIB = 1 << 20
Side = Callable[[], float]


def rust(cluster: yonder.Cluster, link: str, operation: str, size: int, seconds: float) -> float:
    """The seconds that one operation takes in `yonder bench`."""
    options = f"--on n2 --transport {link} --size {size} --seconds {seconds} --json".split()
    command = ["yonder", "bench", operation, "--dir", str(cluster.dir), *options]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    assert report["link"] == link
    return 1 / float(report["ops_per_s"])


def python(cluster: yonder.Cluster, link: str, statement: str, size: int, seconds: float) -> float:
    """The same for a statement, with the cost of its loop. Memory is page-aligned on both sides."""
    with cluster.embed() as client, mmap.mmap(-1, size, mmap.MAP_PRIVATE) as memory:
        region, pattern = client.create(None, size, on=["n2"]), b"\xa5" * size
        assert region.placement()[0].link == link
        if "write" in statement:
            memory[:] = pattern
        else:
            region.write(0, pattern)
        timer = timeit.Timer(
            statement, "region, memory = given", globals={"given": (region, memory)}
        )
        timer.timeit(20)
        count = max(20, int(seconds / (timer.timeit(100) / 100)))
        each = timer.timeit(count) / count
        assert region.read(0, size) == pattern and (
            "memory" not in statement or memory[:] == pattern
        )
        return each


def alternate(
    pairs: int, ours: Side, theirs: Side, compare: Callable[[float, float], float]
) -> tuple[float, float, list[float]]:
    """Each side's median, and each pair's comparison of theirs with ours."""
    times: dict[Side, list[float]] = {ours: [], theirs: []}
    for pair in range(pairs):
        for side in (ours, theirs) if pair % 2 else (theirs, ours):
            times[side].append(side())
    compared = list(map(compare, times[theirs], times[ours]))
    return statistics.median(times[ours]), statistics.median(times[theirs]), compared


def row(work: str, ours: str, theirs: str, compared: list[float], unit: str) -> None:
    middle, low, high = statistics.median(compared), min(compared), max(compared)
    print(
        f"| {work} | {ours} | {theirs} | {middle:.2f}{unit} ({low:.2f} to {high:.2f}) |", flush=True
    )


def beside_rust(link: Transport, pairs: int, seconds: float) -> None:
    with yonder.Cluster(2, transport=link) as cluster:

        def sides(operation: str, statement: str, size: int) -> tuple[Side, Side]:
            ours = partial(python, cluster, link, statement, size, seconds)
            return ours, partial(rust, cluster, link, operation, size, seconds)

        if link == "shm":
            small = sides("read", "region.read(0, 8)", 8)
            ours, theirs, added = alternate(pairs, *small, lambda a, b: (b - a) * 1e6)
            row(
                "shm, 8 B read",
                f"{ours * 1e9:.0f} ns",
                f"Rust {theirs * 1e9:.0f} ns",
                added,
                " µs more",
            )
        for operation, method in ("read", "read_into"), ("write", "write"):
            large = sides(operation, f"region.{method}(0, memory)", MIB)
            ours, theirs, ratios = alternate(pairs, *large, operator.truediv)
            rates = f"{MIB / ours / 1e9:.1f} GB/s", f"Rust {MIB / theirs / 1e9:.1f} GB/s"
            row(f"{link}, 1 MiB {operation}", *rates, ratios, "x")


def beside_others(pairs: int, size: int) -> None:
    with passing.ways(size) as ways:
        others = "queue", "Redis"
        for way in (way for way in ways if way not in others):
            for other in others:
                ours, theirs, ratios = alternate(pairs, ways[way], ways[other], operator.truediv)
                times = f"{ours * 1e3:.1f} ms", f"{other} {theirs * 1e3:.1f} ms"
                row(f"passing a {size // MIB} MiB {way}", *times, ratios, "x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=7, help="of runs, for each row")
    parser.add_argument("--seconds", type=float, default=0.2, help="of a run of reads or writes")
    parser.add_argument("--array-mib", type=int, default=64, help="the size of the array")
    options = parser.parse_args()
    if min(options.pairs, options.seconds, options.array_mib) <= 0:
        parser.error("every option must be above 0")
    print("| work | Yonder in Python | beside | Python's cost or speed-up (range) |")
    print("|---|---|---|---|")
    beside_rust("shm", options.pairs, options.seconds)
    beside_rust("tcp", options.pairs, options.seconds)
    beside_others(options.pairs, options.array_mib * MIB)


if __name__ == "__main__":
    main()
