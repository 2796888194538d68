"""What the orchestrator does with an open episode, short of shipping it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from msgspec.structs import replace

from sol_kernel import disk, runtime, workers
from sol_kernel.checks import prepare
from sol_kernel.config import read_project
from sol_kernel.evidence.fence import clip
from sol_kernel.evidence.packet import listed
from sol_kernel.ledger import budget
from sol_kernel.ledger import events as ev
from sol_kernel.ledger.log import Event
from sol_kernel.ledger.record import Record
from sol_kernel.lifecycle import driver, integrity, opening, working
from sol_kernel.lifecycle.station import Station
from sol_kernel.spec import bad, masked
from sol_kernel.vocabulary import Cause, Outcome, Refusal


def already_closed(record: Record) -> Refusal:
    assert record.closed
    successor = record.closed.successor
    remedy = (
        f"Its successor is {successor}."
        if successor
        else f"To go on from its work, delegate with start_from={record.id!r}."
    )
    return Refusal(Cause.CLOSED, f"{record.id} is closed, as {record.closed.outcome}.", remedy)


@asynccontextmanager
async def undecided(station: Station, episode: str) -> AsyncIterator[tuple[Record, Callable[..., None]]]:
    """Hold an episode that awaits a decision. The function records events, and drives the episode on from them."""
    lock, handed_over = station.lock(episode), False
    while not lock.acquire(wait=False):
        if not station.ledger.record(episode).settled:
            raise Refusal(Cause.BUSY, f"{episode} is still running.", "Wait for its packet, or cancel it.")
        await asyncio.sleep(0.02)

    def go_on(*events: Event) -> None:
        nonlocal handed_over
        station.ledger.append(episode, *events, durable=True)
        driver.start(station, episode, lock)
        handed_over = True

    try:
        if (record := station.ledger.record(episode)).closed:
            raise already_closed(record)
        if not record.settled:
            raise Refusal(Cause.BUSY, f"{episode} was interrupted.", "Wait for its packet first.")
        yield record, go_on
    finally:
        if not handed_over:
            lock.release()


def live(station: Station, episode: str) -> str:
    """The episode itself, or the last of its successors."""
    while (closed := station.ledger.record(episode).closed) and closed.successor:
        episode = closed.successor
    return episode


def corrected_with(station: Station, episode: str, text: str) -> str | None:
    """The episode that took this very correction, among this one and its successors."""
    record = station.ledger.record(episode)
    as_stored = (text, station.masker(record).mask(text))
    while not any(round_.began.correction in as_stored for round_ in record.rounds):
        if not (record.closed and record.closed.successor):
            return None
        record = station.ledger.record(record.closed.successor)
    return record.id


async def correct(station: Station, episode: str, text: str) -> str:
    async with undecided(station, live(station, episode)) as (record, go_on):
        opened, began = record.opened, ev.Began(station.masker(record).mask(text), feedback(record))
        await runtime.offload(working.bind, station, record)
        caps = budget.caps(opened.terms.budget, opened.lineage)
        if shortfall := budget.shortfall(station.ledger, caps, workers.round_price(opened.terms.model)):
            raise Refusal(Cause.OVER_BUDGET, shortfall, "Delegate with start_from and a new budget.")
        strayed = bool(record.worked and record.worked.strays)
        if workers.can_resume(station.memory(record.id, record.id)):
            events: list[Event] = [began, *await _fresh_dependencies(station, record)]
            if record.unconfined and not strayed:  # edits between rounds are the orchestrator's
                events.append(
                    await runtime.offload(lambda: integrity.watch(station, integrity.current_tree(station, record)))
                )
            go_on(*events)
            return record.id
        if strayed:  # a new snapshot would hide them
            raise Refusal(
                Cause.BLOCKED, f"{record.id} has an integrity blocker.", "Look at it, and acknowledge() it first."
            )
        lineage = replace(opened.lineage, parent=record.id, link="correction", corrections=record.corrections + 1)
        request = opening.Request(
            replace(record.spec, model=record.model),
            lineage=lineage,
            starts=(record,),
            began=began,
            pin=opened.pin,
            supersedes=record.id,
            failed=opened.decision.failed,
            spent=opened.decision.spent,
            batch_budget=opened.terms.budget.batch,
        )
        return await opening.open_episode(station, request)


def feedback(record: Record) -> str:
    """The evidence, for the worker. With a holdout, no text from the check: tested code could copy it there."""
    judgement = record.judgement
    if not judgement:
        return ""
    if record.spec.holdout and judgement.ran:
        return "\n".join(finding.code.message for finding in judgement.findings)
    lines = [listed(f"{f.code.message} {f.note}".strip(), f.subjects).removesuffix(":") for f in judgement.findings]
    return "\n".join([*lines, clip(judgement.output, 4000, tail=0.9)]).strip() if lines else ""


async def _fresh_dependencies(station: Station, record: Record) -> list[Event]:
    """The user may have installed something since. After an unconfined worker, so may the worker."""
    if record.unconfined and not await runtime.offload(record.environment.drifted):
        return []
    terms = record.opened.terms
    snapshot = await runtime.offload(station.scanner.snapshot, terms.limits.untracked_file_mb)
    snapshot = replace(record.opened.snapshot, installed=snapshot.installed)
    fresh = await runtime.offload(
        prepare, station.checkout, station.store, snapshot, record.check, terms.sandbox, station.copies
    )
    return [ev.Prepared(fresh)] if fresh != record.environment else []


async def amend(station: Station, episode: str, changes: dict[str, Any]) -> None:
    async with undecided(station, episode) as (record, go_on):
        if changes.get("must_pass") and not record.check:
            raise bad("must_pass needs a check.", "Delegate again with one, and with start_from.")
        # An unconfined worker could have written the checkout's sol.toml, so that is read only if it did not stray.
        check = read_project(station.checkout).checks.get(record.spec.check or "")
        check = check if check and not (record.worked and record.worked.strays) else record.check
        amended = ev.Amended(
            masked(replace(record.spec, **changes), station.masker(record)), check.known_failures if check else ()
        )
        go_on(amended, *await _fresh_dependencies(station, record))


async def acknowledge(station: Station, episode: str, as_work: bool) -> None:
    async with undecided(station, episode) as (record, go_on):
        if record.worked and record.worked.strays:
            go_on(*await runtime.offload(integrity.acknowledge, station, record, as_work))


async def cancel(
    station: Station, episode: str, outcome: Outcome = Outcome.ABANDON, reason: str = "cancelled"
) -> Record:
    """Stop a running episode, keep its work so far, and close it. One that has already settled is left alone."""
    with station.ledger.transaction():
        if not (record := station.ledger.record(episode)).settled and not record.cancelling:
            station.ledger.append(episode, ev.Cancelling(outcome, reason))
    if drive := station.drives.get(episode):
        drive.nudge.set()
    return await driver.settled(station, episode)


def solving_lock(station: Station, record: Record) -> disk.Lock:
    """Held for as long as `solve` may start more work on the record's task."""
    return station.lock(f"solve-{record.opened.lineage.line}")


async def cancel_task(station: Station, episode: str) -> list[str]:
    """Stop every running episode of this one's task, and any `solve` that would start more. Returns those episodes."""
    ledger = station.ledger
    record = ledger.record(episode)
    with solving_lock(station, record).if_free() as nobody_solves:
        if not nobody_solves:
            ledger.append(episode, ev.Halted())
    running = [other for other in ledger.line(record.opened.lineage.line) if not ledger.record(other).settled]
    await asyncio.gather(*(cancel(station, other) for other in running))
    async with solving_lock(station, record).held():  # it stops an episode that it was just opening
        return running


async def close(station: Station, episode: str, outcome: Outcome, reason: str = "verdict") -> None:
    if (await cancel(station, episode, outcome, reason)).outcome is outcome:
        return
    async with undecided(station, episode):
        station.ledger.append(episode, ev.Closed(outcome, reason), durable=True)
        await runtime.offload(disk.remove, station.memory(episode))
