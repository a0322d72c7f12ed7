"""Locks, barriers, deaths, fences and records."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import yonder
from support import PATIENCE, running, script, until


def test_a_lock_is_held_until_it_is_released(client, peer, name):
    ours, theirs = client.lock(name), peer.lock(name)
    ours.acquire()  # Its guard is not kept.
    assert theirs.try_acquire() is None
    with pytest.raises(TimeoutError):
        theirs.acquire(timeout=0.02)
    with pytest.raises(RuntimeError, match="does not hold"):
        theirs.release()
    ours.release()
    with theirs as first, pytest.raises(yonder.TimedOutError):
        ours.acquire(0)
    with ours.acquire() as second:
        assert second.fencing_number > first.fencing_number
    with pytest.raises(yonder.ClosedError):
        second.release()
    ours.acquire()
    ours.close()
    assert theirs.try_acquire()


def test_a_dead_holder_is_named(cluster, client, name):
    code = f"""
        client = yonder.attach()
        guard = client.lock({name!r}).acquire()
        print(client.id)
        input()
    """
    with running(cluster, *script(code)) as holder:
        death = client.watch(holder.stdout.readline().strip())
        with pytest.raises(TimeoutError):
            death.wait(0.01)
        lock = client.lock(name)
        assert not death.has_happened
    death.wait()
    assert lock.acquire().dead_holder == death.client


def test_a_fenced_client_can_do_nothing(client, peer, region):
    peer.fence(client.id)
    with pytest.raises(yonder.FencedError):
        client.create(None, 8)
    with pytest.raises(yonder.Error):
        region.write(0, b"late")


def test_a_fenced_client_reconnects(client, peer, name):
    peer.create(name, 8, tied_to_client=True).write(0, b"hello")
    fenced = client.id
    peer.fence(fenced)
    with client.reconnect() as fresh:
        client.close()
        assert fresh.id != fenced and fresh.open(name).read(0, 5) == b"hello"


def test_attaching_and_reconnecting_wait_for_a_daemon(tmp_path):
    with ThreadPoolExecutor() as threads:
        first = threads.submit(yonder.attach, tmp_path, wait=PATIENCE, timeout=PATIENCE)
        with yonder.Cluster(1, dir=tmp_path):
            client = first.result()
        with pytest.raises(yonder.UnreachableError):
            client.status()
        second = threads.submit(client.reconnect)
        with yonder.Cluster(1, dir=tmp_path), second.result() as fresh:
            assert fresh.status().via == "n1"


def test_a_barrier_counts_rounds_and_breaks(client, peer, name):
    ours, theirs = client.barrier(name, 2), peer.barrier(name, 2)
    with ThreadPoolExecutor() as threads:
        rounds = threads.submit(lambda: [theirs.wait() for _ in range(3)])
        assert [ours.wait() for _ in range(3)] == rounds.result() == [0, 1, 2]
    with pytest.raises(TimeoutError):
        ours.wait(0.01)
    theirs.close()
    with pytest.raises(threading.BrokenBarrierError):
        ours.wait()


def test_closing_ends_the_waits_of_other_threads(shm, plain, name):
    client = shm.attach(timeout=math.inf)
    lock, barrier = client.lock(name), client.barrier(name, 2)
    death, watch = client.watch(plain.id), client.records.watch(f"{name}/")
    with plain.lock(name), ThreadPoolExecutor(5) as threads:
        waits = [threads.submit(wait) for wait in (death.wait, lock.acquire, barrier.wait)]
        waits.append(threads.submit(client.records.watch(f"{name}/").wait))
        changes = threads.submit(list, watch)
        until(lambda: lock.waiting() == barrier.waiting() == 1)
        client.close()
        assert all(isinstance(wait.exception(), yonder.ClosedError) for wait in waits)
        assert changes.result() == []


@pytest.mark.parametrize("closed", ["lock", "client"])
def test_closing_does_not_hand_a_lock_to_its_own_waiter(shm, plain, name, closed):
    with shm.attach(timeout=PATIENCE) as client, ThreadPoolExecutor() as threads:
        lock = client.lock(name)
        lock.acquire()
        waiter = threads.submit(lock.acquire)
        until(lambda: lock.waiting() == 1)
        {"lock": lock, "client": client}[closed].close()
        assert isinstance(waiter.exception(), yonder.ClosedError)
        assert plain.lock(name).acquire().dead_holder is None


def test_records_are_compared_set_and_watched(client, peer, name):
    records, key = client.records, f"{name}/a"
    assert records.get(key) is None
    first = records.put(key, b"one", if_absent=True)
    watch = peer.records.watch(f"{name}/")
    changes = iter(watch)
    assert next(changes).record == yonder.Record(name=key, value=b"one", version=first)
    assert watch.wait(0) is None
    with pytest.raises(yonder.ConflictError):
        records.put(key, b"two", if_absent=True)
    second = records.put(key, bytearray(b"two"), if_version=first)
    assert next(changes).record.version == second > first
    with pytest.raises(yonder.ConflictError):
        records.delete(key, if_version=first)
    assert [record.value for record in peer.records.list(f"{name}/")] == [b"two"]

    with records.lease(60) as lease:
        assert lease.is_live and 0 < lease.remaining <= 60
        records.put(key, b"mine", lease=lease)
        assert next(changes).record.value == b"mine"
    assert next(changes) == yonder.Change(name=key, record=None)
    assert not records.delete(key)
    watch.close()
    assert list(changes) == []
