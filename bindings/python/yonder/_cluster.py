"""A cluster on this machine, for notebooks and tests."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import weakref
from pathlib import Path
from typing import IO, Self

from yonder import _native
from yonder._errors import InvalidInputError, IoError, NotFoundError
from yonder._info import Encryption, Transport

# `yonder up` runs this, which lasts as long as this process holds its input open.
_KEEPER = ["/bin/sh", "-c", "echo ready && read -r _"]


class Cluster:
    """Daemons n1, n2, ... in processes of their own, as `yonder up` starts them.

    They stop when this is closed or collected, or its process ends in any way. Ctrl-C doesn't
    reach them. Other programs find them through `dir`, which is a temporary folder by default.
    With `data` they can hold durable regions, whose files stay in that folder.
    """

    def __init__(
        self,
        nodes: int = 3,
        *,
        dir: str | os.PathLike[str] | None = None,
        transport: Transport = "auto",
        encryption: Encryption = "auto",
        memory: int | None = None,
        config: str | os.PathLike[str] | None = None,
        data: str | os.PathLike[str] | None = None,
    ) -> None:
        program = find_program()
        self.dir = Path(tempfile.mkdtemp(prefix="yonder-") if dir is None else dir).absolute()
        self._transport = transport
        options = dict(
            nodes=nodes,
            dir=self.dir,
            transport=transport,
            encryption=encryption,
            memory=memory,
            config=None if config is None else os.fspath(config),
            data=None if data is None else os.fspath(data),
        )
        flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
        with contextlib.ExitStack() as undo, tempfile.TemporaryFile() as log:
            if dir is None:
                undo.callback(shutil.rmtree, self.dir, ignore_errors=True)
            self._process = subprocess.Popen(
                [program, "up", *flags, "--", *_KEEPER],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
            undo.enter_context(self._process)
            undo.callback(self._process.terminate)
            self._await_ready(log)
            self._stop = weakref.finalize(self, undo.pop_all().close)
        _running.add(self)

    def attach(self, *, via: str | None = None, timeout: float | None = None) -> _native.Client:
        """A client of the daemon `via`, or else of the first live one."""
        return _native.attach(self.dir, via=via, timeout=timeout)

    def embed(self, *, timeout: float | None = None) -> _native.Client:
        """A client of a new guest node in this process."""
        return _native.embed(self.dir, transport=self._transport, timeout=timeout)

    def close(self) -> None:
        """Stops the daemons. That does nothing in a child that inherited them across fork."""
        self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<yonder.Cluster in {str(self.dir)!r}>"

    def _await_ready(self, log: IO[bytes]) -> None:
        if self._process.stdout and self._process.stdout.readline():
            return
        wrong_call = self._process.wait() == 2
        log.seek(0)
        cause = log.read().decode(errors="replace").strip()
        raise (InvalidInputError if wrong_call else IoError)(f"cannot start a cluster: {cause}")

    def _disown(self) -> None:
        if stopping := self._stop.detach():
            _inherited.append(stopping)
        if self._process.stdin:
            self._process.stdin.close()


_running: weakref.WeakSet[Cluster] = weakref.WeakSet()
# Collecting a parent's subprocess would warn that it is still running.
_inherited: list[object] = []


def _disown_all() -> None:
    for cluster in _running:
        cluster._disown()


os.register_at_fork(after_in_child=_disown_all)


def find_program() -> str:
    """The `yonder` program that was installed with this module, or else the one on PATH."""
    from importlib import metadata  # It is slow to import, and rarely needed.

    with contextlib.suppress(metadata.PackageNotFoundError):
        for file in metadata.files("yonder") or []:
            if file.parts[-2:] == ("bin", "yonder") and os.access(str(file.locate()), os.X_OK):
                return os.path.normpath(str(file.locate()))
    if program := shutil.which("yonder"):
        return program
    raise NotFoundError("cannot find the yonder program; put its folder on PATH")
