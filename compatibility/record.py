"""A record is a set of lines, each a promise to users. Promises can be added and never taken back.

Most lines hold for as long as they are listed. One made by `only` also holds if its list shrinks.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

ONLY = " only: "
SEPARATOR = " | "
NOTHING = "nothing"


class Unreadable(Exception):
    """A surface cannot be listed, so nothing is known about it."""


def only(subject: str, members: Iterable[str]) -> str:
    """A promise that a list gains no member, such as that of the arguments which a call needs."""
    return subject + ONLY + (SEPARATOR.join(sorted(set(members))) or NOTHING)


def _holds(promise: str, current: set[str]) -> bool:
    if promise in current:
        return True
    subject, marker, listed = promise.partition(ONLY)
    allowed = {*listed.split(SEPARATOR), NOTHING}
    lists = [line.partition(ONLY)[2] for line in current if line.startswith(subject + ONLY)]
    return bool(marker) and any(set(now.split(SEPARATOR)) <= allowed for now in lists)


@dataclass(frozen=True)
class Difference:
    broken: list[str]
    unrecorded: list[str]


def compare(recorded: set[str], current: set[str]) -> Difference:
    broken = [promise for promise in recorded if not _holds(promise, current)]
    return Difference(sorted(broken), sorted(current - recorded))


def reconcile(path: Path, current: set[str], *, add: bool) -> str:
    """Returns what is wrong, or nothing. With `add` it records new lines, unless one is broken."""
    if not current:
        raise Unreadable(f"found nothing to compare with {path.name}")
    recorded = set(path.read_text().splitlines()) if path.exists() else set()
    found = compare(recorded, current)
    if found.broken:
        return (
            f"BREAK: these lines of {path.name} are gone or changed. Keep the old beside the new.\n"
            + _listed("-", found.broken)
            + _listed("+", found.unrecorded)
        )
    if found.unrecorded and not add:
        return (
            f"NOT RECORDED: these are public, and not yet in {path.name}. If they are meant to "
            f"last, run `scripts/api {path.stem}`.\n" + _listed("+", found.unrecorded)
        )
    if found.unrecorded:
        path.write_text("".join(f"{line}\n" for line in sorted(recorded | current)))
    return ""


def _listed(sign: str, lines: list[str]) -> str:
    return "".join(f"  {sign} {line}\n" for line in lines)
