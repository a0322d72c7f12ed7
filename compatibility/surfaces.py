"""Where in this repository each public surface is."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from compatibility import c, checksums, commands, cpp, java, output, python, rust, variables
from compatibility.record import Unreadable, reconcile

ROOT = Path(__file__).resolve().parent.parent
RECORDS = ROOT / "compatibility/records"
# Users reach these only through what the others export again. The program's crate is no library.
_INTERNAL_CRATES = ("yonder-cli", "yonder-fabric", "yonder-fuzz")


def _all(*patterns: str) -> list[Path]:
    return sorted(path for pattern in patterns for path in ROOT.glob(pattern))


def _rust() -> Iterable[str]:
    manifests = _all("crates/*/Cargo.toml", "apps/*/Cargo.toml")
    public = [path for path in manifests if path.parent.name not in _INTERNAL_CRATES]
    return rust.workspace(public, ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "doc")


def _c() -> Iterable[str]:
    yield c.soname(ROOT / "bindings/c/build.rs", ROOT / "Cargo.toml")
    yield from c.header((ROOT / "bindings/c/include/yonder.h").read_text())


def _java() -> Iterable[str]:
    modules = [path.parents[2] for path in _all("bindings/java/*/src/main/java")]
    sources = _all("bindings/java/*/src/main/**/*.java")
    yield from java.classes([it / "target/classes" for it in modules], {*java.hidden(sources)})
    yield from java.properties(sources)


def _variables() -> Iterable[str]:
    return variables.named_in(_all("crates/*/src/**/*.rs", "apps/*/src/**/*.rs"))


SURFACES: dict[str, Callable[[], Iterable[str]]] = {
    "rust": _rust,
    "c": _c,
    "cpp": lambda: cpp.headers(ROOT / "bindings/c/include"),
    "python": lambda: python.Package(ROOT / "bindings/python/yonder").lines(),
    "java": _java,
    "commands": lambda: [*commands.commands("yonder"), *commands.configuration_keys()],
    "output": output.of_a_cluster,
    "variables": _variables,
    "samples": lambda: checksums.samples(ROOT),
}


def problems(name: str, *, add: bool) -> str:
    try:
        return reconcile(RECORDS / f"{name}.txt", set(SURFACES[name]()), add=add)
    except Unreadable as error:
        return f"Cannot list the surface {name}: {error}\n"
