"""The shared log."""

import asyncio
import threading

import numpy as np
import pytest

import yonder
from support import noise, output


def test_transactions_are_read_in_order_on_another_node(client, peer, name):
    log = client.create_log(name, 1 << 20, on="n2")
    assert (log.name, log.size, log.max_entry_len) == (name, 1 << 20, 1 << 18)
    first = log.append("grüße")
    second = log.commit([np.arange(2, dtype=np.uint8), b""])
    others = log.commit_many([[noise(1 << 18)], (bytearray(b"a"), "b")])

    reader = peer.open_log(name).read()
    entries = list(reader)
    assert [it.data for it in entries] == [
        "grüße".encode(),
        b"\0\1",
        b"",
        noise(1 << 18),
        b"a",
        b"b",
    ]
    assert [it.transaction for it in entries if it.ends_transaction] == [first, second, *others]
    assert reader.position == log.tail() and reader.wait(0) is None

    assert log.trim(entries[2].position) == second == log.head()
    assert next(log.read(others[1])).data == b"a"
    with pytest.raises(yonder.OutOfRangeError, match="trimmed"):
        log.read(first)
    client.free_log(name)
    with pytest.raises(yonder.StaleError, match="removed"):
        log.append(b"late")


def test_the_command_reads_what_python_commits(stocked, name):
    with stocked.attach() as client:
        client.create_log(name, 4096, durable=True).commit(["one", "two"])
        assert name in client.logs()
    assert output(stocked, "yonder", "log", "read", name) == "one\ntwo\n"


def test_a_full_log_says_what_it_has_committed(plain, name):
    log = plain.create_log(name, 4096)
    with pytest.raises(yonder.TimedOutError, match="full") as caught:
        log.commit_many([[bytes(1024)]] * 4, timeout=0.01)
    assert caught.value.positions == [entry.position for entry in log.read()] != []


def test_a_reader_that_is_overwritten_is_told(plain, name):
    log = plain.create_log(name, 4096, overwrite=True)
    reader = log.read(0)
    log.commit_many([[bytes(1024)]] * 9)
    with pytest.raises(yonder.OutOfRangeError, match="trimmed"):
        next(reader)


def test_bad_input_commits_nothing(plain, name):
    log = plain.create_log(name, 4096)
    with pytest.raises(yonder.TooLargeError, match="1024"):
        log.commit([b"fine", bytes(1025)])
    with pytest.raises(yonder.InvalidInputError, match="needs an entry"):
        log.commit([])
    for wrong in "text", b"bytes", [7]:
        with pytest.raises(TypeError):
            log.commit(wrong)
    with pytest.raises(TypeError, match="not one entry"):
        log.commit_many(["one", "two"])
    assert list(log.read()) == []


def test_a_follower_goes_on_until_it_is_closed(plain, name):
    log, seen, came = plain.create_log(name, 4096), [], threading.Semaphore(0)
    reader = log.read(log.tail(), follow=True)

    def follow():
        for entry in reader:
            seen.append(entry.data)
            came.release()
        seen.append("ended")

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    for entry in b"a", b"b":
        log.append(entry)
        assert came.acquire(timeout=60)
    reader.close()
    follower.join(60)
    assert seen == [b"a", b"b", "ended"]


def test_a_cancelled_task_loses_no_entry(plain, name):
    log = plain.create_log(name, 4096)

    async def read():
        reader = log.read()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(reader.wait_async(), 0.05)
        log.commit(["a", "b"])
        return [entry.data async for entry in reader]

    assert asyncio.run(read()) == [b"a", b"b"]
