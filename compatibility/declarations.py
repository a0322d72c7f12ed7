"""Cuts the text of C and C++ headers into declarations, so that no compiler's version counts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from compatibility.record import Unreadable
from compatibility.tokens import Tokens, closing, find, inside, is_word, spell, split, tokenize

_KINDS = ("namespace", "class", "struct", "union", "enum")
_BUILT_IN = {"bool", "char", "double", "float", "int", "long", "short", "unsigned", "void", "const"}
_QUALIFIERS = {"const", "volatile", "struct", "enum", "typename", "class"}


@dataclass
class Declaration:
    template: Tokens
    """The parameters after `template`, with their brackets."""
    head: Tokens
    body: Tokens | None = None
    """What is between the braces of a namespace, class or enumeration."""
    alias: str = ""
    """The name that a `typedef` gives to that."""


def read(header: str) -> Tokens:
    """Both sides of a condition are kept. Attributes are not."""
    header = re.sub(r"^[ \t]*#(?:\\\n|.)*|\[\[[\w:, ]+\]\]", "", header, flags=re.M)
    return tokenize(re.sub(r"\bstd::(u?int\d+_t|size_t)\b", r"\1", header))


def declarations(tokens: Tokens) -> Iterator[Declaration]:
    """A label such as `public:` is a declaration of that one word."""
    while tokens:
        template: Tokens = []
        if tokens[:2] == ["template", "<"]:
            end = closing(tokens, 1) + 1
            template, tokens = tokens[1:end], tokens[end:]
        if tokens[0] in ("public", "protected", "private"):
            yield Declaration([], tokens[:1])
            end = 2
        elif tokens[:3] == ["extern", '"C"', "{"]:
            yield from declarations(inside(tokens, 2))
            end = closing(tokens, 2) + 1
        elif tokens[tokens[0] == "typedef"] in _KINDS and tokens[_stop(tokens)] == "{":
            found, end = _scope(template, tokens)
            yield found
        else:
            head, end = _statement(tokens)
            if head and head[0] != "static_assert":
                yield Declaration(template, head)
        tokens = tokens[end:]


def _stop(tokens: Tokens, start: int = 0) -> int:
    """The next `{` or `;` that is not in parentheses."""
    at = start
    while at < len(tokens) and tokens[at] not in ("{", ";"):
        at = closing(tokens, at) + 1 if tokens[at] == "(" else at + 1
    if at == len(tokens):
        raise Unreadable(f"`{spell(tokens[:30])}` does not end")
    return at


def _scope(template: Tokens, tokens: Tokens) -> tuple[Declaration, int]:
    start = _stop(tokens)
    end = closing(tokens, start) + 1
    found = Declaration(template, tokens[tokens[0] == "typedef" : start], inside(tokens, start))
    if tokens[0] == "typedef":
        found.alias, end = tokens[end], end + 1
    return found, end


def _statement(tokens: Tokens) -> tuple[Tokens, int]:
    """All of a declaration but a function's body, and its length with that."""
    stop = _stop(tokens)
    is_function = tokens[stop] == "{" and is_call(tokens[:stop])
    while tokens[stop] == "{":
        end = closing(tokens, stop) + 1
        # A constructor's initialisers may have braces too.
        if is_function and tokens[end : end + 1] not in ([","], ["{"], ["catch"]):
            head = tokens[: _stop(tokens)]
            return head[: find(head, ":", "try")], end
        stop = _stop(tokens, end)
    return tokens[:stop], stop + 1


def is_call(head: Tokens) -> bool:
    """Whether this declares a function."""
    at = find(head, "(", "=", "{")
    return head[at : at + 1] == ["("] and head[at + 1] != "*" and head[0] != "using"


def parameters(tokens: Tokens) -> list[tuple[Tokens, Tokens]]:
    """The type and the default of each, without its name."""
    found = []
    for part in split(tokens):
        equals = find(part, "=")
        found.append((_unnamed(part[:equals]), part[equals + 1 :]))
    return found


def _unnamed(tokens: Tokens) -> Tokens:
    end = find(tokens, "(", "[")
    if tokens[end : end + 1] == ["("]:
        close = closing(tokens, end)
        if tokens[end + 1] in ("*", "&"):
            return [it for at, it in enumerate(tokens) if not (end < at < close and is_word(it))]
        end = len(tokens)
    *before, last = tokens[:end]
    has_type = bool(set(before) - _QUALIFIERS) and before[-1] != "::"
    return before + tokens[end:] if has_type and is_word(last) and last not in _BUILT_IN else tokens


def enumerators(body: Tokens) -> Iterator[str]:
    """Each with its value, which one that gives none takes from its place."""
    base, step = "", -1
    for name, *value in split(body):
        base, step = (spell(value[1:]), 0) if value else (base, step + 1)
        yield f"{name} = " + (f"{base} + {step}" if base and step else base or str(step))
