"""The manual's links lead somewhere, and its flags are the program's."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from compatibility.surfaces import ROOT

MANUAL = sorted(ROOT.glob("docs/*.md"))


def prose(page: Path) -> Iterator[tuple[int, str]]:
    """The numbered lines of a page that are outside its blocks of code."""
    in_code = False
    for number, line in enumerate(page.read_text().splitlines(), 1):
        if line.lstrip().startswith("```"):
            in_code = not in_code
        elif not in_code:
            yield number, line


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub makes of a page's headings."""
    titles = (re.fullmatch(r"#+ (.*)", line) for _, line in prose(page))
    return {re.sub(r"[^\w -]", "", title[1].lower()).replace(" ", "-") for title in titles if title}


def fault(page: Path, link: str) -> str | None:
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not target.exists():
        return "no such file"
    if anchor and not (target.suffix == ".md" and anchor in anchors(target)):
        return "no such heading"
    return None


def broken_links(page: Path) -> Iterator[str]:
    for number, line in prose(page):
        for link in re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`]*`", "", line)):
            if "://" not in link and (cause := fault(page, link)):
                yield f"{page.name}:{number}: {link}: {cause}"


def test_a_missing_file_or_heading_is_found(tmp_path: Path) -> None:
    page = tmp_path / "a.md"
    page.write_text("# C and C++\n[1](#c-and-c) [2](b.md) [3](a.md#code)\n```\n# code\n```\n")
    assert list(broken_links(page)) == [
        "a.md:2: b.md: no such file",
        "a.md:2: a.md#code: no such heading",
    ]


def test_every_link_leads_to_a_file_and_a_heading() -> None:
    pages = [ROOT / "README.md", *MANUAL, *ROOT.glob("apps/*/*/README.md")]
    assert [link for page in pages for link in broken_links(page)] == []


def test_the_readme_links_every_page() -> None:
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in readme] == []


def test_each_command_has_the_flags_that_its_row_shows() -> None:
    text = (ROOT / "docs/commands.md").read_text().replace("bench WORK", "bench read")
    tables = re.findall(r"^\| command \|.*?\n\n", text, re.M | re.S)
    usages = re.findall(r"^\| `([a-z]+(?: [a-z]+)?) ([^`]*--[^`]*)`", "".join(tables), re.M)
    assert len(usages) > 30
    for command, rest in usages:
        shown = subprocess.check_output(["yonder", *command.split(), "--help"], text=True)
        flags = re.compile(r"--[a-z][a-z-]*")
        assert set(flags.findall(rest)) <= set(flags.findall(shown)), command
