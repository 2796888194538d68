"""What the orchestrator does with an open episode, short of shipping it."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from sol_kernel.base import disk, runtime
from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import CloseReason, Degradation, Outcome, RefusalCode
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.checks.environment import has_drifted, prepare
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain import events as ev
from sol_kernel.domain.config_files import PROJECT_FILE, read_project
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record
from sol_kernel.domain.spec import Spec, amended
from sol_kernel.ledger import budget
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.lifecycle.bound import bind_package
from sol_kernel.lifecycle.delegation import delegate, start_round
from sol_kernel.lifecycle.feedback import feedback_on
from sol_kernel.lifecycle.hold import HeldEpisode, undecided
from sol_kernel.lifecycle.maskers import masked_spec, masker_of
from sol_kernel.lifecycle.preflight import checks_to_run
from sol_kernel.lifecycle.request import Request
from sol_kernel.lifecycle.revising import LineEdit, dropping, editing
from sol_kernel.lifecycle.rules_before import before_going_on, rules_now, with_named_waivers
from sol_kernel.lifecycle.services import Services
from sol_kernel.lifecycle.trial import no_report
from sol_kernel.lifecycle.wait import settled
from sol_kernel.live.inputs import Inputs
from sol_kernel.rules.asking import InForce
from sol_kernel.workers.kinds import worker_of
from sol_kernel.workers.protocol import can_resume
from sol_kernel.workspace.snapshot import Scanner


async def correct(services: Services, episode: str, text: str) -> str:
    """Start another round. Returns its episode: this one, or a successor if the worker keeps no context."""
    ledger = services.ledger
    async with undecided(services.places, ledger, ledger.latest_of(episode).id) as held:
        record = held.record
        if record.origin is Origin.JUDGED:
            remedy = Advice("To hand its change to one, delegate with {start_from_it}.", record.id)
            raise bad_input(f"{record.id} was only judged, so it has no worker to correct.", remedy)
        rules = await _rules(services, record)
        ruled = await before_going_on(record, rules, spends=True)
        worker = worker_of(record)
        await runtime.offload(bind_package, services.places, ledger, record)
        caps = budget.caps(record.opened.terms.budget, record.opened.lineage)
        if shortfall := budget.shortfall(ledger, caps, worker.round_price):
            remedy = Advice("Delegate with {start_from} and a new budget.", record.id)
            raise Refusal(RefusalCode.OVER_BUDGET, shortfall, remedy)
        inputs = Inputs(services.places.inputs(record.id)) if record.spec.live else None
        feedback = feedback_on(record, inputs.details_of(record.tree) if inputs else None)
        began = ev.Began(correction=masker_of(record).mask(text), feedback=feedback)
        if not can_resume(services.places.memory(record.id, record.id)):
            successor = await delegate(services, _restart(record, began, inputs, rules))
            await services.tries.end_for_close(record.id)
            return successor
        events = [*ruled, began, *await _fresh_dependencies(services.workbench, services.scanner, record, record.spec)]
        if not worker.confined and not record.outside_changes:  # edits between rounds are the orchestrator's
            events.append(await runtime.offload(services.watcher.watch_again, record))
        _go_on(services, held, events)
        return record.id


def _restart(record: Record, began: ev.Began, inputs: Inputs | None, rules: InForce) -> Request:
    """A request for a successor that starts from this episode's work."""
    if record.outside_changes:  # a new snapshot would hide them
        problem = f"{record.id} has an integrity blocker."
        raise Refusal(RefusalCode.BLOCKED, problem, Advice("Look at it, and {acknowledge} it first.", record.id))
    opened = record.opened
    return Request(
        spec=replace(record.spec, model=record.model, waive=()),
        lineage=replace(opened.lineage, parent=record.id, link="correction", corrections=record.corrections + 1),
        starts=(record,),
        began=began,
        pin=opened.pin,
        supersedes=record.id,
        failed=opened.decision.failed,
        spent=opened.decision.spent,
        batch_budget=opened.terms.budget.batch,
        inputs=inputs,
        consented=rules.marks,
    )


def corrected_with(ledger: Ledger, episode: str, text: str) -> str | None:
    """The live episode of this one's work, if it or one that it took over from already got this very correction."""
    live = ledger.latest_of(episode)
    as_stored = (text, masker_of(live).mask(text))
    rounds = [round_ for record in (*ledger.task_view(live).earlier, live) for round_ in record.rounds]
    return live.id if any(round_.began.correction in as_stored for round_ in rounds) else None


async def amend(
    services: Services, episode: str, changes: Mapping[str, Any], *, drop: Sequence[str] = (), replay: bool = False
) -> None:
    """Replace these fields of the spec, take the files of `drop` back to the base, and start judging again."""
    async with undecided(services.places, services.ledger, episode) as held:
        record = held.record
        if "owns" in changes and not record.sees_the_checkout:
            raise bad_input("Only the cell can ship, so it is all that the work may own.", "Correct it.")
        if changes.get("must_pass") and not record.checks:
            raise bad_input(
                "must_pass needs a check.", Advice("Delegate again with one, and with {start_from}.", episode)
            )
        if changes.get("must_pass") and _gave_no_report(record):
            raise no_report("must_pass")
        rules = await _rules(services, record)
        changes = with_named_waivers(changes, record, rules)
        events: list[ev.Event] = []
        spec = record.spec
        if drop and (revision := await runtime.offload(dropping, services.store, record, drop, replay=replay)):
            events.append(revision)
            spec = replace(spec, waive=())  # only those of this very call stand
        if changes or not drop:
            spec = masked_spec(amended(spec, changes), masker_of(record))
            events.append(ev.Amended(spec=spec, known_failures=_known_failures_now(services, record)))
        if events:
            events += await before_going_on(record, rules, spec=spec, keeps_waivers=changes.get("waive") != ())
            events += await _fresh_dependencies(services.workbench, services.scanner, record, spec)
            _go_on(services, held, events)


async def edit(services: Services, episode: str, change: LineEdit) -> None:
    """Replace a line of the candidate, and start judging again. Does nothing if the line already reads so."""
    async with undecided(services.places, services.ledger, episode) as held:
        record = held.record
        if revision := await runtime.offload(editing, services.store, record, change):
            ruled = await before_going_on(record, await _rules(services, record))
            fresh = await _fresh_dependencies(services.workbench, services.scanner, record, record.spec)
            _go_on(services, held, [revision, *ruled, *fresh])


def _gave_no_report(record: Record) -> bool:
    judgement = record.judgement
    return bool(judgement and not judgement.tests and Degradation.NO_TEST_REPORT in judgement.degradations)


def _known_failures_now(services: Services, record: Record) -> dict[str, tuple[str, ...]]:
    """Those of the episode's checks in the checkout's sol.toml, unless that file may be part of the work."""
    store = services.store
    changes_it = store.lookup(record.base, PROJECT_FILE) != store.lookup(record.tree, PROJECT_FILE)
    may_be_work = record.outside_changes or (record.origin is Origin.JUDGED and changes_it)
    now = {} if may_be_work or not record.checks else read_project(services.checkout).checks
    return {name: now.get(name, check).known_failures for name, check in record.checks.items()}


async def acknowledge(services: Services, episode: str, *, as_work: bool) -> None:
    """Answer an integrity blocker, and start judging again. Does nothing if there is none."""
    async with undecided(services.places, services.ledger, episode) as held:
        if held.record.outside_changes:
            ruled = await before_going_on(held.record, await _rules(services, held.record))
            answered = await runtime.offload(services.watcher.acknowledge, held.record, as_work=as_work)
            _go_on(services, held, [*answered, *ruled])


async def _rules(services: Services, record: Record) -> InForce:
    return await rules_now(services.checkout, services.places, record.opened.terms.limits)


def _go_on(services: Services, held: HeldEpisode, events: Sequence[ev.Event]) -> None:
    """Record these events, and run the round that they call for."""
    services.ledger.append(held.record.id, *events, durable=True)
    start_round(services, held.record.id, held.hand_over())


async def _fresh_dependencies(workbench: Workbench, scanner: Scanner, record: Record, spec: Spec) -> list[ev.Event]:
    """An event if the user has installed something since. After an unconfined worker, the worker may have too."""
    if spec.live and not record.checks:  # the kernel's packages are taken as they are at each run
        return []
    if record.watched and not await runtime.offload(has_drifted, record.environment):
        return []
    terms = record.opened.terms
    now = await runtime.offload(scanner.snapshot, terms.limits.untracked_file_mb)
    snapshot = replace(record.opened.snapshot, installed=now.installed, built=now.built)
    checks = checks_to_run(record.checks, needs_python=spec.has_hidden_tests)
    fresh = await runtime.offload(prepare, workbench, snapshot, list(checks.values()), terms.sandbox)
    return [] if fresh == record.environment else [ev.Prepared(environment=fresh)]


async def cancel(
    services: Services, episode: str, *, outcome: Outcome = Outcome.ABANDON, reason: str = CloseReason.CANCELLED
) -> Record:
    """Stop a running episode, keep its work so far, and close it. One that has already settled is left alone."""
    ledger = services.ledger
    with ledger.transaction():
        record = ledger.record(episode)
        if not record.settled and not record.cancelling:
            ledger.append(episode, ev.Cancelling(outcome=outcome, reason=reason))
    if running := services.running.get(episode):
        running.nudge.set()
    return await settled(services, episode)


def solving_lock(places: Places, record: Record) -> disk.Lock:
    """Held for as long as `solve` may start more work on the record's task."""
    return places.lock(f"solve-{record.opened.lineage.line}")


async def cancel_task(services: Services, episode: str) -> list[str]:
    """Stop every running episode of this one's task, and any `solve` that would start more. Returns those episodes."""
    ledger = services.ledger
    solving = solving_lock(services.places, ledger.record(episode))
    with solving.if_free() as nobody_solves:
        if not nobody_solves:
            ledger.append(episode, ev.Halted())
    running = [record.id for record in ledger.task_of(episode) if not record.settled]
    await asyncio.gather(*(cancel(services, other) for other in running))
    async with solving.held():  # by then `solve` has stopped any episode that it was just opening
        return running


async def close(services: Services, episode: str, outcome: Outcome, reason: str = CloseReason.VERDICT) -> None:
    """Close with any outcome but `ship`, stopping the worker first if need be."""
    record = await cancel(services, episode, outcome=outcome, reason=reason)
    if record.outcome is outcome:
        return
    async with undecided(services.places, services.ledger, episode):
        services.ledger.append(episode, ev.Closed(outcome=outcome, reason=reason), durable=True)
        await services.tries.end_for_close(episode)
        await runtime.offload(disk.remove, services.places.memory(episode))
