"""Changes a small API, and says what its record makes of that."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from compatibility.record import compare

Verdict = Literal["break", "addition", "same"]


@dataclass(frozen=True)
class Change:
    verdict: Verdict
    old: str
    new: str

    def made_in(self, source: str) -> str:
        assert source.count(self.old) == 1, self
        return source.replace(self.old, self.new)


def verdict(before: Iterable[str], after: Iterable[str]) -> Verdict:
    found = compare(set(before), set(after))
    return "break" if found.broken else "addition" if found.unrecorded else "same"


def misjudged(
    source: str, changes: list[Change], read_all: Callable[[list[str]], list[list[str]]]
) -> list[tuple[Change, Verdict]]:
    """`read_all` lists each version of the source, so that a compiler need start only once."""
    before, *afters = read_all([source, *(change.made_in(source) for change in changes)])
    verdicts = (verdict(before, after) for after in afters)
    return [(it, got) for it, got in zip(changes, verdicts, strict=True) if got != it.verdict]
