"""libmemcached's protocol checker, and programs that use unchanged Go and Java clients."""

import pytest

from servers import at_once, run, tool


@pytest.mark.parametrize(("option", "protocol"), [("-a", "ascii"), ("-b", "binary")])
def test_memccapable(single, pair, option, protocol):
    def check(address):
        host, port = address.split(":")
        output = run(tool("memccapable"), "-h", host, "-p", port, "-t", 20, "-v", option)
        assert "All tests passed" in output
        assert sum(line.startswith(protocol) for line in output.splitlines()) >= 27

    at_once(check, single, pair)


def test_gomemcache(yonder):
    assert run(tool("gomemcache-check"), yonder) == "ok\n"


def test_spymemcached(single, pair):
    # Java takes longer to start than to run the checks, so one process does them all.
    java = [tool("java"), "-XX:TieredStopAtLevel=1"]
    assert run(*java, "Check", single, pair).splitlines() == [
        f"{address} {protocol} ok" for address in [single, pair] for protocol in ["text", "binary"]
    ]
