"""Ways to pass an array to another process.

A pass is timed from when the sender has the array until the receiver has it as an array. The
receiver is already waiting, and checks all the bytes afterwards. With Yonder it can reuse its
array, which the others give it no way to do. Redis's client parses with hiredis.
"""

import multiprocessing
import shutil
import socket
import subprocess
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import redis
from numpy.typing import NDArray

import yonder

Array = NDArray[np.uint8]


@contextmanager
def redis_server() -> Iterator[int]:
    """Runs one on loopback with no persistence, and gives its port."""
    # They are one program, which goes by the name that it is called with.
    program = shutil.which("redis-server") or shutil.which("redis-check-rdb")
    if not program:
        raise SystemExit("this needs redis-server on PATH")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, executable=program, cwd=folder, stdout=subprocess.PIPE) as server,
    ):
        try:
            if not any(b"Ready to accept" in line for line in server.stdout or []):
                raise SystemExit("redis-server did not start")
            yield port
        finally:
            server.kill()


def receive(orders: Connection, size: int, folder: Path, queue: Any, port: int) -> None:
    """Takes an array in each way that it is told, and says when it had it and what it was."""
    service, window = yonder.attach(folder).serve("arrays"), np.zeros(size, np.uint8)
    store = redis.Redis("127.0.0.1", port, socket_timeout=None)

    def by_yonder(into: Array) -> Array:
        service.receive_into(into)
        return into

    def by_redis() -> Array:
        popped: Any = store.blpop(["arrays"])
        return np.frombuffer(popped[1], np.uint8)

    takes: dict[str, Callable[[], Array]] = {
        "new": lambda: by_yonder(np.empty(size, np.uint8)),
        "reused": lambda: by_yonder(window),
        "queue": queue.get,
        "Redis": by_redis,
    }
    orders.send("ready")
    while True:
        take = takes[orders.recv()]
        orders.send("waiting")
        array = take()
        orders.send((time.monotonic(), zlib.crc32(array.data)))
        del array


def timed_pass(
    orders: Connection, way: str, send: Callable[[Array], object], array: Array
) -> float:
    array += 1
    checksum = zlib.crc32(array.data)
    orders.send(way)
    orders.recv()
    start = time.monotonic()
    send(array)
    end, received = orders.recv()
    assert received == checksum, f"{way} changed the array"
    return float(end - start)


@contextmanager
def ways(size: int) -> Iterator[dict[str, Callable[[], float]]]:
    """For each way, what makes one pass and returns its seconds. Each has been warmed."""
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        cluster, port = stack.enter_context(yonder.Cluster(1)), stack.enter_context(redis_server())
        queue, (orders, far_end) = context.Queue(), context.Pipe()
        receiver = context.Process(target=receive, args=(far_end, size, cluster.dir, queue, port))
        receiver.start()
        stack.callback(receiver.kill)
        far_end.close()
        orders.recv()

        client = stack.enter_context(cluster.attach())
        target, store = (
            client.connect("arrays"),
            redis.Redis("127.0.0.1", port, socket_timeout=None),
        )
        array = np.random.default_rng(0).integers(0, 256, size, np.uint8)
        pooled = np.frombuffer(memoryview(client.buffer(size)), np.uint8)
        pooled[:] = array
        run = partial(timed_pass, orders)
        passes: dict[str, Callable[[], float]] = {
            "array into a new one": partial(run, "new", target.send, array),
            "array into a reused one": partial(run, "reused", target.send, array),
            "pool buffer into a reused array": partial(run, "reused", target.send, pooled),
            "queue": partial(run, "queue", queue.put, array),
            "Redis": partial(run, "Redis", lambda array: store.rpush("arrays", array.data), array),
        }
        for one_pass in passes.values():
            one_pass()
        yield passes
