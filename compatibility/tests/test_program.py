"""The surfaces that only the built program shows. `scripts/lint` checks the others."""

import json

import pytest

from compatibility import commands, output, surfaces
from compatibility.tests.planting import Change, misjudged

TOP = """Usage: it <COMMAND>

Commands:
  put   Store a file, in words that go on
        to a second line
  help  Print this message
"""
PUT = """Usage: it put [OPTIONS] --to <NODE> <NAME> [FILE]...

Arguments:
  <NAME>     Its name
  [FILE]...  Its files

Options:
      --to <NODE>    Where
  -z, --null         End with NUL
      --link <LINK>
          Which link [default: auto] [possible values: auto,
          shm, tcp]
"""
HELP_CHANGES = [
    Change("break", "  put  ", "  store  "),
    Change("break", "--null", "--zero"),
    Change("break", "-z, ", "    "),
    Change("break", "--null ", "--null <HOW> "),
    Change("break", "[OPTIONS] ", "[OPTIONS] --link <LINK> "),
    Change("break", "[OPTIONS] ", "[OPTIONS] <--null|--link <LINK>> "),
    Change("break", "  [FILE]...  ", "  <FILE>...  "),
    Change("break", "  [FILE]...  ", "  [FILE]  "),
    Change("break", "default: auto", "default: shm"),
    Change("break", "shm, tcp", "shm"),
    Change("addition", "shm, tcp", "shm, tcp, verbs"),
    Change("addition", "Where\n", "Where\n      --new  Fail if it exists\n"),
    Change("addition", "[OPTIONS] --to <NODE>", "[OPTIONS]"),
    Change("same", "Where", "To which node"),
]

PAGE = '[{"name": "a", "places": [{"node": "n1"}]}]\n# TYPE used gauge\nused{peer="n1"} 1\n'
OUTPUT_CHANGES = [
    Change("break", '"node"', '"holder"'),
    Change("break", '[{"node": "n1"}]', '{"node": "n1"}'),
    Change("break", "TYPE used", "TYPE taken"),
    Change("break", "gauge", "counter"),
    Change("break", "peer=", "node="),
    Change("addition", '"a",', '"a", "size": 1,'),
    Change("same", '"a"', '"b"'),
]


def test_planted_changes_of_commands() -> None:
    def read(text: str) -> list[str]:
        top, put = text.split("\f")
        return list(commands.commands("it", lambda command: top if command == "it" else put))

    assert misjudged(f"{TOP}\f{PUT}", HELP_CHANGES, lambda each: list(map(read, each))) == []


def test_planted_changes_of_output() -> None:
    def read(text: str) -> list[str]:
        report, page = text.split("\n", 1)
        return [*output.fields("", json.loads(report)), *output.metrics(page)]

    assert misjudged(PAGE, OUTPUT_CHANGES, lambda each: list(map(read, each))) == []


@pytest.mark.parametrize("surface", ["commands", "output"])
def test_the_program_matches_its_record(surface: str) -> None:
    if wrong := surfaces.problems(surface, add=False):
        pytest.fail(wrong, pytrace=False)
