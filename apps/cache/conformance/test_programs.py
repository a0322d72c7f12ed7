"""libmemcached's protocol checker, and programs that use unchanged Go and Java clients."""

import os

import pytest

from servers import run, tool


@pytest.mark.parametrize(("option", "protocol"), [("-a", "ascii"), ("-b", "binary")])
def test_memccapable(yonder, option, protocol):
    host, port = yonder.split(":")
    output = run(tool("memccapable"), "-h", host, "-p", port, "-t", 20, "-v", option)
    assert "All tests passed" in output
    assert sum(line.startswith(protocol) for line in output.splitlines()) >= 27


def test_gomemcache(yonder):
    assert run(tool("gomemcache-check"), yonder) == "ok\n"


def test_spymemcached(single, pair):
    # The machine takes longer to start than to run the checks, so one does them all.
    java = [tool("java"), "-XX:TieredStopAtLevel=1", "-cp", os.environ["CLASSPATH"]]
    assert run(*java, "Check", single, pair).splitlines() == [
        f"{address} {protocol} ok" for address in [single, pair] for protocol in ["text", "binary"]
    ]
