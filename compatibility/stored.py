"""A stopped cluster's files, as a sample of every format that a cluster stores.

`python -m compatibility.stored FILE.tar.gz` writes one with the installed module and program.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import yonder
from compatibility import etcd
from compatibility.cluster import Cluster

# The operator is named after the Unix user, so all belongs to a tenant that any user can be.
TENANT = "ann"
BOOK = bytes(range(251)) * 1000
RECORDS = {"plain": b"text", "shard/7/map": b"\0\xff"}
ENTRIES = [b"entry %d" % number * (1 + number % 9) for number in range(200)]
DESIGNS = ("sep", "central", "direct")
VALUES = {b"empty": b"", b"changed": b"second", b"\0\xff": BOOK[:9000]}

_CONFIGURATION = """\
qos = "reserved"

[node]
memory = "256MiB"
data = "data"
key_file = "cluster.key"
transport = "auto"
connections = 2
shared = false

[audit]
file = "{node}.jsonl"
accesses = false

[defences]
huge_pages = false
random_placement = true
tenant_domains = false
noise_us = 0
surge_factor = 20
sweep_pages = 20000

[default_limits]
memory = "1.5G"
clients = 64

[tenants.ann]
users = [60001]
socket_dir = "ann"
regions = 1000
services = "none"
ops_per_second = 1000000
bytes_per_second = "500MiB"
priority = "high"
weight = 3
"""


def start_nodes(cluster: Cluster) -> None:
    options = "--dir dir --config yonder.toml"
    first = cluster.start(f"node --name n1 {options} --forget-members")
    cluster.start(f"node --name n2 {options} --join {first}")


def start_on_etcd(cluster: Cluster, url: str) -> None:
    cluster.start(f"node --name n3 --dir dir --config yonder.toml --etcd {url}")


def start_store(cluster: Cluster, design: str) -> None:
    cluster.start(f"store serve --name {design} --design {design} --data {design} --on n1,n2")


def _write_records(client: yonder.Client) -> None:
    for name, value in {**RECORDS, "gone": b"soon"}.items():
        client.records.put(name, value)
    client.records.delete("gone")


def _fill(cluster: Cluster, client: yonder.Client) -> None:
    _write_records(client)
    cluster.run("region put book - --durable --on n1,n2", BOOK)
    for change in "grant book bob write", "grant book eve read", "revoke book eve":
        cluster.run(f"region {change}")
    # It wraps, and is trimmed to its last entries.
    cluster.run("log create orders 64k --durable --overwrite --on n2")
    cluster.run("log append orders -", b"an entry that is dropped\n" * 5000)
    cluster.run("log trim orders --all")
    cluster.run("log append orders -", b"\n".join(ENTRIES[:-3]))
    cluster.run("log append orders - --atomic", b"\n".join(ENTRIES[-3:]))
    for design in DESIGNS:
        start_store(cluster, design)
        with client.store(design) as store:
            store.put_many({b"changed": b"first", b"gone": b"soon"})
            store.put_many(VALUES)
            store.delete(b"gone")


def write(folder: Path) -> None:
    (folder / "yonder.toml").write_text(_CONFIGURATION)
    with Cluster(folder, TENANT) as cluster:
        for step in "new", "add", "promote":
            cluster.run(f"key {step} cluster.key")
        (folder / "fingerprints").write_bytes(cluster.run("key show cluster.key"))
        start_nodes(cluster)
        with yonder.attach(folder / TENANT) as client:
            _fill(cluster, client)
    with tempfile.TemporaryDirectory() as data, etcd.running(Path(data)) as server:
        with Cluster(folder, TENANT) as cluster:
            start_on_etcd(cluster, server.url)
            with yonder.attach(folder / TENANT) as client:
                _write_records(client)
        (folder / "etcd.json").write_text(json.dumps(server.dump(), indent=2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made, open(sys.argv[1], "xb") as archive:
        write(Path(made))
        subprocess.run(["tar", "-czC", made, "--numeric-owner", "."], stdout=archive, check=True)
