"""Takes calls, and answers each in good time. Work that takes longer goes on here until it is done."""

from __future__ import annotations

import asyncio
import dataclasses
import time
from collections.abc import Callable, Coroutine, Mapping
from pathlib import Path
from typing import Any, TypeVar

from sol_kernel.api.episode import Episode
from sol_kernel.api.sol import Sol, attach
from sol_kernel.base import runtime
from sol_kernel.base.advice import Voice
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain import events as ev
from sol_kernel.lifecycle import adopt, registry
from sol_kernel.serving import replies
from sol_kernel.serving.call import Call
from sol_kernel.serving.handlers import carry_out
from sol_kernel.serving.replies import Reply
from sol_kernel.serving.status import Status
from sol_kernel.serving.unanswered import Begun, Unanswered

_ONLY_WATCHING = ("wait", "episodes")  # these can be dropped when nobody listens any more
# However little patience there is, a call gets the time to start, and to give a result that is ready.
_LEAST_TO_BEGIN_SECONDS = 10
_LEAST_TO_ANSWER_SECONDS = 0.5

T = TypeVar("T")
Handler = Callable[[Call], Coroutine[Any, Any, Reply]]


class Desk:
    def __init__(self, folder: Path, voice: Voice, *, handler: Handler = carry_out) -> None:
        self._folder = folder
        self._voice = voice
        self._handler = handler
        self._tasks: set[asyncio.Task[Any]] = set()  # that this process must see to their end
        self._unanswered = Unanswered()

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
        began_at = time.monotonic()
        beginning = self._keep(runtime.spawn(self._begin(name, values)))
        await asyncio.wait([beginning], timeout=None if patience is None else max(patience, _LEAST_TO_BEGIN_SECONDS))
        if not beginning.done():
            beginning.cancel()
            return replies.of_a_call_not_begun(name)
        try:
            begun = beginning.result()
        except Refusal as refusal:
            return replies.of_refusal(refusal, self._voice)
        call = begun.call
        on_call(call)
        in_background = bool(values.get("bg"))
        opened = runtime.spawn(call.has_subject.wait())
        endings: list[asyncio.Task[Any]] = [begun.task, opened] if in_background else [begun.task]
        left = None if patience is None else max(_LEAST_TO_ANSWER_SECONDS, patience - (time.monotonic() - began_at))
        await asyncio.wait(endings, timeout=left, return_when=asyncio.FIRST_COMPLETED)
        opened.cancel()
        if begun.task.done():
            self._unanswered.remove(begun)
            return begun.task.result()
        if call.name in _ONLY_WATCHING:
            begun.task.cancel()
        if call.subject:
            self._unanswered.remove(begun)
            return replies.of_running_work(call.subject, self._voice, Status.CLEAR if in_background else Status.RUNNING)
        if call.name in _ONLY_WATCHING:
            return replies.of_a_call_not_begun(name)
        return replies.of_an_unfinished_call(call.name, self._voice, ticket=begun.ticket, episode=begun.episode)

    async def _begin(self, name: str, values: Mapping[str, Any]) -> Begun:
        """The call, or the earlier one that it repeats or waits for."""
        sol = await runtime.offload(attach, self._folder)
        adopt.adopt_crashed(sol.services)  # `attach` does so too, but too late for this process to know it is not idle
        call = Call(name=name, sol=sol, values=values, voice=self._voice)
        if name == "wait" and (earlier := self._unanswered.awaited_by(call)):
            return self._rejoin(earlier, sol, values)
        if repeated := self._unanswered.repeated_by(call):
            return repeated
        begun = Begun(call=call, task=runtime.spawn(self._carry_out(call)))
        if name not in _ONLY_WATCHING:
            self._keep(begun.task)
            self._unanswered.add(begun)
        return begun

    def _rejoin(self, earlier: Begun, sol: Sol, values: Mapping[str, Any]) -> Begun:
        """A result that has been lying here may be out of date, so the episode is read afresh."""
        if not earlier.task.done():
            return earlier
        self._unanswered.remove(earlier)
        reply = earlier.task.result()
        episode = reply.facts.get("episode") or reply.facts.get("batch")
        call = Call(name="wait", sol=sol, values={**values, "id": episode}, voice=self._voice)
        return Begun(call=call, task=runtime.spawn(self._carry_out(call) if episode else _as_it_ended(earlier)))

    def _keep(self, task: asyncio.Task[T]) -> asyncio.Task[T]:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _carry_out(self, call: Call) -> Reply:
        call.task = asyncio.current_task()
        try:
            return await self._handler(call)
        except Refusal as refusal:
            return replies.of_refusal(refusal, self._voice)
        except OSError as error:
            return replies.of_refusal(runtime.storage_refusal(error), self._voice)
        except Exception as error:
            _record_a_crash(call, error)
            raise

    @runtime.on_loop
    async def stop(self, call: Call) -> None:
        """End a call that has paid for nothing, and cancel the episode that it opened."""
        if call.task:
            await runtime.stop(call.task)
        if call.subject:
            await call.subject.cancel()

    def _unfinished(self) -> list[asyncio.Task[Any]]:
        rounds = [running.task for services in registry.living_services() for running in services.running.values()]
        return [*self._tasks, *rounds]

    @runtime.on_loop
    async def is_idle(self) -> bool:
        return not self._unfinished()

    @runtime.on_loop
    async def until_idle(self) -> None:
        """Wait for all the work of this process, with any that it took over from one that died."""
        while unfinished := self._unfinished():
            done, _ = await asyncio.wait(unfinished)
            for task in done:
                if not task.cancelled() and task.exception():
                    runtime.log.error("Work failed after its command had ended.", exc_info=task.exception())


async def _as_it_ended(earlier: Begun) -> Reply:
    reply = await earlier.task
    return dataclasses.replace(reply, text=f"The earlier {earlier.call.name} ended so:\n{reply.text}")


def _record_a_crash(call: Call, error: Exception) -> None:
    """Nobody may be listening. A round records its own failure, but what happens between rounds does not."""
    if isinstance(call.subject, Episode) and (call["escalate"] or call["race"]):
        stopped = ev.Stopped(reason=f"sol-kernel itself failed, with {type(error).__name__}")
        call.sol.services.ledger.append(call.subject.id, stopped)
