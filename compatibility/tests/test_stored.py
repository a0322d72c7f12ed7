"""Today's program takes up the files of each earlier cluster, finds everything, and goes on."""

import json
import subprocess
from pathlib import Path

import pytest

import yonder
from compatibility import etcd, stored
from compatibility.cluster import Cluster
from compatibility.surfaces import ROOT


@pytest.fixture(params=sorted(ROOT.glob("compatibility/samples/*")), ids=lambda path: path.name)
def folder(request: pytest.FixtureRequest, tmp_path: Path) -> Path:
    subprocess.run(["tar", "-xzf", request.param, "--no-same-owner", "-C", tmp_path], check=True)
    return tmp_path


def check_records(client: yonder.Client) -> None:
    found = [it for it in client.records.list() if not it.name.startswith("store/")]
    assert {it.name: it.value for it in found} == stored.RECORDS
    assert client.records.put("new", b"") > max(it.version for it in found)


def check_limits(client: yonder.Client) -> None:
    limits = client.limits(stored.TENANT)
    assert (limits.memory, limits.regions, limits.services) == (3 << 29, 1000, None)
    assert (limits.ops_per_second, limits.bytes_per_second) == (1_000_000, 500 << 20)
    assert (limits.clients, limits.priority, limits.weight) == (64, "high", 3)


def check_region(cluster: Cluster, client: yonder.Client) -> None:
    assert cluster.run("region get book") == stored.BOOK
    book = client.open("book")
    assert {it.node for it in book.placement()} == {"n1", "n2"}
    assert book.info().grants == {"bob": "write"}


def check_log(cluster: Cluster) -> None:
    cluster.run("log append orders -", b"new")
    assert cluster.run("log read orders").splitlines() == [*stored.ENTRIES, b"new"]


def check_store(cluster: Cluster, client: yonder.Client, design: str) -> None:
    stored.start_store(cluster, design)
    with client.store(design) as store:
        store.put(b"new", b"value")
        expected = {**stored.VALUES, b"gone": None, b"new": b"value"}
        assert store.get_many(list(expected)) == list(expected.values())


def test_a_cluster_comes_back_whole(folder: Path) -> None:
    with Cluster(folder, stored.TENANT) as cluster:
        assert cluster.run("key show cluster.key") == (folder / "fingerprints").read_bytes()
        cluster.run("key retire cluster.key")
        stored.start_nodes(cluster)
        with yonder.attach(folder / stored.TENANT) as client:
            check_records(client)
            check_limits(client)
            check_region(cluster, client)
            check_log(cluster)
            for design in stored.DESIGNS:
                check_store(cluster, client, design)


def test_a_directory_in_etcd_comes_back_whole(folder: Path) -> None:
    with etcd.running(folder) as server, Cluster(folder, stored.TENANT) as cluster:
        server.restore(json.loads((folder / "etcd.json").read_text()))
        stored.start_on_etcd(cluster, server.url)
        with yonder.attach(folder / stored.TENANT) as client:
            check_records(client)
