from pathlib import Path

from compatibility.python import Package
from compatibility.tests.planting import Change, misjudged

SOURCE = """
__all__ = ["Busy", "Info", "Region", "open"]
Link = Literal["shm", "tcp"]
class Error(Exception): ...
class Busy(Error): ...
@dataclass
class Info:
    name: str
class Region:
    @property
    def size(self) -> int: ...
    async def read(self, offset: int, length: int) -> bytes: ...
    def _hidden(self): ...
def open(name: str | None, *, link: Link = "shm") -> Region: ...
"""

CHANGES = [
    Change("break", ', "open"]', "]"),
    Change("break", "Busy(Error)", "Busy(Exception)"),
    Change("break", "    name: str\n", "    name: str\n    size: int\n"),
    Change("break", "    @property\n", ""),
    Change("break", "class Region", "@final\nclass Region"),
    Change("break", "async def", "def"),
    Change("break", "offset: int, length: int", "length: int, offset: int"),
    Change("break", "offset: int", "at: int"),
    Change("break", "length: int", "length: int, flags: int"),
    Change("break", "str | None", "str"),
    Change("break", "-> Region", "-> Region | None"),
    Change("break", '= "shm"', '= "tcp"'),
    Change("break", ', "tcp"]', "]"),
    Change("addition", '"open"]', '"open", "Error"]'),
    Change("addition", "length: int", "length: int, flags: int = 0"),
    Change("addition", "length: int", "length: int = 8"),
    Change("addition", '"tcp"]', '"tcp", "verbs"]'),
    Change("same", "_hidden", "_other"),
    Change("same", "str | None", "None | str"),
]


def test_planted_changes(tmp_path: Path) -> None:
    def read(source: str) -> list[str]:
        (tmp_path / "__init__.py").write_text(source)
        return list(Package(tmp_path).lines())

    assert misjudged(SOURCE, CHANGES, lambda each: list(map(read, each))) == []
