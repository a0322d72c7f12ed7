"""Calls, messages, groups and callbacks."""

import queue
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import yonder
from support import MIB, PATIENCE, echo, noise


def test_calls_of_any_size_are_answered(client, peer, link, name):
    service = echo(peer, name)
    target = client.connect(name)
    assert (target.name, target.link, target.is_encrypted) == (name, link, False)
    assert target.call() == b""
    assert target.call(b"ab", np.arange(2, dtype=np.uint8)) == b"ab\0\1"
    assert target.call_items(b"", noise(MIB), b"c") == [b"", noise(MIB), b"c"]
    assert client.connect_to(service.address).call(b"direct") == b"direct"

    buffer = client.buffer(MIB)
    for size in 5, MIB:
        assert target.call_into(buffer, noise(size)) == size
        assert memoryview(buffer)[:size] == noise(size)
    assert target.call(memoryview(buffer)[9:]) == noise(MIB)[9:]
    with pytest.raises(yonder.TooLargeError):
        target.call_into(buffer, bytes(MIB + 1))


def test_a_call_is_refused_dropped_or_late(client, peer, name):
    service, target = peer.serve(name, max_len=10), client.connect(name)
    with ThreadPoolExecutor() as threads:
        call = threads.submit(target.call, b"a")
        request = service.receive()
        assert (request.sender, request.tenant, request.is_call) == (client.id, client.tenant, True)
        request.refuse("not today")
        with pytest.raises(yonder.RefusedError, match="not today") as failure:
            call.result()
        assert not failure.value.may_have_happened

        call = threads.submit(target.call, b"b")
        service.receive().close()
        with pytest.raises(yonder.RefusedError) as failure:
            call.result()
        assert failure.value.may_have_happened

    with pytest.raises(TimeoutError) as failure:
        target.call(b"c", timeout=0.05)
    assert failure.value.may_have_happened and service.receive().data == b"c"
    with pytest.raises(yonder.TimedOutError):
        service.receive(timeout=0)
    service.interrupt()
    with pytest.raises(InterruptedError):
        service.receive()


def test_messages_keep_their_order_and_land_in_windows(client, peer, name):
    service, target = peer.serve(name), client.connect(name)
    assert service.try_receive() is None
    for number in range(100):
        target.send(b"%d" % number)
    assert [int(service.receive().data) for _ in range(100)] == list(range(100))
    target.flush()

    sent, window = np.arange(MIB, dtype=np.int32), np.zeros(MIB, np.int32)
    with ThreadPoolExecutor() as threads:
        sends = threads.submit(lambda: [target.send(b"head", sent) for _ in range(3)])
        assert service.receive_into(bytearray(4), window).lens == [4, 4 * MIB]
        assert np.array_equal(sent, window)

        offer, window = service.receive_offer(), np.zeros(MIB, np.int32)
        assert (offer.sender, offer.peek(0), offer.peek(1)) == (client.id, b"head", None)
        offer.pull_into(bytearray(offer.lens[0]), window)
        assert offer.closed and np.array_equal(sent, window)

        service.receive_offer().close()
        with pytest.raises(yonder.RefusedError):
            sends.result()


def test_each_member_of_a_group_has_its_own_outcome(client, peer, name):
    good, mute = echo(peer, name, group=True), peer.serve(name, group=True)
    group = client.with_timeout(PATIENCE).connect(name)
    (listed,) = (service for service in client.services() if service.name == name)
    assert listed.group and [member.client for member in listed.members] == [peer.id] * 2
    with ThreadPoolExecutor() as threads:
        threads.submit(lambda: [mute.receive().refuse("no") for _ in range(2)])
        outcomes = group.call_all(b"hi")
        assert outcomes[good.address] == b"hi"
        assert isinstance(outcomes[mute.address], yonder.RefusedError)
        members = sorted(group.members(), key=lambda member: member.address == mute.address)
        reply, refusal = yonder.multicast(members, b"h", b"o")
        assert reply == b"ho" and isinstance(refusal, yonder.RefusedError)


def test_a_callback_survives_its_handler(plain, caplog):
    heard = queue.Queue()

    def handler(request):
        heard.put(1 // len(request.data))

    with plain.callback(handler) as callback:
        target = plain.connect_to(callback.address)
        with pytest.raises(yonder.RefusedError):
            target.call(b"")
        target.send(b"x")
        assert heard.get(timeout=PATIENCE) == 1
    assert "ZeroDivisionError" in caplog.text
