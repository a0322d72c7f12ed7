"""Waiting in asyncio, for the core's futures and for calls that only a thread can make."""

import asyncio
import contextlib
import functools
import itertools
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Generic, ParamSpec, Self, TypeVar

from yonder import _native
from yonder._errors import ClosedError, Error, StaleError

P = ParamSpec("P")
T = TypeVar("T")

# Operations that end at once never suspend their task, so one in this many gives the others a turn.
_TURN = 32


class _Waiters:
    """The tasks of one loop that wait for the core. One descriptor wakes them all."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop  # So that no other takes its id.
        self.bell = _native.Bell()
        self.tokens = itertools.count(1)
        self.futures: dict[int, asyncio.Future[None]] = {}
        loop.add_reader(self.bell.fileno(), self._wake)

    def _wake(self) -> None:
        for token in self.bell.take():
            if (future := self.futures.pop(token, None)) is not None:
                _finish(future)


# By the loop's id. The loop keeps its waiters, through their reader, until it is closed.
_waiters: weakref.WeakValueDictionary[int, _Waiters] = weakref.WeakValueDictionary()


def _finish(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


async def drive(operation: _native.Operation) -> Any:
    """Polls one of the core's futures to its end."""
    loop = asyncio.get_running_loop()
    waiters = _waiters.get(id(loop)) or _waiters.setdefault(id(loop), _Waiters(loop))
    token = next(waiters.tokens)
    try:
        if token % _TURN == 0:
            await asyncio.sleep(0)
        while (result := operation.poll(waiters.bell, token)) is None:
            waiters.futures[token] = woken = loop.create_future()
            await woken
        return result[0]
    finally:
        waiters.futures.pop(token, None)
        operation.close()


async def to_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs a blocking call of Yonder on a thread, as in `await to_thread(client.open, "name")`.

    Unlike with `asyncio.to_thread`, cancelling interrupts the call and waits for it to end.
    """
    return await _on_thread(functools.partial(function, *args, **kwargs), None)


async def undoable(
    wait: Callable[[float | None], T], timeout: float | None, undo: Callable[[T], object]
) -> T:
    """The same for a wait whose result goes to `undo` if the task has been cancelled."""
    return await _on_thread(functools.partial(wait, timeout), undo)


async def next_or_stop(
    take: Callable[[float | None], T | None], undo: Callable[[T | None], object]
) -> T:
    """The same as a step of `async for`, which None ends."""
    taken = await undoable(take, None, undo)
    if taken is None:
        raise StopAsyncIteration
    return taken


async def _on_thread(call: Callable[[], T], undo: Callable[[T], object] | None) -> T:
    # A bounded pool could fill up with waiters whose release is queued behind them.
    loop, stop = asyncio.get_running_loop(), _native.Stop()
    ended: asyncio.Future[None] = loop.create_future()
    results: list[T] = []
    failures: list[BaseException] = []

    def run() -> None:
        stop.heed()
        try:
            results.append(call())
        except BaseException as failure:
            failures.append(failure)
        with contextlib.suppress(RuntimeError):  # The loop has been closed.
            loop.call_soon_threadsafe(_finish, ended)

    threading.Thread(target=run, name="yonder-wait", daemon=True).start()
    try:
        await asyncio.shield(ended)
    except asyncio.CancelledError:
        stop.set()
        while not ended.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.shield(ended)
        if undo and results:
            with contextlib.suppress(Error):
                undo(results.pop())
        raise
    if failures:
        raise failures.pop()
    return results.pop()


def until_closed(handle: _native.Handle, take: Callable[[], T | None]) -> Iterator[T]:
    """What `take` gives other than None, until the handle is closed."""
    while True:
        try:
            # In a list, so that a request which the program has dropped is not kept here.
            taken = [take()]
        except (ClosedError, StaleError):
            if handle.closed:
                return
            raise
        if taken[0] is not None:
            yield taken.pop()  # type: ignore[misc]


class UntilClosed(Generic[T]):
    """The same for `async for`. A generator would end for good when a task is cancelled in it."""

    def __init__(self, handle: _native.Handle, take: Callable[[], Awaitable[T | None]]) -> None:
        self._handle = handle
        self._take = take

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        try:
            while (taken := await self._take()) is None:
                pass
        except (ClosedError, StaleError):
            if self._handle.closed:
                raise StopAsyncIteration from None
            raise
        return taken
