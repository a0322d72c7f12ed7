"""The servers that tests share. Each test finds them empty."""

import pytest

import servers
from wire import Binary, Text

LISTEN = ("--listen", "127.0.0.1:0")


def emptied(address):
    with Text(address) as connection:
        assert connection.ask(b"flush_all\r\n") == b"OK\r\n"
    return address


@pytest.fixture(scope="session")
def daemons():
    with servers.Daemons.up() as daemons:
        yield daemons


@pytest.fixture(scope="session")
def running_memcached():
    with servers.memcached() as address:
        with Text(address) as connection:
            version = connection.stats()["version"]
        assert version == "1.6.18", (
            "the reference is Debian 12's memcached; others answer otherwise"
        )
        yield address


@pytest.fixture(scope="session")
def running_single(daemons):
    with daemons.serve("single", *LISTEN, "--memory=64M") as address:
        yield address


@pytest.fixture(scope="session")
def running_pair(daemons):
    with (
        daemons.serve("pair", *LISTEN, "--memory=64M", "--threads=2") as first,
        daemons.serve("pair", *LISTEN, "--memory=64M", via="n2") as second,
    ):
        servers.wait_until(lambda: servers.owners(first).count(second) >= 64, "the joiner's share")
        yield first, second


@pytest.fixture
def memcached(running_memcached):
    return emptied(running_memcached)


@pytest.fixture
def single(running_single):
    """The only server of a cache."""
    return emptied(running_single)


@pytest.fixture
def pair(running_pair):
    """One server of two, which forwards about half of the keys."""
    return emptied(running_pair[0])


@pytest.fixture(params=["single", "pair"])
def yonder(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["memcached", "single", "pair"])
def server(request):
    """With memcached among them, a test cannot expect what memcached doesn't do."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def text(server):
    with Text(server) as connection:
        yield connection


@pytest.fixture
def binary(server):
    with Binary(server) as connection:
        yield connection
