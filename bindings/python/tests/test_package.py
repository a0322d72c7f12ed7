"""The examples, the manual's code, the type stubs and the benchmark."""

import os
import re
import shutil
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

import yonder
from support import ROOT, output, running, script

PYTHON = ROOT / "bindings/python"
EXAMPLES = sorted({path.stem for path in PYTHON.glob("examples/*.py")} - {"echo", "store"})


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_runs_to_its_end(shm, example):
    arguments = ["32"] if example == "weights" else []
    program = PYTHON / f"examples/{example}.py"
    assert output(shm, sys.executable, program, *arguments)


def test_the_manuals_first_example_runs_inside_yonder_up(tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[1]
    place = SimpleNamespace(dir=tmp_path)
    assert output(place, "yonder", "up", "--", *script(code + "print('done')")) == "done\n"


def echo_in(language):
    """The command of a language's echo. Those of the others lie beside the `yonder` under test."""
    if language == "python":
        return [sys.executable, PYTHON / "examples/echo.py"]
    path = "examples/echo" if language == "rust" else f"c-tests/build/examples/echo-{language}"
    program = Path(shutil.which("yonder")).parent / path
    if not program.exists():
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"run bindings/c/test for {path}")
    return [program]


@pytest.mark.parametrize("language", ["rust", "c", "cpp"])
def test_python_calls_another_language_and_is_called(tcp, name, language):
    for server, caller in ("python", language), (language, "python"):
        with running(tcp, *echo_in(server), "serve", name + server) as serving:
            assert serving.stdout.readline() == "ready\n"
            assert output(tcp, *echo_in(caller), "call", name + server, "grüße") == "grüße\n"


def test_the_stubs_match_the_module(shm, tmp_path):
    allowed = tmp_path / "allowed"
    # Buffers have these methods only from Python 3.12 on.
    allowed.write_text("yonder._native.Buffer.__(release_)?buffer__\n")
    options = ["--allowlist", allowed, "--ignore-unused-allowlist"]
    assert "Success" in output(
        shm, sys.executable, "-m", "mypy.stubtest", "yonder._native", *options
    )


def test_the_package_has_the_version_of_the_crates():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert yonder.__version__ == project["version"]


def test_numpy_is_not_needed(shm):
    code = "sys.modules['numpy'] = None; print(len(memoryview(yonder.attach().buffer(8))))"
    assert output(shm, *script(code)) == "8\n"


def test_the_benchmark_gives_every_row(shm):
    options = ["--pairs=1", "--seconds=0.01", "--array-mib=1"]
    table = output(shm, sys.executable, PYTHON / "bench/compare.py", *options)
    assert len(re.findall(r"\d to -?\d", table)) == 11
