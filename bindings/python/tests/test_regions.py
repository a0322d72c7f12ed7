"""Regions, pool buffers, batches, moves and permissions."""

import array
import ctypes
import gc
import mmap
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import yonder
from support import MIB, echo, node, noise, paused, until


def test_a_named_region_is_found_and_freed(client, peer, name):
    region = client.create(name, MIB, on=["n2", "n3"])
    region.write(MIB // 2 - 2, b"hello")
    other = peer.open(name)
    assert other.read(MIB // 2 - 2, 5) == b"hello"
    assert (other.name, other.size, other.owner, other.atomics) == (name, MIB, peer.tenant, "cpu")
    assert other.info().nodes == ["n2", "n3"] and other.info() in peer.regions()
    with pytest.raises(yonder.AlreadyExistsError, match=name):
        peer.create(name, 8)
    assert peer.create(name, MIB, exist_ok=True).read(MIB // 2 - 2, 5) == b"hello"
    region.free()
    assert region.closed
    with pytest.raises(yonder.StaleError):
        other.read(0, 1)
    with pytest.raises(LookupError, match=name):
        peer.free(name)


def test_any_contiguous_buffer_goes_in_and_is_filled(region):
    makers = [
        lambda: bytearray(4800),
        lambda: memoryview(bytearray(5000))[200:],
        lambda: array.array("d", bytes(4800)),
        lambda: mmap.mmap(-1, 4800),
        lambda: (ctypes.c_int32 * 1200)(),
        lambda: np.zeros((20, 30), np.float64),
        lambda: np.zeros((20, 30), np.float64, order="F"),
        lambda: np.zeros(600, "datetime64[s]"),
        lambda: np.zeros(600, [("O", "i4"), ("x", "f4")]),
    ]
    for seed, make in enumerate(makers):
        data, buffer = noise(4800, seed), make()
        region.write(3, data)
        region.read_into(3, buffer)
        region.write(10_000, buffer)
        assert region.read(10_000, 4800) == data
    for size in 0, 1, 8, MIB:
        region.write(MIB - size, noise(size))
        assert region.read(np.int64(MIB - size), np.uint32(size)) == noise(size)


def test_python_allocates_no_copy(region):
    source, destination = np.frombuffer(noise(MIB), np.uint8), np.zeros(MIB, np.uint8)
    tracemalloc.start()
    region.write(0, source)
    region.read_into(0, destination)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4096 and np.array_equal(source, destination)


def test_atomics_count_exactly_and_wrap(region):
    with ThreadPoolExecutor(4) as threads:
        tickets = threads.map(lambda _: region.fetch_add(8, 1), range(400))
        assert sorted(tickets) == list(range(400))
    assert region.fetch_add(0, -1) == 0
    assert region.compare_swap(0, 5, 6) == 2**64 - 1
    assert region.compare_swap(0, 2**64 - 1, 7) == 2**64 - 1
    assert region.read(0, 8) == (7).to_bytes(8, "little")


def test_a_batch_gives_each_result_and_runs_again(client, region):
    other, into = client.create(None, 64, on=["n3"]), bytearray(2)
    batch = yonder.Batch(ordered=True).write(region, 16, b"abc").read(region, 16, 3)
    batch.read_into(region, 17, into).fetch_add(other, 0, 2).compare_swap(other, 0, 4, 9)
    assert (len(batch), batch.run(), into) == (5, [None, b"abc", None, 0, 2], b"bc")
    assert batch.run()[3:] == [2, 4] and other.fetch_add(0, 0) == 9
    assert yonder.Batch().run() == []
    with pytest.raises(yonder.OutOfRangeError) as refusal:
        yonder.Batch().fetch_add(other, 0, 1).read(other, 60, 8).run()
    assert not refusal.value.may_have_happened and other.fetch_add(0, 0) == 9


def test_parts_of_a_pool_buffer_are_read_and_written(client, region):
    with client.buffer(MIB) as buffer:
        view, data, half = np.frombuffer(buffer, np.uint8), noise(MIB), MIB // 2
        assert len(buffer) == MIB and not view.any()
        memoryview(buffer)[:] = data
        region.write(0, view[half:])
        region.read_into(100, view[7:10_007])
        assert view[:10_008].tobytes() == data[:7] + data[half + 100 :][:10_000] + data[10_007:][:1]
        swap = yonder.Batch(ordered=True).write(region, half, view[half:])
        swap.read_into(region, half, view[:half]).run()
        assert bytes(buffer) == data[half:] * 2


@pytest.mark.parametrize(
    "make_view",
    [
        memoryview,
        lambda buffer: np.frombuffer(buffer, np.uint8)[::2],
        lambda buffer: np.ndarray(MIB, np.uint8, buffer),
        lambda buffer: np.ndarray(MIB, np.uint8, memoryview(buffer)),
        lambda buffer: (ctypes.c_uint8 * MIB).from_buffer(buffer),
    ],
)
def test_a_view_keeps_its_memory(fragile, make_view):
    observer = fragile.attach()
    with fragile.attach() as client:
        view = make_view(client.buffer(MIB))
        view[1000] = 42
    del client
    gc.collect()
    assert node(observer, "n1").usage["memory_used"] == MIB and view[1000] == 42
    del view
    until(lambda: node(observer, "n1").usage["memory_used"] == 0)


def test_a_buffer_is_published_in_place(client, peer, name):
    buffer = client.buffer(MIB)
    view = memoryview(buffer)
    view[:5] = b"hello"
    with pytest.raises(ValueError, match="another client"):
        peer.publish(name, buffer)
    region = client.publish(name, buffer)
    assert buffer.closed and peer.open(name).read(0, 5) == b"hello"
    peer.open(name).write(0, b"J")
    assert view[:5] == b"Jello"
    echo(peer, name)
    target, other = client.connect(name), client.create(None, MIB, on=["n2"])
    assert target.call(view) == view
    region.free()
    view[:5] = b"still"
    other.write(0, view)
    assert other.read(0, 5) == b"still" and target.call(view) == view


def test_an_exposed_buffer_is_borrowed_until_its_region_closes(tcp, name):
    memory = bytearray(MIB)
    with tcp.embed() as client, tcp.attach() as peer:
        with client.expose(name, memory):
            peer.open(name).write(5, b"hello")
            assert memory[5:10] == b"hello"
            with pytest.raises(BufferError):
                memory.clear()
        with pytest.raises(yonder.UnsupportedError, match="embedded"):
            peer.expose(None, memory)
        memory.clear()


def test_work_that_timed_out_does_not_keep_freed_memory_exposed(tcp, name):
    memory = bytearray(MIB)
    with tcp.embed() as client, tcp.attach() as peer:
        exposed, view = client.expose(name, memory), memoryview(client.buffer(MIB))
        with client.create(None, MIB, on=["n2"]) as region, paused(client, "n2"):
            batch = yonder.Batch().read_into(exposed, 0, view[: MIB // 2])
            with pytest.raises(yonder.TimedOutError):
                batch.read_into(region.with_timeout(0.02), 0, view[MIB // 2 :]).run()
            del batch
            exposed.close()
            memory.clear()
            with pytest.raises(yonder.NotFoundError):
                peer.open(name)


def test_regions_move_fill_and_copy(client, region):
    region.write(0, noise(MIB))
    region.move_range_to(0, 4096, "n1")
    assert [(place.offset, place.len, place.node) for place in region.placement()] == [
        (0, 4096, "n1"),
        (4096, MIB - 4096, "n2"),
    ]
    region.move_to("n3")
    region.done_with(0, MIB)
    assert region.info().nodes == ["n3"] and region.read(0, MIB) == noise(MIB)
    other = client.create(None, 8)
    region.fill(10, 3, ord("x"))
    region.copy_to(10, 3, other, 1)
    assert other.read(0, 5) == b"\0xxx\0"


def test_another_tenant_gets_what_it_is_granted(tmp_path):
    config = tmp_path / "config.toml"
    config.write_text(f'[tenants.guest]\nsocket_dir = "{tmp_path}/guest"\n')
    with yonder.Cluster(2, config=config) as cluster:
        owner, guest = cluster.attach(), yonder.attach(tmp_path / "guest")
        region = owner.create("table", 64, on=["n2"])
        region.write(0, b"hi")
        region.grant("guest", "read")
        assert region.info().grants == {"guest": "read"}
        theirs = guest.open(f"{owner.tenant}/table")
        assert theirs.read(0, 2) == b"hi"
        with pytest.raises(PermissionError):
            theirs.write(0, b"no")
        region.revoke("guest")
        with pytest.raises(yonder.PermissionDeniedError):
            theirs.read(0, 2)

        services = [owner.serve("open", allow=["guest"]), owner.serve("shut")]
        assert [service.name for service in guest.services()] == [services[0].name]

        limits = yonder.Limits(memory=MIB, priority="high", weight=3)
        owner.set_limits("guest", limits)
        assert owner.limits("guest") == limits
        with pytest.raises(yonder.OverQuotaError):
            guest.buffer(2 * MIB)
        (status,) = (it for it in owner.tenants() if (it.tenant, it.node) == ("guest", "n1"))
        assert status.limits == limits and status.traffic.bytes_read >= 2

        owner.drain("n2")
        assert region.info().nodes == ["n1"] and node(owner, "n2").draining


def test_closing_a_client_ends_all_that_it_made(cluster, client, peer, name):
    death = peer.watch(client.id)
    made = [
        client.create(name, 8, tied_to_client=True),
        client.with_timeout(1).open(name).with_timeout(2),
        client.buffer(8),
        client.serve(name),
        client.connect(name),
        client.lock(name).acquire(),
        client.barrier(name, 2),
        client.watch(peer.id),
        client.records.lease(5),
        client.records.watch(),
    ]
    assert all(repr(handle).startswith("<yonder.") for handle in made)
    client.close()
    assert all(handle.closed and repr(handle).startswith("<closed") for handle in made)
    death.wait()
    until(lambda: name not in [region.name for region in peer.regions()])
    assert peer.lock(name).acquire().dead_holder is None
