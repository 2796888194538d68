"""Starts a task, or finds the episode that it already has."""

from __future__ import annotations

import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from sol_kernel.api import arguments
from sol_kernel.api.episode import Episode, replay_notice
from sol_kernel.base import runtime
from sol_kernel.domain.record import Record
from sol_kernel.domain.replay import Replay
from sol_kernel.lifecycle import adopt, move, replays
from sol_kernel.lifecycle.delegation import delegate
from sol_kernel.lifecycle.request import Request
from sol_kernel.lifecycle.services import Services
from sol_kernel.lifecycle.solve import Solver, outcome_of


@dataclass(frozen=True, kw_only=True)
class Manner:
    """How a task is to be worked on."""

    replay: bool = False
    race: int | None = None  # None for one episode. With any number, it corrects and escalates
    pick: bool = False
    on_open: Callable[[Episode], None] = lambda _: None

    @property
    def key(self) -> tuple[object, ...]:
        """What tells one way of working on a task from another. Raises a Refusal if this one is unfit."""
        return () if self.race is None else arguments.racing(self.race, pick=self.pick)


def manner_of(
    *, escalate: bool, race: int | None, pick: bool, replay: bool, on_open: Callable[[Episode], None]
) -> Manner:
    if race is None and (escalate or pick):
        race = 1
    return Manner(replay=replay, race=race, pick=pick, on_open=on_open)


@dataclass(frozen=True, kw_only=True)
class Task:
    identity: Sequence[object]  # the same for a call that is to be replayed
    request: Callable[[], Awaitable[Request]]  # not called for a replay
    is_answered_by: Callable[[Record], bool] = lambda _: True
    inputs_digest: Callable[[], str] = str

    @classmethod
    def of(cls, request: Request, *identity: object) -> Task:
        async def ready() -> Request:
            return request

        return cls(identity=(request.spec.given, *identity), request=ready)


async def start(services: Services, task: Task, manner: Manner) -> Episode:
    """The new episode, or the recorded task's live one. With a `race`, the last, once there is a reason to stop."""

    def handle(episode: str, notice: Replay | None = None) -> Episode:
        return Episode(services.checkout, services.places, episode, notice)

    ledger = services.ledger
    identity = (*task.identity, *manner.key)
    adopt.adopt_crashed(services)
    async with _looking_up(services, identity, replay=manner.replay) as (key, recorded):
        if recorded and not task.is_answered_by(ledger.current_of_task(recorded)):
            recorded = None
        if not recorded:
            request = dataclasses.replace(await task.request(), key=key)
            if manner.race is None:
                return handle(await delegate(services, request))
            solver = Solver(services, request, lambda episode: manner.on_open(handle(episode)))
            await solver.begin()
    if not recorded:
        return handle(await solver.finish(manner.race or 1, pick=manner.pick))

    notice = await replay_notice(services, [recorded])
    if live := ledger.record(recorded).spec.live:
        notice = dataclasses.replace(notice, inputs_changed=live.digest != await runtime.offload(task.inputs_digest))
    if manner.race is None:
        return handle(ledger.current_of_task(recorded).id, notice)
    manner.on_open(handle(ledger.current_of_task(recorded).id, notice))
    return handle((await outcome_of(services, recorded)).id, notice)


@asynccontextmanager
async def _looking_up(
    services: Services, identity: Sequence[object], *, replay: bool
) -> AsyncIterator[tuple[str, str | None]]:
    """Yield a task's key and, for a `replay`, its recorded episode."""
    keys = replays.keys_for(move.paths_of(services.places, services.checkout), *identity)
    if not replay:
        yield keys[0], None
        return
    # Of two kernels that run the same cell at once, the second waits, and finds the episode of the first.
    async with services.places.lock(f"task-{keys[0]}").held():
        yield keys[0], services.ledger.episode_with(*keys)
