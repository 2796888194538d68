"""Keeps a round running in the background, and sees that it ends on the record however it goes."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import Ending, Outcome
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.domain import events as ev
from sol_kernel.domain.findings import Judgement
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record
from sol_kernel.judge.judging import prefetch, prefetch_more
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.lifecycle.assess import failed_judgement, is_the_cluster_down, runners_of_round
from sol_kernel.lifecycle.housekeeping import keep_within_bounds
from sol_kernel.lifecycle.running import RunningEpisode
from sol_kernel.lifecycle.services import Services
from sol_kernel.lifecycle.set_up import TriedChecks, reason_to_stop
from sol_kernel.sandbox.process import Sandbox
from sol_kernel.sandbox.starting import starting_ahead
from sol_kernel.workspace.store import StoreDamaged

_ABANDONING = (Ending.TIMEOUT, Ending.SPAWN_FAILED, Ending.PIN_BROKEN)
_WITH_NOTHING_TO_DECIDE = {Origin.DRAFT: "drafted", Origin.QUESTION: "asked"}  # why such an episode closes
_CANCEL_POLL_SECONDS = 0.5

RunRound = Callable[[RunningEpisode], Awaitable[Judgement]]


@dataclass(frozen=True, kw_only=True)
class Stoppers:
    """Tasks that end a round early if they finish, each with the ending that it returns."""

    cancelled: asyncio.Task[Ending]
    set_up_failed: asyncio.Task[Ending]
    set_up_tried: asyncio.Event  # set once there is no reason to keep the worker waiting for the base

    @property
    def of_the_worker(self) -> list[asyncio.Task[Ending]]:
        return [self.cancelled, self.set_up_failed]

    async def until_worth_starting(self) -> None:
        """Wait until the set-up is known to work, or the round is to end."""
        tried = runtime.spawn(self.set_up_tried.wait())
        try:
            await asyncio.wait([tried, *self.of_the_worker], return_when=asyncio.FIRST_COMPLETED)
        finally:
            await runtime.stop(tried)


def start(services: Services, episode: str, lock: disk.Lock, run_round: RunRound, *, adopted: bool) -> None:
    """Run the round as a task, and release the episode's lock when it ends."""
    running = RunningEpisode(adopted=adopted)

    async def run() -> None:
        try:
            record = await _run_and_record(services, episode, running, run_round)
            if record.closed:
                await runtime.offload(disk.remove, services.places.memory(episode))
            keep_within_bounds(services.places, services.ledger, services.workbench, record.environment)
        finally:
            del services.running[episode]
            lock.release()

    services.running[episode] = running
    running.task = runtime.spawn(run())


async def _run_and_record(services: Services, episode: str, running: RunningEpisode, run_round: RunRound) -> Record:
    ledger = services.ledger
    try:
        try:
            judgement = await run_round(running)
        except StoreDamaged:
            await runtime.offload(services.scanner.repair)
            running.adopted = True  # so that no worker is paid again
            judgement = await run_round(running)
        return _record(ledger, episode, judgement)
    except Exception as error:
        if not is_the_cluster_down(error):  # the packet says all that there is to say of that
            runtime.log.exception("%s could not be judged.", episode)
        record = ledger.record(episode)
        if not record.worked:  # its work is still in the view, and the next wait tries again to capture it
            raise
        return _record(ledger, episode, await failed_judgement(services.store, record, error))


def _record(ledger: Ledger, episode: str, judgement: Judgement) -> Record:
    """Write the judgement, and close an episode that was cancelled or cannot go on."""
    record = ledger.record(episode)
    events: list[ev.Event] = [ev.Judged(judgement=judgement)]
    if record.cancelling:
        events.append(ev.Closed(outcome=record.cancelling.outcome, reason=record.cancelling.reason))
    elif record.ending and record.ending in _ABANDONING:
        events.append(ev.Closed(outcome=Outcome.ABANDON, reason=record.ending))
    elif not record.origin.makes_a_change:
        events.append(ev.Closed(outcome=Outcome.ABANDON, reason=_WITH_NOTHING_TO_DECIDE[record.origin]))
    return ledger.append(episode, *events)


@asynccontextmanager
async def beside_the_round(
    services: Services, record: Record, sandbox: Sandbox, running: RunningEpisode
) -> AsyncIterator[Stoppers]:
    """Watch for a cancellation, and check the base while the worker works, so that its result is ready."""
    awaits_work = not record.worked and record.origin.makes_a_change
    runners = runners_of_round(services.workshop, record, sandbox) if awaits_work else []
    tried = TriedChecks(services.places.cache_of(services.checkout))
    set_up_tried = asyncio.Event()
    if running.adopted or not record.checks or all(map(tried.get, runners)):
        set_up_tried.set()
    async with starting_ahead(sandbox.backend):
        stoppers = Stoppers(
            cancelled=runtime.spawn(_until_cancelled(services.ledger, record.id, running.nudge)),
            set_up_failed=runtime.spawn(_prefetch_base(record, runners, tried, set_up_tried)),
            set_up_tried=set_up_tried,
        )
        try:
            yield stoppers
        finally:
            await runtime.stop(stoppers.set_up_failed)
            await runtime.stop(stoppers.cancelled)


async def _until_cancelled(ledger: Ledger, episode: str, nudge: asyncio.Event) -> Ending:
    while not ledger.record(episode).cancelling:  # another kernel may ask, through the ledger
        with suppress(TimeoutError):
            await asyncio.wait_for(nudge.wait(), _CANCEL_POLL_SECONDS)
        nudge.clear()
    return Ending.CANCELLED


async def _prefetch_base(
    record: Record, runners: Sequence[CheckRunner], tried: TriedChecks, set_up_tried: asyncio.Event
) -> Ending:
    """Run the checks on the base now, so that judging finds their results on record and does not run them again.

    Returns if the set-up cannot work, so that the worker can be stopped. Otherwise it waits until it is cancelled.
    """
    if runners:
        # An error here is met again when the work is judged, and need not cost the worker its round.
        with suppress(Exception):
            bases = await prefetch(runners, record.spec)
            ending = await runtime.offload(reason_to_stop, record, runners, bases, tried)
            # What a test lacks may be something that one in another shard provides.
            if ending and any(await runtime.each(run.gives_up_shards(bases[run.name]) for run in runners)):
                bases = await prefetch(runners, record.spec)
                ending = await runtime.offload(reason_to_stop, record, runners, bases, tried)
            if ending:
                return ending
            set_up_tried.set()
            await prefetch_more(runners, record.spec, bases)
    set_up_tried.set()
    return await asyncio.Future()
