"""Four clients work in steps. In each, all write their own byte, and then all read every byte.

Run inside a cluster: `yonder up -- python barrier.py`
"""

from concurrent.futures import ThreadPoolExecutor

import yonder

PARTIES = 4
STEPS = 10


def work(place: int) -> None:
    """This could run in any process, on any node."""
    with yonder.attach() as client:
        barrier, board = client.barrier("step", PARTIES), client.open("board")
        for step in range(1, STEPS + 1):
            board.write(place, bytes([step]))
            barrier.wait()  # All have written.
            assert board.read(0, PARTIES) == bytes([step] * PARTIES)
            barrier.wait()  # All have read.


with yonder.attach() as client, ThreadPoolExecutor(PARTIES) as threads:
    client.create("board", PARTIES, tied_to_client=True)
    list(threads.map(work, range(PARTIES)))
    print(f"{PARTIES} clients kept in step {STEPS} times")
