"""One long-lived loop thread, so that work goes on between cells, during them and after an interrupt."""

from __future__ import annotations

import asyncio
import concurrent.futures
import errno
import functools
import logging
import os
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal

T = TypeVar("T")
U = TypeVar("U")
P = ParamSpec("P")

log = logging.getLogger("sol_kernel")

# The loop of whoever awaited the API. Newer RLM hosts answer only there.
caller_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("caller_loop", default=None)

THREAD_NAME = "sol-kernel"
_WAIT_SLICE_SECONDS = 0.2  # the longest that an interrupt goes unnoticed

_starting = threading.Lock()
_background: set[asyncio.Task[Any]] = set()  # a loop holds its tasks only weakly


@functools.cache
def _start() -> asyncio.AbstractEventLoop:
    started = asyncio.new_event_loop()
    # Sandboxes die with the thread that spawned them, so this one never ends.
    threading.Thread(target=started.run_forever, name=THREAD_NAME, daemon=True).start()
    return started


def _start_afresh() -> None:
    """Make a forked child start its own loop, since it has the parent's loop but not its thread."""
    global _starting
    _starting = threading.Lock()
    _start.cache_clear()


os.register_at_fork(after_in_child=_start_afresh)


def loop() -> asyncio.AbstractEventLoop:
    """Return sol-kernel's own loop, which starts at first use."""
    with _starting:
        return _start()


def submit(work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    return asyncio.run_coroutine_threadsafe(work, loop())


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task that nobody need await."""
    task = asyncio.create_task(work)
    _background.add(task)
    task.add_done_callback(_background.discard)
    task.add_done_callback(_heard)
    return task


def _heard(future: asyncio.Future[Any]) -> None:
    # Keeps asyncio from printing the error into whichever cell runs next. Waiters still get it.
    if not future.cancelled():
        future.exception()


def note_caller() -> None:
    """Remember the running loop, if there is one, as `caller_loop`."""
    with suppress(RuntimeError):  # synchronous code has no loop
        caller_loop.set(asyncio.get_running_loop())


def storage_refusal(error: OSError) -> Refusal:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    remedy = "Free some space (`sol-kernel gc` helps)" if full else "Fix that"
    return Refusal(RefusalCode.STORAGE, f"A file operation failed: {error}.", f"{remedy} and repeat the call.")


def on_loop(method: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Run a public coroutine on sol-kernel's loop. Interrupting the caller does not cancel it."""

    async def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await method(*args, **kwargs)
        except TimeoutError:
            raise
        except OSError as error:
            raise storage_refusal(error) from error

    @functools.wraps(method)
    async def bridge(*args: P.args, **kwargs: P.kwargs) -> T:
        if asyncio.get_running_loop() is loop():
            return await guarded(*args, **kwargs)
        note_caller()
        future = asyncio.wrap_future(submit(guarded(*args, **kwargs)))
        future.add_done_callback(_heard)
        while not future.done():  # in slices: a kernel delivers an interrupt only when its loop wakes
            await asyncio.wait([future], timeout=_WAIT_SLICE_SECONDS)
        return future.result()

    return bridge


def wait_for(future: concurrent.futures.Future[T]) -> T:
    """Wait from synchronous code, in slices short enough for an interrupt."""
    while not concurrent.futures.wait([future], timeout=_WAIT_SLICE_SECONDS).done:
        pass
    return future.result()


def block(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on sol-kernel's loop from synchronous code, and return its result."""
    return wait_for(submit(work))


async def offload(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run blocking code in a thread. A thread cannot be stopped, so cancellation waits for it."""
    task = asyncio.ensure_future(asyncio.to_thread(function, *args, **kwargs))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        _heard(task)
        raise


@asynccontextmanager
async def entered(manager: AbstractContextManager[T]) -> AsyncIterator[T]:
    """Enter and leave a blocking context manager in threads."""
    stack = ExitStack()
    try:
        yield await offload(stack.enter_context, manager)
    except BaseException as error:
        await offload(stack.__exit__, type(error), error, error.__traceback__)
        raise
    await offload(stack.close)


async def stop(task: asyncio.Future[Any]) -> None:
    """Cancel a task and wait until it has cleaned up."""
    task.cancel()
    await asyncio.wait([task])
    with suppress(asyncio.CancelledError):
        task.exception()


async def each(works: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run them at once, and return their results in order. If one raises, the rest have stopped before this does."""
    tasks = [spawn(work) for work in works]
    try:
        return [await asyncio.shield(task) for task in tasks]
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def together(first: Coroutine[Any, Any, T], second: Coroutine[Any, Any, U]) -> tuple[T, U]:
    """`each`, for two results of different types."""
    results: list[Any] = await each([first, second])
    return results[0], results[1]
