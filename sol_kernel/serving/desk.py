"""Takes calls, and answers each in good time. Work that takes longer goes on here until it is done."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sol_kernel.api.sol import attach
from sol_kernel.base import disk, runtime
from sol_kernel.base.advice import Voice
from sol_kernel.base.refusal import Refusal
from sol_kernel.lifecycle import registry
from sol_kernel.serving import replies
from sol_kernel.serving.call import Call
from sol_kernel.serving.handlers import HANDLERS
from sol_kernel.serving.replies import Reply
from sol_kernel.serving.status import Status

_ONLY_WATCHING = ("wait",)  # these can be dropped when nobody listens any more


class Desk:
    def __init__(self, folder: Path, voice: Voice) -> None:
        self._folder = folder
        self._voice = voice
        self._tasks: dict[asyncio.Task[Reply], Call] = {}  # those that still run
        self._unanswered: dict[str, tuple[Call, asyncio.Task[Reply]]] = {}  # whose result only the same call can give

    @runtime.on_loop
    async def serve(
        self,
        name: str,
        values: Mapping[str, Any],
        *,
        patience: float | None = None,
        on_call: Callable[[Call], None] = lambda _: None,
    ) -> Reply:
        """The command's reply, which may be a refusal. After `patience` seconds, a reply that the work goes on.

        With `bg` among the values, it replies as soon as the work is open. `on_call` gets the call, to show progress.
        """
        key = disk.digest((name, dict(values)))
        try:
            call, task = self._unanswered.pop(key) if key in self._unanswered else await self._begin(name, values)
        except Refusal as refusal:
            return replies.of_refusal(refusal, self._voice)
        on_call(call)
        opened = runtime.spawn(call.has_subject.wait())
        endings: list[asyncio.Task[Any]] = [task, opened] if call["bg"] else [task]
        await asyncio.wait(endings, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
        opened.cancel()
        if task.done():
            return task.result()
        if not call.subject:
            self._unanswered[key] = (call, task)
            return replies.of_an_unfinished_call(name)
        if name in _ONLY_WATCHING:
            task.cancel()
        return replies.of_running_work(call.subject, self._voice, Status.CLEAR if call["bg"] else Status.RUNNING)

    async def _begin(self, name: str, values: Mapping[str, Any]) -> tuple[Call, asyncio.Task[Reply]]:
        sol = await runtime.offload(attach, self._folder)
        call = Call(name=name, sol=sol, values=values, voice=self._voice)
        task = runtime.spawn(self._carry_out(call))
        self._tasks[task] = call
        task.add_done_callback(self._tasks.pop)
        return call, task

    async def _carry_out(self, call: Call) -> Reply:
        try:
            return await HANDLERS[call.name](call)
        except Refusal as refusal:
            return replies.of_refusal(refusal, self._voice)
        except OSError as error:
            return replies.of_refusal(runtime.storage_refusal(error), self._voice)

    def _unfinished(self) -> list[asyncio.Task[Any]]:
        rounds = [running.task for services in registry.living_services() for running in services.running.values()]
        calls = [task for task, call in self._tasks.items() if call.name not in _ONLY_WATCHING]
        return [*calls, *rounds]

    @runtime.on_loop
    async def is_idle(self) -> bool:
        return not self._unfinished()

    @runtime.on_loop
    async def until_idle(self) -> None:
        """Wait for all the work of this process, with any that it took over from one that died."""
        while unfinished := self._unfinished():
            await asyncio.wait(unfinished)
