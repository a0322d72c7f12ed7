"""The coroutines, and cancelling them."""

import asyncio
import functools
import gc
import math
import os
import threading

import numpy as np
import pytest

import yonder
from support import MIB, PATIENCE, noise, paused, until_async


def in_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(test(**fixtures))

    return run


async def started(coroutine):
    """A task that has come to its wait."""
    task = asyncio.create_task(coroutine)
    for _ in range(3):
        await asyncio.sleep(0)
    assert not task.done()
    return task


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


@in_loop
async def test_operations_on_regions(client, region):
    into, pooled = np.zeros(MIB, np.uint8), client.buffer(MIB)
    await region.write_async(0, noise(MIB))
    results = await asyncio.gather(
        region.read_async(5, 10), region.read_into_async(0, into), region.read_into_async(0, pooled)
    )
    assert results == [noise(MIB)[5:15], None, None]
    assert into.tobytes() == bytes(pooled) == noise(MIB)
    batch = yonder.Batch(ordered=True).write(region, 0, bytes(8)).fetch_add(region, 0, 1)
    assert await batch.run_async() == [None, 0]
    tickets = await asyncio.gather(*(region.fetch_add_async(0, 1) for _ in range(200)))
    assert sorted(tickets) == list(range(1, 201))
    assert await region.compare_swap_async(0, 201, 0) == 201
    with pytest.raises(IndexError):
        await region.read_async(MIB, 1)


@in_loop
async def test_many_calls_take_no_threads(client, peer, name):
    service, target = peer.serve(name), client.connect(name)
    threads = len(os.listdir("/proc/self/task"))
    calls = asyncio.gather(*(target.call_async(b"%d" % number) for number in range(200)))
    requests = [await service.receive_async() for _ in range(200)]
    assert len(os.listdir("/proc/self/task")) < threads + 5
    for request in reversed(requests):
        request.reply(request.data)
    assert await calls == [b"%d" % number for number in range(200)]

    async def serve():
        async for request in service:
            if request.is_call:
                await request.reply_async(*request.items)

    server, buffer = asyncio.create_task(serve()), client.buffer(MIB)
    assert await target.call_items_async(b"a", noise(MIB)) == [b"a", noise(MIB)]
    assert await target.call_into_async(buffer, noise(MIB)) == MIB and bytes(buffer) == noise(MIB)
    await target.send_async(buffer)
    await target.flush_async()
    service.close()
    await server


@in_loop
async def test_a_cancelled_receive_loses_no_request(client, peer, name):
    service, target = peer.serve(name), client.connect(name)
    with pytest.raises(yonder.TimedOutError):
        await service.receive_async(0.01)
    for number in range(20):
        receive = await started(service.receive_async())
        target.send(b"%d" % number)
        await cancel(receive)
        assert (await service.receive_async()).data == b"%d" % number

    await cancel(await started(target.call_async(b"once")))
    request = await service.receive_async()
    request.reply(b"unheard")
    assert request.data == b"once" and service.try_receive() is None


@pytest.mark.parametrize("kind", ["attach", "embed"])
@in_loop
async def test_a_cancelled_read_leaves_its_buffer_alone(fragile, kind):
    client = getattr(fragile, kind)()
    region, into = client.create(None, MIB, on=["n2"]), bytearray(MIB)
    region.write(0, noise(MIB))
    with paused(client, "n2"):
        read = await started(region.read_into_async(0, into))
        with pytest.raises(BufferError):
            into.clear()
        await cancel(read)
        with pytest.raises(yonder.TimedOutError):
            await region.with_timeout(0.02).read_async(0, 8)
    client.settle()
    assert region.read(0, MIB) == noise(MIB) and into == bytes(MIB)
    into.clear()


@in_loop
async def test_cancelled_waits_leave_no_trace(plain, name):
    client = plain.with_timeout(math.inf)
    lock, other = client.lock(name), client.lock(name)
    async with lock:
        waiter = await started(other.acquire_async())
        await until_async(lambda: lock.waiting() == 1)
        await cancel(waiter)
        await until_async(lambda: lock.waiting() == 0)
        waiter = await started(other.acquire_async())
    await waiter
    await other.release_async()

    # The lock is granted before the task can hear of it.
    waiter = asyncio.create_task(other.acquire_async())
    await asyncio.sleep(0)
    for thread in threading.enumerate():
        if thread.name == "yonder-wait":
            thread.join()
    assert lock.try_acquire() is None
    await cancel(waiter)
    assert lock.try_acquire()

    ours, theirs = client.barrier(name, 2), client.barrier(name, 2)
    party = await started(ours.wait_async())
    await until_async(lambda: theirs.waiting() == 1)
    await cancel(party)
    await until_async(lambda: theirs.waiting() == 0)
    assert await asyncio.gather(ours.wait_async(), theirs.wait_async()) == [0, 0]

    watch = client.records.watch(f"{name}/")
    waiter = await started(watch.wait_async())
    client.records.put(f"{name}/a", b"new")
    await cancel(waiter)
    assert (await anext(aiter(watch))).record.value == b"new"


@in_loop
async def test_several_tasks_hear_of_a_death(shm, plain):
    other = await yonder.to_thread(shm.attach, via="n2")
    death = plain.watch(other.id)
    waiters = [await started(death.wait_async()) for _ in range(3)]
    await cancel(waiters.pop())
    other.close()
    assert await asyncio.gather(*waiters) == [None, None]


@in_loop
async def test_closing_a_client_ends_the_waits_of_its_tasks(shm, plain):
    client = shm.attach()
    watcher = plain.watch(client.id)
    waiter = await started(client.watch(plain.id).wait_async())
    receiver = await started(client.serve(None).receive_async())
    client.close()
    with pytest.raises(yonder.StaleError, match="closed"):
        await asyncio.wait_for(receiver, PATIENCE)
    with pytest.raises(yonder.ClosedError):
        await asyncio.wait_for(waiter, PATIENCE)
    watcher.wait(PATIENCE)


@in_loop
async def test_operations_that_never_wait_let_other_tasks_run(plain):
    region, other = plain.create(None, 8), asyncio.create_task(asyncio.sleep(0))
    for _ in range(200):
        await region.read_async(0, 8)
    assert other.done()


def test_a_closed_loop_keeps_no_descriptor(plain):
    region = plain.create(None, 8)
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(20):
        asyncio.run(region.read_async(0, 8))
    gc.collect()
    assert len(os.listdir("/proc/self/fd")) < before + 10
