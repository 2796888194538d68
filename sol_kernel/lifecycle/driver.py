"""One round of an episode: work, then judge. Each step is recorded, so any kernel can pick up where one died."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from sol_kernel import disk, runtime
from sol_kernel.checks import Reuse
from sol_kernel.evidence.findings import Finding, Judgement
from sol_kernel.ledger import events as ev
from sol_kernel.ledger.log import Event
from sol_kernel.ledger.record import Record
from sol_kernel.lifecycle import judging, working
from sol_kernel.lifecycle.examiner import Examiner
from sol_kernel.lifecycle.station import Drive, Station
from sol_kernel.vocabulary import Block, Ending, Outcome
from sol_kernel.workers import in_rlm_host
from sol_kernel.workspace import StoreDamaged

_ABANDONING = (Ending.TIMEOUT, Ending.SPAWN_FAILED, Ending.PIN_BROKEN)


async def _drive(station: Station, episode: str, drive: Drive, adopted: bool) -> None:
    ledger = station.ledger
    try:
        try:
            judgement = await _work_and_judge(station, episode, drive, adopted)
        except StoreDamaged:
            await runtime.offload(station.scanner.mend)
            judgement = await _work_and_judge(station, episode, drive, adopted=True)
        record = ledger.append(episode, ev.Judged(judgement), *_closing(ledger.record(episode)))
    except Exception as error:
        runtime.log.exception("%s could not be judged.", episode)
        record = ledger.record(episode)
        if not record.worked:  # its work is still in the view, and the next wait tries again to capture it
            raise
        failure = await judging.failure(station, record, error)
        record = ledger.append(episode, ev.Judged(failure), *_closing(record))
    if record.closed:
        await runtime.offload(disk.remove, station.memory(episode))


async def _work_and_judge(station: Station, episode: str, drive: Drive, adopted: bool) -> Judgement:
    record = station.ledger.record(episode)
    examiner = Examiner(station, record, await station.sandbox(record), _reuse(station, episode))
    cancelled = runtime.spawn(_until_cancelled(station, episode, drive))
    baseline = runtime.spawn(examiner.stop_if_it_cannot_start())  # the base is checked beside the worker
    try:
        if not record.worked:
            if adopted and not (record.unconfined and in_rlm_host()):
                record = await working.salvage(station, record)
            else:
                record = await working.work(station, record, examiner.jail, drive, [cancelled, baseline], adopted)
        judged = runtime.spawn(judging.judge(station, record, examiner))
        await asyncio.wait([judged, cancelled], return_when=asyncio.FIRST_COMPLETED)
        if judged.done():
            return judged.result()
        await runtime.stop(judged)
        return await judging.judge(station, record, examiner, Finding(Block.CHECK_STOPPED, note="cancelled"))
    finally:
        await runtime.stop(baseline)
        await runtime.stop(cancelled)


def _reuse(station: Station, episode: str) -> Reuse:
    """A failure holds for the round in which it ran. A timeout or a crash holds only until the next amendment."""
    return Reuse(
        failures_after=station.ledger.last_seq(episode, ev.Began),
        accidents_after=station.ledger.last_seq(episode, ev.Began, ev.Amended),
    )


def _closing(record: Record) -> list[Event]:
    if record.cancelling:
        return [ev.Closed(record.cancelling.outcome, record.cancelling.reason)]
    if record.worked and (ending := record.worked.reply.ending) in _ABANDONING:
        return [ev.Closed(Outcome.ABANDON, ending)]
    return []


async def _until_cancelled(station: Station, episode: str, drive: Drive) -> Ending:
    while not station.ledger.record(episode).cancelling:  # another kernel may ask, through the ledger
        with suppress(TimeoutError):
            await asyncio.wait_for(drive.nudge.wait(), 0.5)
        drive.nudge.clear()
    return Ending.CANCELLED


def start(station: Station, episode: str, lock: disk.Lock, *, adopted: bool = False) -> None:
    """Drive an episode in the background. The caller hands over its lock."""

    async def run() -> None:
        try:
            await _drive(station, episode, drive, adopted)
        finally:
            del station.drives[episode]
            lock.release()

    drive = station.drives[episode] = Drive()
    drive.task = runtime.spawn(run())


def adopt(station: Station, episode: str) -> bool:
    """Take over a running episode that nobody is driving."""
    if not (lock := station.lock(episode)).acquire(wait=False):
        return False
    try:
        if not station.ledger.record(episode).settled:
            start(station, episode, lock, adopted=True)
            return True
    except BaseException:
        lock.release()
        raise
    lock.release()
    return False


async def settled(station: Station, episode: str) -> Record:
    """Wait for the round to be judged, by whichever kernel."""
    while True:
        if drive := station.drives.get(episode):
            await asyncio.shield(drive.task)
        elif (record := station.ledger.record(episode)).settled:
            return record
        elif not adopt(station, episode):
            await asyncio.sleep(0.1)
