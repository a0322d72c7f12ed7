"""What scripts read: the fields of each `--json`, and the metrics with their labels."""

import http.client
import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from compatibility.cluster import PATIENCE, Cluster, free_address

_REPORTS = (
    "status",
    "doctor",
    "top --count 1 --interval 0.1",
    "region ls",
    "service ls",
    "tenant ls --regions",
    "cache status",
    "store status",
    "log ls",
    "dsm ls",
)


def of_a_cluster() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        address = free_address()
        _populate(cluster, address)
        for line in _REPORTS:
            report = json.loads(cluster.run(f"{line} --json"))
            yield from fields(f"{line.partition(' -')[0]} --json has ", report)
        yield from metrics(_fetch(address, "/metrics"))


def _populate(cluster: Cluster, metrics_address: str) -> None:
    """Makes one of everything, as an empty list shows no fields."""
    options = "--transport tcp --memory 256M"
    first = cluster.start(f"node --name n1 {options} --metrics {metrics_address}")
    cluster.start(f"node --name n2 {options} --join {first}")
    cluster.run("region put r - --on n2", b"bytes")
    cluster.run("region grant r bob read")
    cluster.run("log create l 4k")
    cluster.start("dsm serve d 64k")
    cluster.start("cache serve --port 0 --partitions 1 --threads 1")
    cluster.start("store serve --data store --on n2 --replicas 1 --no-persist")


def _fetch(address: str, path: str) -> str:
    connection = http.client.HTTPConnection(address, timeout=PATIENCE)
    try:
        connection.request("GET", path)
        return connection.getresponse().read().decode()
    finally:
        connection.close()


def fields(path: str, value: object) -> Iterator[str]:
    """Each by its path, as jq spells it."""
    if isinstance(value, list):
        for item in value:
            yield from fields(f"{path}[]", item)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from fields(f"{path}.{key}", inner)


def metrics(page: str) -> Iterator[str]:
    for name, kind in re.findall(r"^# TYPE (\w+) (\w+)", page, re.M):
        yield f"metric {name} is a {kind}"
    for name, labels in re.findall(r"^(\w+)\{(.*)\}", page, re.M):
        # A histogram is sampled, so it may have no series yet.
        if not name.endswith(("_bucket", "_sum", "_count")):
            yield from (
                f"metric {name} has the label {it}" for it in re.findall(r'(\w+)="', labels)
            )
