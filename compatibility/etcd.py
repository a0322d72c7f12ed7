"""An etcd of one member on loopback, whose keys can be taken out and put back."""

import base64
import contextlib
import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from compatibility.cluster import PATIENCE, free_address


@dataclass
class Etcd:
    url: str

    def dump(self) -> dict[str, str]:
        entries = json.loads(self._control("get", "--prefix", "", "--write-out=json"))["kvs"]
        return {_text(it["key"]): _text(it.get("value", "")) for it in entries}

    def restore(self, entries: dict[str, str]) -> None:
        for key, value in entries.items():
            self._control("put", key, value)

    def _control(self, *words: str) -> bytes:
        """It waits for a member that is still starting."""
        flags = f"--endpoints={self.url}", f"--command-timeout={PATIENCE}s"
        return subprocess.check_output(["etcdctl", *flags, *words])


def _text(encoded: str) -> str:
    return base64.b64decode(encoded).decode()


@contextlib.contextmanager
def running(folder: Path) -> Iterator[Etcd]:
    url, peer = f"http://{free_address()}", f"http://{free_address()}"
    command = (
        f"etcd --listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls {peer} "
        f"--initial-advertise-peer-urls {peer} --initial-cluster default={peer} "
        "--heartbeat-interval 20 --election-timeout 100 --logger zap --log-level error"
    )
    with subprocess.Popen(command.split(), cwd=folder) as process:
        try:
            yield Etcd(url)
        finally:
            process.kill()
