"""Four clients add to a counter with plain reads and writes, under a lock.

Run inside a cluster: `yonder up -- python lock.py`
"""

from concurrent.futures import ThreadPoolExecutor

import yonder

CLIENTS = 4
TURNS = 250


def value(total: yonder.Region) -> int:
    return int.from_bytes(total.read(0, 8), "little")


def work() -> None:
    """This could run in any process, on any node."""
    with yonder.attach() as client:
        lock, total = client.lock("total"), client.open("total")
        for _ in range(TURNS):
            with lock as guard:
                if guard.dead_holder:
                    # It can write no more, so this is the place to mend what it left half done.
                    print(f"client {guard.dead_holder} died with the lock")
                total.write(0, (value(total) + 1).to_bytes(8, "little"))


with yonder.attach() as client, ThreadPoolExecutor(CLIENTS) as threads:
    total = client.create("total", 8, tied_to_client=True)
    for worker in [threads.submit(work) for _ in range(CLIENTS)]:
        worker.result()
    assert value(total) == CLIENTS * TURNS
    print(f"{CLIENTS} clients counted to {value(total)}")
