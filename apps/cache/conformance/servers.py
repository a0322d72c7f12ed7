"""Starts and stops the servers under test, and the memcached that they are compared with."""

import contextlib
import getpass
import os
import select
import shutil
import subprocess
import tempfile
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from wire import DEADLINE_S, Text


def tool(name):
    path = shutil.which(name)
    assert path, f"{name} is missing; apps/cache/test provides it"
    return path


def run(*command):
    """The output of a command that must succeed."""
    command = [str(word) for word in command]
    done = subprocess.run(command, capture_output=True, text=True, timeout=2 * DEADLINE_S)
    assert done.returncode == 0, f"{command}: status {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def at_once(check, *addresses):
    """For checks that mostly wait."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(check, addresses))


def wait_until(condition, what):
    deadline = time.monotonic() + DEADLINE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {DEADLINE_S} s for {what}"
        time.sleep(0.02)
    return result


@contextlib.contextmanager
def started(command, **options):
    """A process that is killed afterwards or with this one, and must not end earlier."""
    tied = [tool("setpriv"), "--pdeathsig=KILL", *command]
    with subprocess.Popen(tied, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
            assert process.poll() is None, f"{command} ended with status {process.returncode}"
        finally:
            process.kill()


def first_line(process):
    ready, _, _ = select.select([process.stdout], [], [], DEADLINE_S)
    assert ready, f"{process.args} printed nothing in {DEADLINE_S} s"
    return process.stdout.readline().strip()


@contextlib.contextmanager
def memcached():
    """Yields the address of a new memcached."""
    # Whether incr rewrites an item in place depends on who else refers to it, so there is one
    # worker and no background thread.
    quiet = ["-t", "1", "-o", "no_lru_maintainer,no_lru_crawler"]
    command = [tool("memcached"), "-l", "127.0.0.1", "-p", "-1", "-m", "256", *quiet]
    with tempfile.TemporaryDirectory() as folder:
        ports = Path(folder, "ports")
        environment = os.environ | {"MEMCACHED_PORT_FILENAME": str(ports)}
        with started([*command, "-u", getpass.getuser()], env=environment):
            wait_until(ports.exists, "memcached to listen")
            yield f"127.0.0.1:{ports.read_text().split()[-1]}"


class Daemons:
    """The nodes n1 and n2, and the commands that act on their caches."""

    def __init__(self, folder):
        self.program = os.environ["YONDER_TEST_BINARY"]
        self.folder = folder

    @classmethod
    @contextlib.contextmanager
    def up(cls):
        # The path must be short, as it holds Unix sockets.
        with tempfile.TemporaryDirectory(prefix="yc", dir="/tmp") as folder:
            daemons = cls(folder)
            # The nodes last until the shell's input closes.
            keeper = ["sh", "-c", "echo ready; read -r _"]
            command = [daemons.program, "up", "--nodes=2", "--dir", folder, "--", *keeper]
            pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            with subprocess.Popen(command, **pipes) as process:
                try:
                    assert first_line(process) == "ready"
                    yield daemons
                finally:
                    process.terminate()

    def command(self, verb, name, *arguments):
        return [self.program, "cache", verb, "--dir", self.folder, "--name", name, *arguments]

    @contextlib.contextmanager
    def serve(self, name, *options, via="n1"):
        """Yields the address of a new server of the cache `name`."""
        with started(self.command("serve", name, "--via", via, *options)) as process:
            line = first_line(process)
            assert line.startswith("cache ready at "), f"{process.args} printed {line!r}"
            yield line.removeprefix("cache ready at ")

    def move(self, name, partition, node):
        run(*self.command("move", name, str(partition), "--to", node))


def owners(address):
    """The address of each partition's server."""
    with Text(address) as connection:
        stats = connection.stats("partitions")
    assert stats["hash"] == "crc32"
    return [stats[str(partition)] for partition in range(int(stats["count"]))]


def partition_of(key):
    return zlib.crc32(key) % 128
