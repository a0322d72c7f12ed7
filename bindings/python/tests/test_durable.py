"""Durable regions."""

import pytest

import yonder
from support import until


def reopen(client, name):
    until(lambda: name in [region.name for region in client.regions()])
    return client.open(name)


def test_what_was_persisted_outlasts_the_cluster(tmp_path):
    folders = dict(dir=tmp_path / "run", data=tmp_path / "data")
    with yonder.Cluster(2, **folders) as cluster, cluster.attach() as client:
        region = client.create("journal", 4096, on=["n2"], durable=True)
        region.write(0, b"first")
        region.persist(0, 5)
        region.write(1024, b"second")
        region.write(4091, b"third")
        region.persist_ranges(zip([1024, 4091], [6, 5], strict=True))
    with yonder.Cluster(2, **folders) as cluster, cluster.attach() as client:
        region = reopen(client, "journal")
        assert region.is_durable and [info.durable for info in client.regions()] == [True]
        assert region.read(0, 4096).replace(b"\0", b"") == b"firstsecondthird"


def test_an_embedded_node_keeps_its_regions_in_its_data_folder(shm, tmp_path, name):
    with yonder.embed(shm.dir, name=name, data=tmp_path) as client:
        region = client.create(name, 8, on=[name], durable=True)
        region.write(0, b"embedded")
        region.persist(0, 8)
    with yonder.embed(shm.dir, name=name, data=tmp_path) as client:
        region = reopen(client, name)
        assert region.read(0, 8) == b"embedded"
        region.free()


def test_persisting_checks_its_region_and_ranges(stocked, plain, name):
    with pytest.raises(yonder.UnsupportedError, match="--data"):
        plain.create(name, 8, durable=True)
    with stocked.attach() as client:
        ordinary, region = client.create(None, 8), client.create(name, 64, durable=True)
        assert not ordinary.is_durable and not ordinary.info().durable
        with pytest.raises(yonder.UnsupportedError, match="not created durable"):
            ordinary.persist(0, 8)
        with pytest.raises(ValueError, match="must have a name"):
            client.create(None, 8, durable=True)
        for wrong in (60, 5), (-1, 1), (8, 2**64 - 1):
            with pytest.raises(yonder.OutOfRangeError):
                region.persist(*wrong)
            with pytest.raises(yonder.OutOfRangeError):
                region.persist_ranges([(0, 8), wrong])
        with pytest.raises(TypeError, match="tuple"):
            region.persist_ranges([range(2)])
        region.free()
        with pytest.raises(yonder.ClosedError):
            region.persist(0, 8)
