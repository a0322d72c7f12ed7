"""Runs the `yonder` that is on PATH, on loopback, with all its files in one folder."""

import contextlib
import os
import socket
import subprocess
from pathlib import Path

PATIENCE = 60


class Cluster(contextlib.ExitStack):
    """Stops what it has started, the last first. Clients attach in the folder `door`."""

    def __init__(self, folder: Path, door: str = "dir") -> None:
        super().__init__()
        self.folder = folder
        self._environment = os.environ | {"YONDER_DIR": str(folder / door), "YONDER_LOG": "error"}

    def run(self, line: str, given: bytes = b"") -> bytes:
        """What a command prints. It must succeed."""
        ended = subprocess.run(
            ["yonder", *line.split()],
            input=given,
            capture_output=True,
            cwd=self.folder,
            env=self._environment,
            timeout=PATIENCE,
        )
        if ended.returncode:
            said = (ended.stdout + ended.stderr).decode(errors="replace")
            raise subprocess.SubprocessError(f"`yonder {line}` failed: {said}")
        return ended.stdout

    def start(self, line: str) -> str:
        """Starts a server, and returns the last word of the line that says that it is ready."""
        process = subprocess.Popen(
            ["yonder", *line.split()],
            stdout=subprocess.PIPE,
            cwd=self.folder,
            env=self._environment,
            text=True,
        )
        self.enter_context(process)
        self.callback(process.terminate)
        said = process.stdout.readline() if process.stdout else ""
        if "ready" not in said:
            raise subprocess.SubprocessError(f"`yonder {line}` did not start: {said}")
        return said.split()[-1]


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"
