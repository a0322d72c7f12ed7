"""Ctrl-C, other signals, and the interpreter's exit."""

import asyncio
import contextlib
import math
import os
import signal
import socket
import sys
import threading
from functools import partial

import pytest

import yonder
from support import MIB, call_signalled, handling, interrupt, node, output, paused, script, until


def test_ctrl_c_ends_waits_for_other_programs(client, peer, name):
    client = client.with_timeout(math.inf)
    service = client.serve(name)
    interrupt(service.receive)
    interrupt(service.receive_into, bytearray(8))
    interrupt(service.receive_offer)

    mute = peer.serve(None)
    target = client.connect_to(mute.address)
    interrupt(target.call, b"once")
    assert mute.receive().data == b"once" and mute.try_receive() is None
    interrupt(target.send, bytes(MIB))
    interrupt(target.flush)

    holder, lock = peer.lock(name), client.lock(name)
    with holder:
        interrupt(lock.acquire)
        until(lambda: holder.waiting() == 0)
    assert holder.try_acquire()

    barrier = client.barrier(name, 2)
    interrupt(barrier.wait)
    until(lambda: barrier.waiting() == 0)
    interrupt(client.watch(peer.id).wait)
    interrupt(client.records.watch(f"{name}/").wait)


@pytest.mark.parametrize("kind", ["attach", "embed"])
def test_ctrl_c_ends_waits_for_a_frozen_node(fragile, kind):
    client = getattr(fragile, kind)(timeout=math.inf)
    region = client.create(None, 8, on=["n2"])
    with paused(client, "n2"):
        interrupt(region.fetch_add, 0, 1)
        interrupt(region.read, 0, 8)
        interrupt(client.settle)
        interrupt(client.regions)
        interrupt(region.move_to, "n1")
    client.settle()
    assert region.fetch_add(0, 0) == 1


def test_ctrl_c_ends_a_coroutine_that_waits_for_its_node(tcp):
    def in_the_poll(_, frame):
        if frame.f_code.co_name == "drive":
            raise KeyboardInterrupt

    with tcp.attach(via="n2", timeout=2) as client, contextlib.closing(asyncio.Runner()) as runner:
        death = client.watch(client.id)
        with paused(client, "n2"), handling(signal.SIGALRM, in_the_poll):
            signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
            try:
                with pytest.raises(KeyboardInterrupt) as raised:
                    runner.run(death.wait_async())
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
    assert raised.traceback[-2].name == "drive" and not raised.value.__context__


def test_ctrl_c_ends_joining_and_attaching(shm, tmp_path):
    interrupt(partial(yonder.attach, tmp_path, wait=math.inf))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        interrupt(partial(yonder.embed, shm.dir, join=[f"127.0.0.1:{silent.getsockname()[1]}"]))


def test_a_handler_may_use_the_client_and_repeats_nothing(client, peer, region, name):
    service, target = peer.serve(name), client.connect(name)

    def answer():
        until(lambda: region.fetch_add(0, 0) == 1)
        service.receive().reply(b"done")

    with handling(signal.SIGUSR1, lambda *_: region.fetch_add(0, 1)):
        assert call_signalled(signal.SIGUSR1, target.call, b"once", then=answer) == b"done"
    assert service.try_receive() is None

    with handling(signal.SIGUSR1, lambda *_: service.close()), pytest.raises(yonder.StaleError):
        call_signalled(signal.SIGUSR1, service.receive)


def test_what_is_made_while_its_client_closes_is_closed(tcp):
    client = tcp.attach()
    holder = node(client, "n2").pid

    def close(*_):
        client.close()
        os.kill(holder, signal.SIGCONT)

    with paused(client, "n2"), handling(signal.SIGUSR1, close):
        region = call_signalled(signal.SIGUSR1, partial(client.create, None, 8, on=["n2"]))
    assert region.closed


def test_only_a_long_mapped_copy_gives_up_the_gil(plain):
    region, memory = plain.create(None, 16 * MIB), bytearray(16 * MIB)
    turns, stop = [], threading.Event()

    def count():
        while not stop.wait(0.0001):
            turns.append(None)

    thread, interval = threading.Thread(target=count), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        before = len(turns)
        for _ in range(20_000):
            region.write(0, region.read(8, 8))
            region.fetch_add(16, 1)
        assert len(turns) == before
        while len(turns) == before:
            region.read_into(0, memory)
    finally:
        stop.set()
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.parametrize("kind", ["attach", "embed"])
def test_the_interpreter_exits_with_threads_in_calls(tcp, kind):
    code = f"""
        import asyncio, threading
        client, name = yonder.{kind}(), str(os.getpid())
        region, view = client.create(None, 1 << 20, on=["n2"]), memoryview(client.buffer(1 << 20))
        service, lock = client.serve(name), client.lock(name)
        target = client.connect(name)
        loop = asyncio.new_event_loop()
        jobs = [
            lambda: region.read_into(0, view),
            lambda: service.receive().reply(b"pong"),
            lambda: target.call(b"ping"),
            lambda: lock.acquire().release(),
            lambda: client.buffer(8),
            lambda: loop.run_until_complete(region.write_async(0, view)),
        ]
        going = threading.Barrier(len(jobs) + 1)

        def repeat(job):
            job()
            going.wait()
            while True:
                job()

        for job in jobs:
            threading.Thread(target=repeat, args=(job,), daemon=True).start()
        threading.Thread(target=client.serve(None).receive, daemon=True).start()
        going.wait()
        print("leaving")
    """
    for _ in range(2):
        assert output(tcp, *script(code)) == "leaving\n"


@pytest.mark.parametrize("job", ["region.read(8, 1)", "client.status()"])
def test_the_interpreter_exits_with_threads_making_errors_and_reports(shm, job):
    code = f"""
        import threading, time
        client = yonder.attach()
        region, inside = client.create(None, 8), threading.Event()

        def stay(*_, **__):
            inside.set()
            while True:
                time.sleep(0.001)

        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.05)

        yonder._errors.make = yonder._info.Status = stay
        sys.modules["lingering"] = Slow()
        threading.Thread(target=lambda: {job}, daemon=True).start()
        inside.wait()
        print("leaving")
    """
    assert output(shm, *script(code)) == "leaving\n"
