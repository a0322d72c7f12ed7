"""The functions, constants and layouts of the C header, and the library's soname."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from compatibility.declarations import Declaration, declarations, enumerators, parameters, read
from compatibility.record import Unreadable
from compatibility.tokens import (
    Tokens,
    closing,
    find,
    inside,
    is_word,
    join,
    spell,
    split,
    tokenize,
)


def soname(build_script: Path, manifest: Path) -> str:
    version: str = tomllib.loads(manifest.read_text())["workspace"]["package"]["version"]
    found = re.search(r'-soname,([^"]+)"', build_script.read_text())
    if not found:
        raise Unreadable(f"{build_script} sets no soname")
    return "soname " + found[1].replace("{major}", version.split(".")[0])


def header(text: str) -> Iterator[str]:
    for name, value in re.findall(r"^#define (\w+\b)(.+)", text, re.M):
        is_version = re.search(r"^[A-Z]+_VERSION(_[A-Z]+)?$", name)
        yield f"{name} is defined" + ("" if is_version else f" as {spell(tokenize(value))}")
    found = list(declarations(read(text)))
    growing = _growing(found)
    for it in found:
        if it.body is None:
            yield _plain(it.head)
        elif it.head[0] == "enum":
            yield from (f"{line}, in {spell(it.head)}" for line in enumerators(it.body))
        else:
            name, fields = it.alias or it.head[1], split(it.body, ";")
            yield f"{name} is a {it.head[0]}"
            yield from (f"{name} field {at:02}: {spell(field)}" for at, field in enumerate(fields))
            if name not in growing:
                yield f"{name} ends after field {len(fields) - 1:02}"


def _growing(found: list[Declaration]) -> set[str]:
    """The structs that can gain fields: those that carry their size, or that visitors are shown."""
    sized = {it.alias for it in found if it.body and it.body[1] == "struct_size"}
    visitors = [it.head for it in found if any(word.endswith("_visitor_t") for word in it.head[:5])]
    shown = {word for head in visitors if head[0] == "typedef" for word in head}
    calls = [it.head for it in found if it.body is None and it.head[0] != "typedef"]
    # A caller makes room for what it passes, and a pointer in a struct may be to an array.
    passed = {word for words in calls + [it.body or [] for it in found] for word in words}
    held = {field[0] for it in found for field in split(it.body or [], ";") if "*" not in field}
    return (sized | (shown - passed)) - held


def _plain(head: Tokens) -> str:
    """A function or a `typedef`, after its name."""
    start = find(head, "(")
    if start == len(head):
        return f"{head[-1]} is {spell(head)}"
    name = head[start - 1]
    if head[start + 1] == "*":
        name = next(filter(is_word, inside(head, start)))
        start = closing(head, start) + 1
    types = join([kind for kind, _ in parameters(inside(head, start))])
    return f"{name} is {spell([it for it in head[:start] if it != name])} ({spell(types)})"
