"""The public and protected members of compiled Java classes, as `javap` shows them."""

import re
import subprocess
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path

from compatibility.record import Unreadable, only
from compatibility.tokens import Tokens, find, spell, split

# These say how a member is made, or have lines of their own.
_UNSEEN = {"abstract", "default", "final", "native", "synchronized", "transient", "volatile"}


@dataclass
class Class:
    name: str
    head: Tokens
    members: list[Tokens]
    is_sealed: bool


def classes(folders: list[Path], skipped: Container[str] = ()) -> Iterator[str]:
    found = {it.name: it for it in _read(folders)}
    for it in found.values():
        outer = [it.name[: cut.start()] for cut in re.finditer(r"\$|$", it.name)]
        if all("public" in found[name].head and name not in skipped for name in outer):
            yield from (f"{it.name.replace('$', '.')} {line}" for line in _class(it, found))


def hidden(sources: list[Path]) -> Iterator[str]:
    """The outer classes whose Javadoc ends with `@hidden`."""
    for path in sources:
        if found := re.search(
            r"^package (\S+);.*^ \* @hidden\n \*/", path.read_text(), re.M | re.S
        ):
            yield f"{found[1]}.{path.stem}"


def properties(sources: list[Path]) -> Iterator[str]:
    """The keys of Hadoop's configuration, and of the system's properties."""
    for path in sources:
        for key in re.findall(r'"(yonder(?:\.[a-z][a-z_-]*)+)"', path.read_text()):
            yield f"property {key}"


def _read(folders: list[Path]) -> Iterator[Class]:
    files = []
    for folder in folders:
        if not (here := sorted(folder.rglob("*.class"))):
            raise Unreadable(f"{folder} has no classes: run bindings/java/lint")
        files += here
    quick = ["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC"]
    command = ["javap", *quick, "-protected", "-constants", *map(str, files)]
    text = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    text = re.sub(r"\bjava\.lang\.(?=[A-Z])", "", text)
    blocks = re.findall(r"^(\S.*) \{\n((?:  .*\n)*)\}", text, re.M)
    for file, (head, body) in zip(files, blocks, strict=True):
        name = re.split(r"\b(?:class|interface) ([\w.$-]+)", head)[1]
        members = [_tokens(line.rstrip(";")) for line in body.splitlines()]
        yield Class(name, _tokens(head), members, b"PermittedSubclasses" in file.read_bytes())


def _tokens(text: str) -> Tokens:
    return re.findall(r'"(?:\\.|[^"\\])*"|-?[\w.$]+(?:\[\])*|\S', text)


def _class(it: Class, found: dict[str, Class]) -> Iterator[str]:
    head = it.head[: find(it.head, "extends", "implements")]
    yield "is " + spell([word for word in head if word not in _UNSEEN and word != it.name])
    members = list(it.members)
    for parent in _parents(it, found):
        known = found.get(parent[0])
        if not known or "public" in known.head:
            yield f"is a {spell(parent)}"
        # What is inherited counts, so that a member can move to a parent.
        inherited = [m for m in known.members if known.name not in m[:2]] if known else []
        members += [m for m in inherited if _call(m) not in map(_call, members)]
    can_be_made = "interface" in head or any(_is_constructor(m, it.name) for m in it.members)
    is_open = can_be_made and "final" not in head and not it.is_sealed
    if is_open:
        yield only("can be extended, and requires", [_call(m) for m in members if "abstract" in m])
    if can_be_made and not {"abstract", "interface"} & set(head):
        yield "is not abstract"
    for member in members:
        if member[0] == "public" or is_open:
            yield "has " + spell([word for word in member if word not in _UNSEEN])
            is_fixed = {"final", "static"} & set(member) or _is_constructor(member, it.name)
            if (is_open or "(" not in member) and not is_fixed:
                yield f"has {_call(member)} not final"


def _parents(it: Class, found: dict[str, Class]) -> Iterator[Tokens]:
    listed = it.head[find(it.head, "extends", "implements") + 1 :]
    for parent in split(["," if word == "implements" else word for word in listed]):
        yield parent
        if parent[0] in found:
            yield from _parents(found[parent[0]], found)


def _is_constructor(member: Tokens, name: str) -> bool:
    return "(" in member and member[member.index("(") - 1] == name


def _call(member: Tokens) -> str:
    """A method's name and parameters, or a field's name."""
    if "(" not in member:
        return member[find(member, "=") - 1]
    return spell(member[member.index("(") - 1 : member.index(")") + 1])
