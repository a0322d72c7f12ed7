"""The key-value store, against real servers."""

import asyncio
import math
import mmap
import sys
from types import MappingProxyType

import numpy as np
import pytest

import yonder
from support import MIB, ROOT, interrupt, noise, output, paused, script, serving


@pytest.fixture(scope="module")
def stores(stocked, tmp_path_factory):
    """The cluster, with a durable store of the default name and one of each other design."""
    with (
        serving(stocked, tmp_path_factory.mktemp("sep"), "default"),
        serving(stocked, tmp_path_factory.mktemp("central"), "central", "--design=central"),
        serving(stocked, tmp_path_factory.mktemp("direct"), "direct", "--design=direct"),
    ):
        yield stocked


@pytest.fixture(scope="module")
def store(stores):
    with stores.attach() as client:
        yield client.store()


@pytest.mark.parametrize(
    ("kind", "which"), [("embed", "default"), ("attach", "central"), ("attach", "direct")]
)
def test_a_key_is_created_replaced_and_deleted(stores, kind, which, name):
    with getattr(stores, kind)() as client, client.store(which, timeout=60, cursors=8) as store:
        assert store.name == which and repr(store) == f'<yonder.Store "{which}">'
        assert store.get(name) is None
        store.create(name, b"one")
        with pytest.raises(yonder.AlreadyExistsError):
            store.create(name, b"two")
        assert store.get(name) == b"one"
        store.put(name, noise(MIB))
        assert store.get(name) == noise(MIB)
        assert store.delete(name) is True and store.delete(name) is False


def test_text_and_buffers_are_bytes_alike(store):
    array = np.arange(6.0).reshape(2, 3)
    store.put("grüße", "Bodø")
    store.put(array, array)
    assert store.get(bytearray("grüße".encode())) == "Bodø".encode()
    assert store.get(array.tobytes()) == array.tobytes()


def test_a_store_is_indexed_like_a_dict(store, name):
    store[name] = b""
    assert name in store and store[name] == b""
    del store[name]
    assert name not in store
    for use in store.__getitem__, store.__delitem__:
        with pytest.raises(KeyError, match=name):
            use(name)


def test_many_keys_go_together(store, name):
    items = {f"{name}/{number}": noise(number) for number in range(300)}
    store.put_many(MappingProxyType(items))
    assert store.get_many([*items, name]) == [*items.values(), None]
    store.put_many((name, value) for value in ["early", "late"])
    assert store[name] == b"late" and store.get_many([]) == []
    assert store.delete_many(iter([*items, "absent"])) == 300


def test_coroutines_run_together_and_only_when_awaited(store, name):
    keys = [f"{name}/{number}" for number in range(100)]

    async def main():
        await asyncio.gather(*(store.put_async(key, key) for key in keys))
        assert await asyncio.gather(*map(store.get_async, keys)) == [key.encode() for key in keys]
        store.put_async(name, "never").close()
        await store.create_async(name, "once")
        with pytest.raises(yonder.AlreadyExistsError):
            await store.create_async(name, "twice")
        assert [await store.delete_async(name) for _ in range(2)] == [True, False]
        assert await store.get_async(name) is None

    asyncio.run(main())


MISTAKES = [
    ("store.get(5)", TypeError, "bytes-like"),
    ("store.put('k', None)", TypeError, "bytes-like"),
    ("store.put('k', np.zeros((4, 4))[:, 1])", BufferError, "contiguous"),
    ("store.put('k', '\\ud800')", UnicodeError, "surrogate"),
    ("store.put('', 'v')", ValueError, "empty"),
    ("asyncio.run(store.get_async(''))", ValueError, "empty"),
    ("store.get('k' * 1025)", yonder.TooLargeError, "1024"),
    ("store.put_async('k', mmap.mmap(-1, (64 << 20) + 1))", yonder.TooLargeError, "67108864"),
    ("store.put_many([('k', 'v'), ('', 'v')])", ValueError, "empty"),
    ("store.put_many(['kv'])", TypeError, "tuple"),
    ("store.delete_many('key')", TypeError, "one str"),
    ("list(store)", TypeError, "not iterable"),
    ("client.store('absent')", yonder.NotFoundError, "absent"),
    ("client.store('a/b')", ValueError, "name"),
    ("client.store(timeout=-1)", ValueError, "-1 seconds"),
    ("client.store(cursors=2**40)", ValueError, "cursors"),
]


@pytest.mark.parametrize(("mistake", "kind", "cause"), MISTAKES, ids=[row[0] for row in MISTAKES])
def test_a_mistake_is_named_and_changes_nothing(stores, store, mistake, kind, cause):
    with stores.attach() as client, pytest.raises(kind, match=cause) as raised:
        eval(mistake, dict(asyncio=asyncio, client=client, mmap=mmap, np=np, store=store))
    assert not getattr(raised.value, "may_have_happened", False) and "k" not in store


def test_a_store_closes_with_its_client_and_lets_a_task_finish(stores, store, name):
    with stores.attach() as client:
        own = client.store()
        put = own.put_async(name, "late")
    asyncio.run(put)
    assert own.closed and store[name] == b"late"
    for use in own.get, own.get_async, own.__contains__:
        with pytest.raises(yonder.ClosedError, match="store"):
            use(name)


def test_ctrl_c_ends_calls_and_a_close_that_wait_for_a_frozen_node(fragile, tmp_path):
    with serving(fragile, tmp_path, "default", "--no-persist"), fragile.attach() as client:
        store = client.store(timeout=math.inf)
        store["k"] = "v"
        with paused(client, "n2"):
            with pytest.raises(TimeoutError):
                asyncio.run(asyncio.wait_for(store.put_async("k", "w"), 0.05))
            interrupt(store.get, "k")
            interrupt(store.put, "other", "v")
            interrupt(store.close)
        assert store.closed


def test_a_child_opens_its_own_store(stores, name):
    code = f"""
        import asyncio
        store = yonder.attach().store()
        asyncio.run(store.put_async({name!r}, "parent"))
        if not (child := os.fork()):
            try:
                store.get({name!r})
            except yonder.ForkedError:
                store.close()
                yonder.attach().store()[{name!r}] += b" and child"
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        print(asyncio.run(store.get_async({name!r})).decode())
    """
    assert output(stores, *script(code)) == "parent and child\n"


def test_the_example_runs_to_its_end(stores):
    example = ROOT / "bindings/python/examples/store.py"
    assert output(stores, sys.executable, example) == "Oslo, and 2 deleted\n"
