"""The examples, the manual's code, the type stubs and the benchmark."""

import re
import sys
import tomllib

import pytest

import yonder
from support import ROOT, output, running, script

PYTHON = ROOT / "bindings/python"
EXAMPLES = sorted({path.stem for path in PYTHON.glob("examples/*.py")} - {"echo"})


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_runs_to_its_end(shm, example):
    arguments = ["32"] if example == "weights" else []
    program = PYTHON / f"examples/{example}.py"
    assert output(shm, sys.executable, program, *arguments)


def test_the_manuals_first_example_runs_inside_yonder_up(tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[1]
    place = type("Place", (), {"dir": tmp_path})
    assert output(place, "yonder", "up", "--", *script(code + "print('done')")) == "done\n"


@pytest.fixture(scope="module")
def echoes():
    return {"python": [sys.executable, PYTHON / "examples/echo.py"]}


@pytest.mark.parametrize(("server", "caller"), [("python", "python")])
def test_languages_call_each_other(tcp, echoes, name, server, caller):
    with running(tcp, *echoes[server], "serve", name) as serving:
        assert serving.stdout.readline() == "ready\n"
        assert output(tcp, *echoes[caller], "call", name, "grüß dich") == "grüß dich\n"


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
    assert len(re.findall(r"\d to -?\d", table)) == 9
