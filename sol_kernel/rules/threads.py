"""Runs the user's code apart from every loop that matters, so that it can neither hang one nor keep Python alive.

A function gets a daemon thread. Coroutines share a loop of their own: the notebook's is blocked while a magic waits,
and a rule that blocked it would hang the kernel.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import ctypes
import inspect
import os
import sys
import threading
import traceback
import types
from collections.abc import Awaitable, Callable, Generator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any

from sol_kernel.rules.tracebacks import stack_text, traceback_of

_POLL_SECONDS = 0.02
_SECONDS_TO_STOP = 0.5

Setting = Callable[[], AbstractContextManager[object]]


@dataclass(frozen=True, kw_only=True)
class Ended:
    value: object = None
    error: BaseException | None = None
    timed_out: bool = False
    traceback: str = ""  # of the error, or of where it stood when its time ran out


async def run(function: Callable[[], object], setting: Setting, *, seconds: float) -> Ended:
    """Call the function within `setting`, and await what it returns, if it can. Raises none of its errors."""
    deadline = asyncio.get_running_loop().time() + seconds
    ended = await _in_a_thread(function, setting, seconds)
    if not inspect.isawaitable(ended.value):
        return ended
    return await _on_the_rules_loop(ended.value, setting, deadline - asyncio.get_running_loop().time())


async def _in_a_thread(function: Callable[[], object], setting: Setting, seconds: float) -> Ended:
    result: concurrent.futures.Future[Ended] = concurrent.futures.Future()

    def call() -> None:
        try:
            with setting():
                ended = Ended(value=function())
        except BaseException as error:
            ended = Ended(error=error, traceback=traceback_of(error))
        result.set_result(ended)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(call,), name="sol-kernel rule", daemon=True)
    thread.start()
    if await _ends_within(result, seconds):
        return result.result()
    ended = Ended(timed_out=True, traceback=_stack_of(thread))
    _interrupt(thread)
    return ended


async def _ends_within(result: concurrent.futures.Future[Ended], seconds: float) -> bool:
    await asyncio.wait([asyncio.wrap_future(result)], timeout=seconds)
    return result.done()


def _stack_of(thread: threading.Thread) -> str:
    frame = sys._current_frames().get(thread.ident or 0)
    return stack_text(traceback.extract_stack(frame)) if frame else ""


def _interrupt(thread: threading.Thread) -> None:
    """End an endless loop, which would slow the kernel for good. A thread that waits ends only when it wakes."""
    if thread.is_alive() and thread.ident:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit))


class _RulesLoop:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self._serve, name="sol-kernel rules", daemon=True)
        self.thread.start()

    def _serve(self) -> None:
        while True:
            with suppress(BaseException):  # a task that a rule started may call sys.exit
                self.loop.run_forever()


_current: list[_RulesLoop] = []  # none, until an async rule runs and after one has blocked it
os.register_at_fork(after_in_child=_current.clear)


async def _on_the_rules_loop(work: Awaitable[object], setting: Setting, seconds: float) -> Ended:
    if not _current:
        _current.append(_RulesLoop())
    home = _current[0]
    result: concurrent.futures.Future[Ended] = concurrent.futures.Future()

    async def call() -> None:
        ticking = asyncio.create_task(_tick())
        try:
            with setting():
                ended = Ended(value=await _across_loops(work))
        except BaseException as error:
            ended = Ended(error=error, traceback=traceback_of(error))
        ticking.cancel()
        result.set_result(ended)

    calling = asyncio.run_coroutine_threadsafe(call(), home.loop)
    try:
        if await _ends_within(result, seconds):
            return result.result()
    finally:
        if not result.done():
            calling.cancel()
    if await _ends_within(result, _SECONDS_TO_STOP):
        return Ended(timed_out=True, traceback=result.result().traceback)
    ended = Ended(timed_out=True, traceback=_stack_of(home.thread))
    if home in _current:
        _current.clear()
        _interrupt(home.thread)
    return ended


async def _tick() -> None:
    """An Event or a Queue that a cell sets does not wake another thread's loop."""
    while True:
        await asyncio.sleep(_POLL_SECONDS)


@types.coroutine
def _across_loops(work: Awaitable[object]) -> Generator[Any, None, object]:
    """Await the work, and let it await tasks and futures of other loops, which asyncio would refuse."""

    async def awaited() -> object:
        return await work

    steps = awaited()
    error: BaseException | None = None
    while True:
        try:
            waiting_for = steps.throw(error) if error else steps.send(None)
        except StopIteration as stop:
            return stop.value
        error = None
        try:
            if asyncio.isfuture(waiting_for) and waiting_for.get_loop() is not asyncio.get_running_loop():
                waiting_for._asyncio_future_blocking = False  # as a task does with a future that it takes
                while not waiting_for.done():
                    yield from asyncio.sleep(_POLL_SECONDS).__await__()
            else:
                yield waiting_for
        except BaseException as thrown:
            error = thrown
