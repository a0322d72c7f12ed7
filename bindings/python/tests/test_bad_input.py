"""Mistakes raise the usual errors, which name the cause."""

import ctypes
import math
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import yonder
from support import ROOT, until

MISTAKES = [
    ("region.write(0, 'text')", TypeError, "bytes-like"),
    ("region.write(0, None)", TypeError, "bytes-like"),
    ("region.write_async(0, [1])", TypeError, "bytes-like"),
    ("region.read(0.5, 1)", TypeError, "float"),
    ("region.read('0', 1)", TypeError, "str"),
    ("region.read_into(0, b'fixed')", TypeError, "read-only"),
    ("region.read_into(0, np.frombuffer(b'fixed', 'u1'))", TypeError, "read-only"),
    ("region.read_into(0, 5)", TypeError, "bytes-like"),
    ("region.read_into(0, np.array([None]))", TypeError, "Python objects"),
    ("region.read_into(0, np.zeros(1, 'M8[s],O'))", TypeError, "Python objects"),
    ("region.read_into(0, (ctypes.py_object * 1)())", TypeError, "Python objects"),
    ("region.read_into(0, np.zeros((4, 4), 'u1')[:, 1])", ValueError, "contiguous"),
    ("region.write(0, memoryview(b'abcd')[::-1])", BufferError, "contiguous"),
    ("region.read(-1, 1)", ValueError, "negative"),
    ("region.read(0, -1)", ValueError, "negative"),
    ("region.write(2**64, b'')", ValueError, r"2\*\*64"),
    ("region.read(60, 5)", IndexError, "64 bytes"),
    ("region.read(2**64 - 1, 2)", IndexError, "64 bytes"),
    ("region.read(0, 2**62)", IndexError, "64 bytes"),
    ("region.read_async(0, 2**62)", IndexError, "64 bytes"),
    ("region.fetch_add(4, 1)", ValueError, "aligned"),
    ("region.fetch_add(0, 2**64)", OverflowError, ""),
    ("region.fill(0, 1, 256)", OverflowError, ""),
    ("region.grant('guest', 'all')", ValueError, "read, write, master"),
    ("region.copy_to(0, 1, client, 0)", TypeError, "Region"),
    ("region.with_timeout(-1)", ValueError, "-1 seconds"),
    ("service.receive(math.nan)", ValueError, "NaN"),
    ("service.receive_into(b'fixed')", TypeError, "read-only"),
    ("target.call('text')", TypeError, "bytes-like"),
    ("target.call(*[b''] * 257)", ValueError, "257 items"),
    ("target.call_into(bytearray(8))", TypeError, "Buffer"),
    ("client.create('a/b', 8)", ValueError, "/"),
    ("client.create('\\ud800', 8)", UnicodeError, "surrogate"),
    ("client.create(None, 8, on='n2')", TypeError, "str"),
    ("client.create(None, 8, on=['absent'])", yonder.Error, "absent"),
    ("client.create(None, 2**62)", yonder.Error, "bytes"),
    ("client.buffer(2**63)", yonder.Error, "bytes"),
    ("client.serve(None, group=True)", ValueError, "name"),
    ("client.connect('absent')", LookupError, "absent"),
    ("client.connect_to('nonsense')", ValueError, "nonsense"),
    ("client.barrier('b', 0)", ValueError, "one party"),
    ("client.callback(5)", TypeError, "callable"),
    ("client.set_limits('guest', {})", TypeError, "Limits"),
    ("client.set_limits('guest', yonder.Limits(memory=-1))", ValueError, "negative"),
    ("client.records.put('a', bytes(1 << 20))", ValueError, "limit"),
    ("client.records.put('a', b'', if_absent=True, if_version=1)", ValueError, "both"),
    ("client.records.lease(math.inf)", ValueError, "an hour"),
    ("yonder.attach('/absent')", ConnectionError, "yonder up"),
    ("yonder.attach('/absent', wait=-1)", ValueError, "-1 seconds"),
    ("yonder.embed(transport='pigeon')", ValueError, "pigeon"),
    ("yonder.Cluster(0)", ValueError, "nodes"),
    ("yonder.Region()", TypeError, ""),
    ("yonder.Handle()", TypeError, ""),
    ("object.__new__(yonder.Region)", TypeError, ""),
    ("type('Mine', (yonder.Handle,), {})()", TypeError, ""),
    ("pickle.dumps(region)", TypeError, "pickle"),
]


@pytest.fixture(scope="module")
def scope(shm):
    with shm.attach() as client:
        service = client.serve(None)
        target, region = client.connect_to(service.address), client.create(None, 64)
        modules = dict(ctypes=ctypes, math=math, np=np, pickle=pickle, yonder=yonder)
        yield dict(client=client, region=region, service=service, target=target, **modules)


@pytest.mark.parametrize(("mistake", "kind", "cause"), MISTAKES, ids=[row[0] for row in MISTAKES])
def test_a_mistake_is_named_and_changes_nothing(scope, mistake, kind, cause):
    with pytest.raises(kind, match=cause or None) as raised:
        eval(mistake, scope)
    assert not getattr(raised.value, "may_have_happened", False)
    assert scope["region"].read(0, 64) == bytes(64) and scope["service"].try_receive() is None


def test_use_after_close(plain, name):
    service = plain.serve(name)
    plain.connect(name).send(b"hi")
    batched = plain.create(None, 8)
    batch = yonder.Batch().read(batched, 0, 1)
    uses = [
        (batched, lambda _: batch.run()),
        (service.receive(), lambda request: request.data),
        (plain.connect(name), lambda target: target.call_async()),
        (service, lambda service: service.receive()),
        (plain.create(None, 8), lambda region: region.read(0, 1)),
        (plain.create(None, 8), lambda region: yonder.Batch().read(region, 0, 1)),
        (plain.buffer(8), memoryview),
        (plain.buffer(8), lambda buffer: plain.publish(None, buffer)),
        (plain.lock(name), lambda lock: lock.acquire()),
        (plain.barrier(name, 1), lambda barrier: barrier.wait()),
        (plain, lambda client: client.records.get("a")),
        (plain, lambda client: client.reconnect()),
    ]
    for handle, use in uses:
        handle.close()
        handle.close()
        with pytest.raises(ValueError, match="is closed"):
            use(handle)


def test_closing_under_other_threads(client, region):
    counts = [0] * 4

    def work(place):
        with pytest.raises(yonder.ClosedError):
            while True:
                region.read_into(0, memoryview(client.buffer(100_000)))
                counts[place] += 1

    with ThreadPoolExecutor(4) as threads:
        workers = threads.map(work, range(4))
        until(lambda: all(counts))
        client.close()
        list(workers)


def test_every_kind_of_error_has_a_class_that_pickles():
    source = (ROOT / "crates/yonder-fabric/src/error.rs").read_text()
    kinds = re.findall(r"^    (\w+),$", source.split("enum ErrorKind")[1].split("}")[0], re.M)
    assert len(kinds) > 20
    for kind in kinds:
        error = pickle.loads(pickle.dumps(yonder._errors.make(kind, "why", True)))
        assert kind in type(error).__name__ and type(error).__name__ in yonder.__all__
        assert (str(error), error.may_have_happened) == ("why", True)
