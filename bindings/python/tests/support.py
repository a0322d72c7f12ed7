"""What the tests share."""

import asyncio
import contextlib
import os
import random
import signal
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import pytest

import yonder

ROOT = Path(__file__).parents[3]
MIB = 1 << 20
PATIENCE = 60


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the state never came"
        time.sleep(0.002)


async def until_async(condition):
    await asyncio.to_thread(until, condition)


def node(client, name):
    return next(node for node in client.status().nodes if node.name == name)


@contextlib.contextmanager
def paused(client, name):
    """Freezes a daemon. Its lease allows 4 s of that."""
    pid = node(client, name).pid
    os.kill(pid, signal.SIGSTOP)
    try:
        threads = Path(f"/proc/{pid}/task")
        until(lambda: all(") T " in (task / "stat").read_text() for task in threads.iterdir()))
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def call_signalled(number, function, *args, then=lambda: None):
    """Calls `function`, and signals this process once another thread can run during that."""
    frame, is_calling = sys._getframe(), []

    def interrupt():
        until(lambda: is_calling and sys._current_frames()[threading.main_thread().ident] is frame)
        os.kill(os.getpid(), number)
        then()

    thread = threading.Thread(target=interrupt)
    thread.start()
    try:
        is_calling.append(True)
        return function(*args)
    finally:
        thread.join()


def interrupt(function, *args):
    with (
        handling(signal.SIGINT, signal.default_int_handler),
        pytest.raises(KeyboardInterrupt) as raised,
    ):
        call_signalled(signal.SIGINT, function, *args)
    # After a wait that ran to its deadline, it would be raised while the error is made or handled.
    assert raised.traceback[-1].name == "call_signalled" and not raised.value.__context__


@contextlib.contextmanager
def handling(number, handler):
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)


def echo(client, name, **options):
    """Serves on a thread, until the client is closed."""
    service = client.serve(name, **options)

    def serve():
        for request in service:
            with contextlib.suppress(yonder.TooLargeError):  # The caller is told.
                request.reply(*request.items)

    threading.Thread(target=serve).start()
    return service


@contextlib.contextmanager
def running(cluster, *command):
    """A program in the cluster, with pipes for its input and output."""
    environment = os.environ | {"YONDER_DIR": str(cluster.dir)}
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def serving(cluster, folder, name, *options):
    """A store on n2, with its server."""
    command = "yonder", "store", "serve", f"--name={name}", f"--data={folder}", "--on=n2"
    with running(cluster, *command, *options) as server:
        assert server.stdout.readline() == f"store {name} ready\n"
        yield


def output(cluster, *command):
    """What a program prints. It must succeed, and write no errors but a benchmark's warning."""
    environment = os.environ | {"YONDER_DIR": str(cluster.dir)}
    ended = subprocess.run(command, env=environment, text=True, capture_output=True, timeout=100)
    errors = [line for line in ended.stderr.splitlines() if "is a debug build" not in line]
    assert (ended.returncode, errors) == (0, []), ended.stdout + ended.stderr
    return ended.stdout


def script(code):
    quiet = "-Wignore:This process:DeprecationWarning"  # Of fork beside threads, from 3.12 on.
    return sys.executable, quiet, "-uc", "import os, sys, yonder\n" + textwrap.dedent(code)
