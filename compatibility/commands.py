"""The program's commands and flags, from its help, and the keys of its configuration file."""

import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from compatibility.record import Unreadable, only

# Benchmarks change with what is worth measuring.
_UNPROMISED = ("bench", "help")
_TABLES = ("node", "audit", "defences", "default_limits", "tenants.NAME")


def program_help(command: str) -> str:
    return subprocess.check_output([*command.split(), "-h"], text=True)


def commands(command: str, help_of: Callable[[str], str] = program_help) -> Iterator[str]:
    text = help_of(command)
    usage = re.search(r"^Usage: (.*)", text, re.M)
    if not usage:
        raise Unreadable(f"`{command} -h` shows no usage")
    needed = re.findall(r"(?<= )--[\w-]+", re.sub(r"\[.*?\]", "", usage[1]))
    needed += ["one of several flags"] * ("<--" in usage[1])
    place = 0
    for title, entry, description in _entries(text):
        if title == "Commands":
            if entry not in _UNPROMISED:
                yield from commands(f"{command} {entry}", help_of)
            continue
        if entry.startswith("-"):
            name, lines = _flag(entry)
        else:
            place += 1
            name, lines = f"argument {place}", ["exists"]
            needed += [name] * entry.startswith("<")
        lines += ["can be repeated"] * entry.endswith("...") + _values(description)
        yield from (f"{command} {name} {line}" for line in lines)
    yield only(f"{command} requires", needed)


def _entries(text: str) -> Iterator[tuple[str, str, str]]:
    """The title of its section, the name and the description of each command, argument and flag."""
    for title, section in re.findall(r"^(\w[\w ]*):\n((?:  .*\n|\n(?=  ))+)", text, re.M):
        for entry in re.split(r"^(?=  \S|      --)", section, flags=re.M)[1:]:
            name, *description = re.split(r"  +|\n", entry.strip(), maxsplit=1)
            yield title, name, " ".join("".join(description).split())


def _flag(entry: str) -> tuple[str, list[str]]:
    *short, name = re.findall(r"(?<![\w-])--?\w[\w-]*", entry)
    return name, ["takes a value" if "<" in entry else "is a switch", *(f"is {it}" for it in short)]


def _values(description: str) -> list[str]:
    notes = dict(re.findall(r"\[(default|possible values): (.*?)\]", description))
    lines = [f"accepts {it}" for it in notes.get("possible values", "").split(", ") if it]
    # A default of several words is a description, whose wording may change.
    default = notes.get("default", "").split()
    return lines + ([f"defaults to {default[0]}"] if len(default) == 1 else [])


def configuration_keys() -> Iterator[str]:
    """The refusal of an unknown key lists those that its table has."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "yonder.toml")
        for table in ("", *(f"{name}." for name in _TABLES)):
            path.write_text(f"{table}unheard_of = 1\n")
            check = ["yonder", "node", "--check", f"--config={path}"]
            refusal = subprocess.run(check, capture_output=True, text=True).stderr
            _, found, keys = refusal.partition("expected one of ")
            if not found:
                raise Unreadable(f"`{table}unheard_of` is not refused with a list: {refusal}")
            yield from (f"configuration has {table}{key}" for key in keys.strip().split(", "))
