"""The public names and signatures of the C++ headers, which promise source and not layout."""

from collections.abc import Iterator
from pathlib import Path

from compatibility.declarations import (
    Declaration,
    declarations,
    enumerators,
    is_call,
    parameters,
    read,
)
from compatibility.tokens import Tokens, closing, find, inside, join, spell, split

_UNSEEN = {"inline", "friend"}
# Gaining one of these harms nobody, so each has a line of its own.
_GAINS = ("constexpr", "noexcept")


def headers(include: Path) -> Iterator[str]:
    found: list[tuple[str, Declaration]] = []
    for path in sorted(include.rglob("*.hpp")):
        yield f"<{path.relative_to(include)}> is a header"
        found += _flatten("", read(path.read_text()))
    shown = _shown_details(found)
    for scope, it in found:
        if not _is_detail(scope, it) or (not is_call(it.head) and _name(it) in shown):
            yield from _declaration(scope, it)


def _flatten(scope: str, tokens: Tokens) -> Iterator[tuple[str, Declaration]]:
    for it in declarations(tokens):
        if it.head[0] == "namespace" and it.body is not None:
            yield from _flatten(f"{scope}{spell(it.head[1:])}::", it.body)
        else:
            yield scope, it


def _is_detail(scope: str, it: Declaration) -> bool:
    is_specialised = it.body is not None and "detail" in it.head[: find(it.head, ":")]
    return "detail::" in scope or is_specialised


def _name(it: Declaration) -> str:
    """Of a class or an alias."""
    words = [word for word in it.head[: find(it.head, ":", "=")] if word not in ("class", "final")]
    return spell(words[words[0] in ("struct", "union", "enum", "using") :])


def _shown_details(found: list[tuple[str, Declaration]]) -> set[str]:
    """What in `detail` a public class inherits from, or a public alias stands for."""
    shown: set[str] = set()
    while True:
        types = [it for scope, it in found if not _is_detail(scope, it) or _name(it) in shown]
        types = [it for it in types if it.body is not None or it.head[0] == "using"]
        named = {word for it in types for word in it.head[find(it.head, ":", "=") :]}
        if named <= shown:
            return shown
        shown |= named


def _declaration(scope: str, it: Declaration) -> Iterator[str]:
    template = spell(["template", *it.template]) + " " if it.template else ""
    if it.body is not None and it.head[0] == "enum":
        yield f"{scope}{_name(it)} is {spell(it.head)}"
        yield from (f"{scope}{_name(it)}::{line}" for line in enumerators(it.body))
    elif it.body is not None:
        yield from _class(scope + _name(it), template, it.head, it.body)
    elif is_call(it.head):
        yield from _function(scope, template, it.head)
    elif it.head[0] not in ("class", "struct", "friend"):
        seen = [word for word in it.head if word not in _UNSEEN]
        yield f"{scope.removesuffix('::') or '::'} has {template}{spell(seen)}"


def _class(name: str, template: str, head: Tokens, body: Tokens) -> Iterator[str]:
    yield f"{name} is a {template}class"
    if "final" not in head:
        yield f"{name} is not final"
    is_public = head[0] != "class"
    for base in split(head[find(head, ":") + 1 :]):
        if base[0] == "public" or (is_public and base[0] not in ("private", "protected")):
            yield f"{name} derives from {spell(base[base[0] == 'public' :])}"
    fields: list[str] = []
    for it in declarations(body):
        if it.head in (["public"], ["protected"], ["private"]):
            is_public = it.head == ["public"]
        elif is_public and _is_field(it):
            fields += _fields(it.head)
        elif is_public or (it.head[0] == "friend" and is_call(it.head)):
            yield from _declaration(f"{name}::", it)
    # Braces initialise fields in their order.
    yield from (f"{name} field {at:02}: {field}" for at, field in enumerate(fields))


def _is_field(it: Declaration) -> bool:
    others = ("using", "typedef", "static", "friend", "class", "struct")
    return it.body is None and not is_call(it.head) and it.head[0] not in others


def _fields(head: Tokens) -> list[str]:
    first, *others = split(head)
    kind = first[: find(first, "=", "{", "[") - 1]
    return [spell(first), *(spell(kind + other) for other in others)]


def _function(scope: str, template: str, head: Tokens) -> Iterator[str]:
    """A line for each number of arguments that it can be called with."""
    start = find(head, "(")
    at = head.index("operator") if "operator" in head[:start] else start - 1
    at -= head[at - 1 : at] == ["~"]
    if head[-2:] == ["=", "delete"] or head[at - 1 : at] == ["::"]:
        # It cannot be called, or its class has declared it.
        return
    name, given = scope + spell(head[at:start]), parameters(inside(head, start))
    result = [word for word in head[:at] if word not in (*_UNSEEN, *_GAINS)]
    after = head[closing(head, start) + 1 :]
    after = [word for word in after[: find(after, "=")] if word not in (*_GAINS, "override")]
    for count in range(sum(not default for _, default in given), len(given) + 1):
        call = spell([name, "(", *join([kind for kind, _ in given[:count]]), ")", *after])
        yield f"{call} is {template}{spell(result) or 'declared'}"
        yield from (f"{call} is {gain}" for gain in _GAINS if gain in head)
        if count < len(given):
            yield f"{call} passes {spell(given[count][1])} next"
