"""Declarations in Rust, C, C++ and Java as lists of tokens, so that their layout doesn't count."""

import re
from collections.abc import Iterator
from itertools import pairwise

from compatibility.record import Unreadable

Tokens = list[str]

_COMMENT = r"//[^\n]*|/\*.*?\*/"
_LITERAL = r"""\"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'"""
_TOKEN = re.compile(
    rf"{_COMMENT}|({_LITERAL}|operator\s*(?:\(\)|\[\]|[-+*/<>=!&|^~%]+)"
    r"|\d[\w.']*|['$]?\w+|::|->|=>|\.\.\.|&&|[=!]=|\S)",
    re.S,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_TIGHT_AFTER = {"(", "[", "<", "::", "&", "*", "!", "?", "~", ".", "$", "#", "-"}
_TIGHT_BEFORE = {"(", ")", "]", "<", ">", ",", ";", ":", "::", ".", "..."}


def tokenize(text: str) -> Tokens:
    return [token for token in _TOKEN.findall(text) if token]


def spell(tokens: Tokens) -> str:
    text, last = "", "("
    for token in tokens:
        tight = last in _TIGHT_AFTER or token in _TIGHT_BEFORE
        tight |= (last, token) == ("{", "}")
        if token in ("(", "<") and last in (",", ":", "->", "="):
            tight = False
        text += token if tight else " " + token
        last = token
    return text


def is_word(token: str) -> bool:
    return token.isidentifier()


def closing(tokens: Tokens, start: int) -> int:
    """Where the bracket at `start` closes."""
    opener, depth, at = tokens[start], 0, start
    while at < len(tokens):
        if opener == "<" and tokens[at] == "(":
            # What is in parentheses may compare.
            at = closing(tokens, at)
        depth += (tokens[at] == opener) - (tokens[at] == _CLOSERS[opener])
        if depth == 0:
            return at
        at += 1
    raise Unreadable(f"a bracket is not closed in `{spell(tokens[start : start + 30])}`")


def outside(tokens: Tokens) -> Iterator[int]:
    """The places that no brackets enclose. An opening bracket stands for its whole group."""
    at = 0
    while at < len(tokens):
        yield at
        at = closing(tokens, at) + 1 if tokens[at] in _CLOSERS else at + 1


def find(tokens: Tokens, *wanted: str) -> int:
    """The first of these tokens outside brackets, or else the end."""
    return next((at for at in outside(tokens) if tokens[at] in wanted), len(tokens))


def split(tokens: Tokens, separator: str = ",") -> list[Tokens]:
    cuts = [-1, *(at for at in outside(tokens) if tokens[at] == separator), len(tokens)]
    parts = [tokens[start + 1 : end] for start, end in pairwise(cuts)]
    return [part for part in parts if part]


def inside(tokens: Tokens, start: int) -> Tokens:
    return tokens[start + 1 : closing(tokens, start)]


def join(parts: list[Tokens]) -> Tokens:
    return [token for part in parts for token in (",", *part)][1:]
