"""The samples of stored formats. One that is made again no longer shows what a release wrote."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

_SOURCES = (".rs", ".java", ".py")
_BUILT = ("target", "build", "dist", "__pycache__")


def samples(root: Path) -> Iterator[str]:
    """Every file in a folder `samples`, or named `sample.*`, that is not a program's source."""
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if name not in _BUILT and not name.startswith(".")]
        for path in (Path(folder, name).relative_to(root) for name in names):
            if ("samples" in path.parts or path.stem == "sample") and path.suffix not in _SOURCES:
                yield f"{path} {hashlib.sha256((root / path).read_bytes()).hexdigest()}"
