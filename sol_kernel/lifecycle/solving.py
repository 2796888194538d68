"""Works on a task until a packet has no blocker: corrects while that pays, then moves to the next model."""

from __future__ import annotations

import asyncio
import dataclasses
from collections.abc import Callable

from msgspec.structs import replace

from sol_kernel import runtime
from sol_kernel.evidence.packet import CORRECTIONS_BEFORE_RETHINK
from sol_kernel.ledger import events as ev
from sol_kernel.ledger.record import Record
from sol_kernel.lifecycle import deciding, driver
from sol_kernel.lifecycle.opening import NothingLeft, Request, open_episode
from sol_kernel.lifecycle.station import Station
from sol_kernel.vocabulary import SET_UP_BLOCKERS, Ending, Outcome, Refusal

CORRECTION = "The work is not accepted yet. Mend what was found."

_UNAVAILABLE = (Ending.PROVIDER_ERROR, Ending.RATE_LIMITED, Ending.SPAWN_FAILED)
_FINAL_ENDINGS = (Ending.CANCELLED, Ending.OVER_BUDGET, Ending.PIN_BROKEN, Ending.SERVER_FAILED)


def is_clean(record: Record) -> bool:
    return bool(record.judgement and not record.judgement.findings)


def last_of_line(station: Station, episode: str) -> Record:
    """Where the work on a task stands: the episode that `solve` ended on, or else the latest."""
    line = [station.ledger.record(e) for e in station.ledger.line(station.ledger.record(episode).opened.lineage.line)]
    last = next((record for record in line if record.stopped), line[-1])
    return station.ledger.record(deciding.live(station, last.id))


async def outcome_of(station: Station, episode: str) -> Record:
    """Wait for a `solve` that any kernel is running on this task, and return the episode that it ended on."""
    async with deciding.solving_lock(station, station.ledger.record(episode)).held():
        return await driver.settled(station, last_of_line(station, episode).id)


class Solver:
    """Call `begin`, and then `finish`."""

    def __init__(self, station: Station, request: Request, opened: Callable[[str], None] = lambda _: None) -> None:
        self._station, self._opened = station, opened
        self._request = dataclasses.replace(request, may_escalate=True)

    async def begin(self) -> None:
        """Open the task's first episode."""
        self._first = await self._open()

    async def finish(self, race: int = 1) -> str:
        """Go on until there is a reason to stop, and return the last episode."""
        async with deciding.solving_lock(self._station, self._station.ledger.record(self._first)).held():
            record, reason = await self._improve(await self._race(race))
            self._station.ledger.append(record.id, ev.Stopped(reason))
        return record.id

    async def _improve(self, record: Record) -> tuple[Record, str]:
        """Correct and escalate. Returns the last episode, and why it is the last."""
        distance = None
        while not (reason := _reason_to_stop(record, cancelled=self._is_cancelled())):
            try:
                before, distance = distance, _distance(record)
                if _correction_pays(record, before):
                    episode = await deciding.correct(self._station, record.id, CORRECTION)
                else:
                    episode, distance = await self._escalate(record), None
            except NothingLeft as why:
                return record, str(why)
            except Refusal as refusal:
                return record, f"{refusal.problem} {refusal.remedy}"
            self._opened(episode)
            await self._stop_if_cancelled(episode)
            record = await driver.settled(self._station, episode)
        return record, reason

    def _is_cancelled(self) -> bool:
        ledger = self._station.ledger
        return any(ledger.last_seq(episode, ev.Halted) for episode in ledger.line(self._request.lineage.line))

    async def _stop_if_cancelled(self, episode: str) -> None:
        """The task may have been cancelled while this episode was being opened."""
        if self._is_cancelled():
            await deciding.cancel(self._station, episode)

    async def _open(self, **changes: object) -> str:
        episode = await open_episode(self._station, dataclasses.replace(self._request, **changes))  # type: ignore[arg-type]
        opened = self._station.ledger.record(episode).opened
        self._request = dataclasses.replace(self._request, key=None, pin=opened.pin, lineage=opened.lineage)
        return episode

    async def _race(self, count: int) -> Record:
        """The first clean episode, or else the nearest miss. The others are closed."""
        station, entrants = self._station, [self._first]
        self._opened(entrants[0])
        while len(entrants) < count and not self._is_cancelled():
            running = tuple(station.ledger.record(episode).model for episode in entrants)
            lineage = replace(self._request.lineage, parent=entrants[0], link="race")
            try:
                entrants.append(await self._open(avoid=running, lineage=lineage))
            except (NothingLeft, Refusal):
                break
            await self._stop_if_cancelled(entrants[-1])
        waits = [runtime.spawn(driver.settled(station, episode)) for episode in entrants]
        finished = []
        for wait in asyncio.as_completed(waits):
            finished.append(await wait)
            if is_clean(finished[-1]):
                break
        best = min(finished, key=lambda record: (bool(record.closed), _distance(record)))
        for episode in entrants:
            if episode != best.id:
                record = await deciding.cancel(station, episode, reason="race")
                if not record.closed:
                    await deciding.close(station, episode, Outcome.ABANDON, "race")
                self._rule_out(record)
        return best

    def _rule_out(self, record: Record) -> None:
        request = self._request
        if record.worked and record.worked.reply.ending in _UNAVAILABLE:
            self._request = dataclasses.replace(request, avoid=(*request.avoid, record.model))
        else:
            self._request = dataclasses.replace(
                request, failed=(*request.failed, record.model), spent=(*request.spent, record.usage.cost)
            )

    async def _escalate(self, record: Record) -> str:
        """The next model starts from the task, not from work that failed."""
        self._rule_out(record)
        lineage = replace(self._request.lineage, parent=record.id, link="escalation", corrections=0)
        if record.closed:
            return await self._open(lineage=lineage)
        async with deciding.undecided(self._station, record.id):
            return await self._open(lineage=lineage, supersedes=record.id)


def _reason_to_stop(record: Record, *, cancelled: bool) -> str | None:
    if is_clean(record):
        return "the packet has no blocker"
    if cancelled or record.cancelling or not record.judgement:
        return "it was cancelled"
    if record.worked and (ending := record.worked.reply.ending) in _FINAL_ENDINGS:
        return f"the worker ended with {ending}"
    return next((f"no model can mend {f.code}" for f in record.judgement.findings if f.code in SET_UP_BLOCKERS), None)


def _distance(record: Record) -> tuple[bool, int]:
    """How far from clean: whether it fell before the check, and how many things stand against it."""
    findings = record.judgement.findings if record.judgement else ()
    ran = bool(record.judgement and record.judgement.ran) or not findings
    return not ran, sum(len(finding.subjects) or 1 for finding in findings)


def _correction_pays(record: Record, before: tuple[bool, int] | None) -> bool:
    """One correction is cheap beside a stronger model. More are made only while each brings the work nearer."""
    reply = record.worked.reply if record.worked else None
    if record.closed or not reply or reply.ending is not Ending.FINISHED or reply.wrong_model:
        return False
    return record.corrections < CORRECTIONS_BEFORE_RETHINK and (before is None or _distance(record) < before)
