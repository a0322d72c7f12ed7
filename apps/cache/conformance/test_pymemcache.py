"""pymemcache works unchanged."""

import contextlib

import pytest
from pymemcache import serde
from pymemcache.client import Client, HashClient
from pymemcache.exceptions import MemcacheClientError, MemcacheServerError

from wire import DEADLINE_S

ITEMS = {f"key{number}": b"value%d" % number for number in range(300)}


@pytest.fixture
def client(server):
    with contextlib.closing(Client(server, timeout=DEADLINE_S, no_delay=True)) as client:
        yield client


def test_stores_are_noreply_by_default(client):
    client.set("k", b"b")
    client.add("k", b"refused")
    client.replace("absent", b"refused")
    client.set("large", bytes(2 << 20))
    client.append("k", b"c")
    client.prepend("k", b"a")
    assert client.get_many(["k", "absent", "large"]) == {"k": b"abc"}


def test_outcomes_and_errors(client):
    assert [client.add("k", b"x", noreply=False) for _ in range(2)] == [True, False]
    assert [client.touch(key, 100, noreply=False) for key in ["k", "absent"]] == [True, False]
    with pytest.raises(MemcacheClientError, match="non-numeric"):
        client.incr("k", 1)
    assert [client.delete("k", noreply=False) for _ in range(2)] == [True, False]
    with pytest.raises(MemcacheServerError, match="too large"):
        client.set("k", bytes(2 << 20), noreply=False)


def test_cas_and_counters(client):
    client.set("k", b"1")
    _, token = client.gets("k")
    assert [client.cas(key, b"10", token) for key in ["k", "k", "absent"]] == [True, False, None]
    assert [client.incr("k", 5), client.decr("k", 20), client.incr("absent", 1)] == [15, 0, None]


def test_many_keys_at_once(client):
    assert client.set_many(ITEMS, noreply=False) == []
    assert client.get_many(ITEMS) == ITEMS
    client.delete_many(list(ITEMS)[1:])
    assert list(client.gets_many(ITEMS)) == ["key0"]
    client.flush_all()
    assert client.get("key0") is None


def test_objects_come_back_by_their_flags(client):
    client.serde = serde.pickle_serde
    objects = {"bytes": b"\xff", "text": "é", "number": 7, "list": [1.5, None], "\x01\x7f": b""}
    client.set_many(objects)
    assert client.get_many(objects) == objects


def test_stats_and_version(client):
    stats = client.stats()
    assert stats[b"version"] == client.version()
    assert isinstance(stats[b"rusage_user"], float)
    assert client.stats("settings")[b"maxbytes"] == stats[b"limit_maxbytes"] > 0


def test_a_client_may_spread_keys_in_its_own_way(pair, running_pair):
    with (
        contextlib.closing(HashClient(running_pair, timeout=DEADLINE_S)) as spreading,
        contextlib.closing(Client(pair, timeout=DEADLINE_S)) as plain,
    ):
        assert spreading.set_many(ITEMS, noreply=False) == []
        assert spreading.get_many(ITEMS) == plain.get_many(ITEMS) == ITEMS
