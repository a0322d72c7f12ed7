"""Clusters of real daemons, and a client of each kind on each link."""

import itertools

import pytest

import yonder

_numbers = itertools.count()


@pytest.fixture(scope="session")
def shm():
    with yonder.Cluster(transport="shm") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def tcp():
    with yonder.Cluster(transport="tcp") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def stocked(tmp_path_factory):
    """A cluster whose nodes have a data folder."""
    with yonder.Cluster(2, data=tmp_path_factory.mktemp("data")) as cluster:
        yield cluster


@pytest.fixture
def fragile():
    """A cluster of the test's own, whose nodes it may pause or kill."""
    with yonder.Cluster(2, transport="tcp") as cluster:
        yield cluster


@pytest.fixture(params=["shm-attach", "tcp-attach", "tcp-embed"])
def setup(request):
    return request.param.split("-")


@pytest.fixture
def link(setup):
    return setup[0]


@pytest.fixture
def cluster(request, link):
    return request.getfixturevalue(link)


@pytest.fixture
def client(cluster, setup):
    with getattr(cluster, setup[1])() as client:
        yield client


@pytest.fixture
def peer(cluster):
    """A client on another node than `client`."""
    with cluster.attach(via="n3") as peer:
        yield peer


@pytest.fixture
def plain(shm):
    """A client for what doesn't depend on the link."""
    with shm.attach() as client:
        yield client


@pytest.fixture
def name():
    return f"name{next(_numbers)}"


@pytest.fixture
def region(client, link):
    """1 MiB on another node."""
    region = client.create(None, 1 << 20, on=["n2"])
    assert [place.link for place in region.placement()] == [link]
    return region
