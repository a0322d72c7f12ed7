from pathlib import Path

import pytest

from compatibility import checksums, variables
from compatibility.record import Unreadable, reconcile
from compatibility.tests.planting import verdict


def test_an_addition_fails_until_it_is_recorded(tmp_path: Path) -> None:
    path = tmp_path / "it.txt"
    path.write_text("a\n")
    assert "NOT RECORDED" in reconcile(path, {"a", "b"}, add=False)
    assert path.read_text() == "a\n"
    assert reconcile(path, {"a", "b"}, add=True) == reconcile(path, {"a", "b"}, add=False) == ""
    assert path.read_text() == "a\nb\n"


@pytest.mark.parametrize("add", [False, True])
def test_a_break_is_never_recorded(tmp_path: Path, add: bool) -> None:
    path = tmp_path / "it.txt"
    path.write_text("a\n")
    wrong = reconcile(path, {"b"}, add=add)
    assert wrong.startswith("BREAK") and wrong.endswith("  - a\n  + b\n")
    assert path.read_text() == "a\n"


def test_a_reader_that_finds_nothing_does_not_pass(tmp_path: Path) -> None:
    with pytest.raises(Unreadable):
        reconcile(tmp_path / "it.txt", set(), add=False)


def test_a_sample_cannot_be_made_again(tmp_path: Path) -> None:
    (tmp_path / "samples").mkdir()
    for path in tmp_path / "samples/1", tmp_path / "sample.key":
        before = list(checksums.samples(tmp_path))
        path.write_text("first")
        recorded = list(checksums.samples(tmp_path))
        assert verdict(before, recorded) == "addition"
        path.write_text("again")
        assert verdict(recorded, checksums.samples(tmp_path)) == "break"


def test_only_users_variables_count(tmp_path: Path) -> None:
    path = tmp_path / "it.rs"
    path.write_text('"YONDER_DIR" "YONDER_TEST_SEEDS"\n#[cfg(test)]\nmod tests { "YONDER_OTHER" }')
    assert list(variables.named_in([path])) == ["YONDER_DIR"]
