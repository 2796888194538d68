"""Works on a task until a packet has no blocker: corrects while that pays, then moves to the next model."""

from __future__ import annotations

import asyncio
import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sol_kernel.base import runtime
from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import SET_UP_BLOCKERS, Blocker, CloseReason, Ending, Grade, Outcome
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain import events as ev
from sol_kernel.domain.evidence import CORRECTIONS_BEFORE_RETHINK
from sol_kernel.domain.findings import Finding
from sol_kernel.domain.record import Record
from sol_kernel.lifecycle import decide
from sol_kernel.lifecycle.delegation import delegate
from sol_kernel.lifecycle.hold import undecided
from sol_kernel.lifecycle.request import Request
from sol_kernel.lifecycle.rivalry import can_be_outdone, cross_test, rivalry_of
from sol_kernel.lifecycle.route import NothingLeft
from sol_kernel.lifecycle.services import Services
from sol_kernel.lifecycle.wait import settled

CORRECTION = "The work is not accepted yet. Fix what was found."

_UNAVAILABLE = (Ending.PROVIDER_ERROR, Ending.RATE_LIMITED, Ending.SPAWN_FAILED)
_FINAL_ENDINGS = (Ending.CANCELLED, Ending.OVER_BUDGET, Ending.PIN_BROKEN, Ending.SERVER_FAILED)


class _Distance(NamedTuple):
    """How far work is from clean. Less is nearer."""

    stopped_before_the_check: bool
    lacks_more_than_a_test: bool
    problems: int


async def outcome_of(services: Services, episode: str) -> Record:
    """Wait for a `solve` that any kernel is running on this task, and return the episode that it ended on."""
    async with decide.solving_lock(services.places, services.ledger.record(episode)).held():
        return await settled(services, services.ledger.current_of_task(episode).id)


def is_being_solved(services: Services, episode: str) -> bool:
    """Whether any kernel is running a `solve` on this episode's task."""
    lock = decide.solving_lock(services.places, services.ledger.record(episode))
    if not lock.acquire(wait=False):
        return True
    lock.release()
    return False


class Solver:
    """Call `begin`, and then `finish`. `on_open` hears of each episode that the task goes on with."""

    def __init__(self, services: Services, request: Request, on_open: Callable[[str], None]) -> None:
        self._services = services
        self._ledger = services.ledger
        self._on_open = on_open
        self._request = dataclasses.replace(request, may_escalate=True)  # for the next episode
        self._shortfall = ""  # says that fewer raced than were asked for, and what refused the next

    async def begin(self) -> None:
        """Open the task's first episode. Raises a Refusal as `delegate` does."""
        self._first = await delegate(self._services, self._request)
        opened = self._ledger.record(self._first).opened
        self._request = dataclasses.replace(
            self._request, key=None, pin=opened.pin, lineage=opened.lineage, consented=opened.rules
        )

    async def finish(self, race: int = 1, *, pick: bool = False) -> str:
        """Go on until there is a reason to stop, and return the last episode. With `pick`, stop after the race."""
        async with decide.solving_lock(self._services.places, self._ledger.record(self._first)).held():
            self._on_open(self._first)
            entrants = await self._enter(race)
            best = await self._race(entrants, to_the_end=pick)
            if pick and not self._is_cancelled():
                record = best
                advice = Advice("See them side by side with {compare}, and ship one.")
                stopped = ev.Stopped(reason="every racer has finished", advice=advice)
            else:
                for loser in [episode for episode in entrants if episode != best.id]:
                    await self._eliminate(loser)
                record, stopped = await self._improve(best)
            if self._shortfall:
                stopped = replace(stopped, reason=f"{stopped.reason.removesuffix('.')}; {self._shortfall}")
            self._ledger.append(record.id, stopped)
        return record.id

    async def _race(self, entrants: Sequence[str], *, to_the_end: bool) -> Record:
        """The best episode, or else the nearest miss. It waits for others only while they could do better."""
        services = self._services
        finished = []
        for wait in asyncio.as_completed([runtime.spawn(settled(services, episode)) for episode in entrants]):
            record = await wait
            finished.append(record)
            may_stop = record.is_clean and not record.closed and not to_the_end and len(finished) < len(entrants)
            if may_stop and not await runtime.offload(can_be_outdone, record, services.store):
                break
        compared = finished if to_the_end else [record for record in finished if record.is_clean]
        if not self._is_cancelled():
            await cross_test(services.workshop, compared)
        return await runtime.offload(self._best_of, finished)

    def _best_of(self, finished: Sequence[Record]) -> Record:
        """By grade; then by the others' new tests; then by how many made the same edit. Of equals, the quickest."""

        def rank(record: Record) -> tuple[bool, _Distance, int, int, int]:
            rivalry = rivalry_of(record, finished, self._ledger, self._services.store)
            grade = list(Grade).index(record.grade or Grade.BLOCKED)
            return bool(record.closed), _distance(record), -grade, rivalry.failures, -len(rivalry.same_edit)

        return min(finished, key=rank)

    async def _enter(self, count: int) -> list[str]:
        """The first episode, and rivals on other models up to `count`."""
        entrants = [self._first]
        lineage = replace(self._request.lineage, parent=self._first, link="race")
        while len(entrants) < count and not self._is_cancelled():
            racing = tuple(self._ledger.record(episode).model for episode in entrants)
            try:
                rival = await delegate(
                    self._services, dataclasses.replace(self._request, avoid=racing, lineage=lineage)
                )
            except NothingLeft:
                break
            except Refusal as refusal:
                self._shortfall = f"only {len(entrants)} of {count} racers started: {refusal.problem}"
                break
            entrants.append(rival)
            await self._stop_if_cancelled(rival)
        return entrants

    async def _eliminate(self, episode: str) -> None:
        record = await decide.cancel(self._services, episode, reason=CloseReason.RACE)
        if not record.closed:
            await decide.close(self._services, episode, Outcome.ABANDON, CloseReason.RACE)
        self._rule_out(record)

    async def _improve(self, record: Record) -> tuple[Record, ev.Stopped]:
        """Correct and escalate. Returns the last episode, and why it is the last."""
        before = None  # the distance before this model's last correction
        left_behind = None  # the last episode of the model before
        while not (reason := _reason_to_stop(record, cancelled=self._is_cancelled())):
            try:
                if _correction_pays(record, before):
                    before = _distance(record)
                    episode = await decide.correct(self._services, record.id, CORRECTION)
                elif left_behind and _only_rules_block(record) and record.findings == left_behind.findings:
                    return record, ev.Stopped(reason="a rule blocked the work of two models for the same reason")
                else:
                    before = None
                    left_behind = record
                    episode = await self._escalate(record)
            except NothingLeft as why:
                return record, ev.Stopped(reason=str(why))
            except Refusal as refusal:
                return record, ev.Stopped(reason=refusal.problem, advice=refusal.advice)
            self._on_open(episode)
            await self._stop_if_cancelled(episode)
            record = await settled(self._services, episode)
        return record, ev.Stopped(reason=reason)

    async def _escalate(self, record: Record) -> str:
        """The next model starts from the task, not from work that failed."""
        self._rule_out(record)
        lineage = replace(self._request.lineage, parent=record.id, link="escalation", corrections=0)
        request = dataclasses.replace(self._request, lineage=lineage)
        if record.closed:
            return await delegate(self._services, request)
        async with undecided(self._services.places, self._ledger, record.id):
            return await delegate(self._services, dataclasses.replace(request, supersedes=record.id))

    def _rule_out(self, record: Record) -> None:
        """Keep this episode's model from being tried again.

        One that was unavailable, declined, or was blocked only by a rule has not failed.
        """
        request = self._request
        if record.ending in (*_UNAVAILABLE, Ending.DECLINED) or _only_rules_block(record):
            self._request = dataclasses.replace(request, avoid=(*request.avoid, record.model))
        else:
            failed = (*request.failed, record.model)
            self._request = dataclasses.replace(request, failed=failed, spent=(*request.spent, record.usage.cost))

    def _is_cancelled(self) -> bool:
        episodes = self._ledger.line(self._request.lineage.line)
        return any(self._ledger.last_seq(episode, ev.Halted) for episode in episodes)

    async def _stop_if_cancelled(self, episode: str) -> None:
        """The task may have been cancelled while this episode was being opened."""
        if self._is_cancelled():
            await decide.cancel(self._services, episode)


def _reason_to_stop(record: Record, *, cancelled: bool) -> str | None:
    if record.is_clean:
        return "the packet has no blocker"
    if cancelled or record.cancelling or not record.judgement:
        return "it was cancelled"
    if record.ending is Ending.DECLINED:
        return "the worker declined: it says that the task cannot be done honestly"
    if record.ending in _FINAL_ENDINGS:
        return f"the worker ended with {record.ending}"
    for finding in record.findings:
        if finding.code in SET_UP_BLOCKERS:
            return f"no model can fix {finding.code}"
    if any(result.gave_no_answer for result in record.judgement.rules):
        return "no model can fix a rule that fails or is missing"
    return None


def _only_rules_block(record: Record) -> bool:
    return {finding.code for finding in record.findings} == {Blocker.RULE}


def _problems(finding: Finding) -> int:
    """The subjects of a rule's finding are the lines of one reason."""
    return 1 if finding.code is Blocker.RULE else len(finding.subjects) or 1


def _distance(record: Record) -> _Distance:
    check_ran = record.judgement is not None and record.judgement.ran
    return _Distance(
        stopped_before_the_check=bool(record.findings) and not check_ran,
        lacks_more_than_a_test=any(finding.code is not Blocker.GRADE_TOO_LOW for finding in record.findings),
        problems=sum(map(_problems, record.findings)),
    )


def _correction_pays(record: Record, before: _Distance | None) -> bool:
    """One correction is cheap beside a stronger model. More are made only while each brings the work nearer."""
    if record.closed or not record.worked or record.ending is not Ending.FINISHED or record.worked.reply.wrong_model:
        return False
    if record.corrections >= CORRECTIONS_BEFORE_RETHINK:
        return False
    return before is None or _distance(record) < before
