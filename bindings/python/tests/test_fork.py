"""Children of a process that has clients."""

import asyncio
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import yonder
from support import MIB, PATIENCE, echo, noise, output, running, script, until


def test_what_is_inherited_fails_and_harms_no_parent(cluster, setup, name):
    code = f"""
        client = yonder.{setup[1]}()
        region = client.create(None, 8, on=["n2"])
        service, buffer = client.serve({name!r}), client.buffer(8)
        target, lock = client.connect({name!r}), client.lock({name!r})
        made, view = [lock.acquire(), client.records.lease(60)], memoryview(buffer)
        batch = yonder.Batch().fetch_add(region, 0, 1)
        target.send(b"before")
        uses = [
            "client.status()", "region.read(0, 8)", "batch.run()", "memoryview(buffer)",
            "service.receive()", "target.call()", "lock.release()", "client.records.get('a')",
        ]
        for ending in "pass", "client.close()", "del client, made, view, batch, service":
            if not (child := os.fork()):
                for use in uses:
                    try:
                        eval(use)
                    except yonder.ForkedError as error:
                        assert "fork" in str(error)
                    else:
                        sys.exit(use)
                exec(ending)
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
        assert batch.run() == [0] and made[1].is_live
        target.send(b"after")
        assert [service.receive().data for _ in range(2)] == [b"before", b"after"]
        assert yonder.attach().lock({name!r}).try_acquire() is None
        print("unharmed")
    """
    assert output(cluster, *script(code)) == "unharmed\n"


def test_a_living_child_does_not_hide_its_parents_death(cluster, setup, peer, name):
    code = f"""
        client = yonder.{setup[1]}()
        client.create({name!r}, 8, on=["n2"], tied_to_client=True).read(0, 8)
        guard, service = client.lock({name!r}).acquire(), client.serve({name!r})
        print(client.id)
        request = service.receive()
        if os.fork():
            os.kill(os.getpid(), 9)
        print(input())
    """
    with running(cluster, *script(code)) as parent:
        death = peer.watch(parent.stdout.readline().strip())
        lock = peer.lock(name)
        with pytest.raises(yonder.UnreachableError):
            peer.connect(name).call(timeout=PATIENCE)
        death.wait(PATIENCE)
        assert lock.acquire(PATIENCE).dead_holder == death.client
        until(lambda: name not in [region.name for region in peer.regions()])
        assert parent.communicate("the child lived\n")[0] == "the child lived\n"


def use_everything(folder, kind, name):
    """Needs each thread that the library starts on demand, and a presence page."""
    with getattr(yonder, kind)(folder) as client:
        region = client.open(name)
        target = client.connect(name)
        assert asyncio.run(target.call_async(noise(MIB // 8))) == noise(MIB // 8)
        with pytest.raises(TimeoutError):
            asyncio.run(client.serve(None).receive_async(0.001))
        with client.lock(name):
            region.write(0, bytes([region.read(0, 1)[0] + 1]))
        maps = Path("/proc/self/maps").read_text().splitlines()
        return {line.split()[4] for line in maps if "yonder-presence" in line and "rw-s" in line}


@pytest.mark.parametrize(
    ("method", "kind"), [("fork", "attach"), ("fork", "embed"), ("spawn", "attach")]
)
def test_multiprocessing_children_make_their_own_clients(shm, plain, name, method, kind):
    region = plain.create(name, 8, tied_to_client=True)
    echo(plain, name)
    ours = use_everything(shm.dir, kind, name)
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        jobs = [pool.submit(use_everything, shm.dir, kind, name) for _ in range(4)]
        assert all(len(job.result() - ours) == 1 for job in jobs)
        failure = pool.submit(yonder.attach, shm.dir, via="absent").exception()
    assert isinstance(failure, yonder.UnreachableError) and "absent" in str(failure)
    assert region.read(0, 1) == b"\5"


def is_alive(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_a_cluster_ends_with_its_process_and_not_with_a_child(shm, tmp_path):
    code = f"""
        cluster = yonder.Cluster(1, dir={str(tmp_path)!r})
        if not (child := os.fork()):
            cluster.close()
            sys.exit()
        os.waitpid(child, 0)
        if os.fork():
            print(cluster.attach().status().nodes[0].pid)
        sys.stdin.read()
    """
    with running(shm, *script(code)) as parent:
        daemon = int(parent.stdout.readline())
        assert is_alive(daemon)
        os.kill(parent.pid, signal.SIGKILL)
        until(lambda: not is_alive(daemon))
