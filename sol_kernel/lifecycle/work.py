"""Runs a worker, and captures what it did however it ends."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from sol_kernel.base import disk, globs, runtime
from sol_kernel.base.codes import Ending, RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain import events as ev
from sol_kernel.domain.answers import LONGEST_ANSWER
from sol_kernel.domain.filekinds import owns_a_place_for_tests
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record
from sol_kernel.domain.rounds import NOTHING_SPENT, Reply
from sol_kernel.domain.trees import Capture
from sol_kernel.ledger.budget import write_off
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.lifecycle.asking_prompt import ANSWER_FILE, question_prompt
from sol_kernel.lifecycle.assess import runners_of_round
from sol_kernel.lifecycle.bound import bind_package, run_bound
from sol_kernel.lifecycle.briefing import briefing
from sol_kernel.lifecycle.draft_prompt import DRAFT_FILE, draft_prompt
from sol_kernel.lifecycle.hidden_files import hidden_files
from sol_kernel.lifecycle.integrity import Watcher
from sol_kernel.lifecycle.maskers import masker_of
from sol_kernel.lifecycle.revising import told_to_the_worker
from sol_kernel.lifecycle.running import RunningEpisode
from sol_kernel.lifecycle.workshop import Workshop
from sol_kernel.packages.binding import Binding
from sol_kernel.sandbox.bubblewrap import reap
from sol_kernel.sandbox.process import Sandbox
from sol_kernel.workers import prompts
from sol_kernel.workers.kinds import run_worker, worker_of
from sol_kernel.workers.protocol import WorkOrder
from sol_kernel.workspace.capture import capture
from sol_kernel.workspace.ignores import Ignores
from sol_kernel.workspace.manifests import ViewDamaged
from sol_kernel.workspace.objects import FOLDER
from sol_kernel.workspace.store import Store

_REPLY_FILE = "reply.json"  # in the view, for a kernel that dies before the capture
_ADOPTION_GRACE_SECONDS = 5  # to read how a worker ended while no kernel was there

Stopper = asyncio.Task[Ending]


@dataclass(frozen=True, kw_only=True)
class Attempt:
    reply: Reply
    seconds: float | None  # unknown after a crash


async def attempt(
    workshop: Workshop, record: Record, sandbox: Sandbox, running: RunningEpisode, stoppers: Sequence[Stopper]
) -> Attempt:
    """Run the worker until it ends, its time is up, or one of the `stoppers` finishes."""
    worker = worker_of(record)
    if running.adopted and not worker.can_be_resumed_here():
        return await _salvage(workshop, record)

    def show(activity: str) -> None:
        running.activity = activity

    began = time.monotonic()
    reply = None
    try:
        binding = await runtime.offload(bind_package, workshop.places, workshop.ledger, record)
        async with workshop.order_for(
            record, worker, sandbox, role="worker", prompt="", show=show, adopting=running.adopted
        ) as order:
            # Only now, since opening the view repairs a damaged store.
            order.prompt = await runtime.offload(_prompt, workshop.ledger, workshop.workbench.store, record)
            order.briefing = partial(_briefing, workshop, record, order)
            if record.origin is Origin.QUESTION:
                order.longest_reply = LONGEST_ANSWER
                order.reply_file = ANSWER_FILE if worker.reply_reaches_orchestrator else None
            elif not worker.model.tools:
                order.files = await runtime.offload(_owned_files, workshop.workbench.store, record)
            if not running.adopted and any(stopper.done() for stopper in stoppers):  # so the worker will not start
                workshop.ledger.append(record.id, ev.Spent(usage=NOTHING_SPENT))
            reply = order.reply(await _supervise(order, binding, record, stoppers))
            disk.save(order.sandbox_spec.run / _REPLY_FILE, reply)
            order.record_new_words()
    except Exception as error:  # whatever kept the worker from running, the episode must still end, with its work
        if not isinstance(error, Refusal):
            runtime.log.exception("The worker of %s could not be run.", record.id)
        reply = reply or _failure_to_start(record, error)
    return Attempt(reply=reply, seconds=None if running.adopted else time.monotonic() - began)


def _failure_to_start(record: Record, error: Exception) -> Reply:
    pin_broke = isinstance(error, Refusal) and error.code is RefusalCode.PIN_BROKEN
    return Reply(
        ending=Ending.PIN_BROKEN if pin_broke else Ending.SPAWN_FAILED,
        text=masker_of(record).mask(f"{type(error).__name__}: {error}"),
    )


async def _salvage(workshop: Workshop, record: Record) -> Attempt:
    """How a dead kernel's worker ended. It is not started again: that would spend unasked."""
    write_off(workshop.ledger, record.id)
    reply = None
    if view := workshop.workbench.views.left_by(record.id):
        await runtime.offload(reap, view.run)
        reply = disk.load(view.run / _REPLY_FILE, Reply)
    return Attempt(reply=reply or Reply(ending=Ending.INTERRUPTED), seconds=None)


async def _supervise(order: WorkOrder, binding: Binding | None, record: Record, stoppers: Sequence[Stopper]) -> Ending:
    for stopper in stoppers:
        if stopper.done():
            return stopper.result()
    timeout = record.opened.terms.limits.timeout
    if order.adopting:
        elapsed = time.time() - record.rounds[-1].at
        timeout = max(timeout - elapsed, _ADOPTION_GRACE_SECONDS)
    working = runtime.spawn(run_bound(order, binding, record) if binding else run_worker(order))
    try:
        finished, _ = await asyncio.wait([working, *stoppers], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await runtime.stop(working)
    if working in finished:
        return working.result()
    return finished.pop().result() if finished else Ending.TIMEOUT


async def keep(workshop: Workshop, watcher: Watcher, record: Record, attempt: Attempt) -> Record:
    """Capture the worker's tree, record it, and give up its view. Returns the episode with that work."""

    def collect() -> ev.Worked:
        reply = attempt.reply
        try:
            work = _capture(workshop, record, reply)
        except ViewDamaged as damage:
            why = f"[the cache lost part of the workspace, so this round's work was not kept: {damage}]"
            reply = replace(reply, ending=Ending.INTERRUPTED, text=f"{reply.text}\n{why}".strip())
            work = Capture(tree=record.tree)
        outside_changes = watcher.outside_changes(record)
        return ev.Worked(reply=reply, capture=work, seconds=attempt.seconds, outside_changes=outside_changes)

    worked = await runtime.offload(collect)
    record = workshop.ledger.append(record.id, worked)
    # What an unconfined worker started may still be writing there.
    reusable = worker_of(record).confined and not worked.capture.too_large
    await runtime.offload(workshop.workbench.views.release, record.id, reuse=reusable)
    return record


def _capture(workshop: Workshop, record: Record, reply: Reply) -> Capture:
    """The worker's tree. Raises ViewDamaged if its view is not as the worker left it."""
    if record.origin is Origin.QUESTION:  # whatever an unconfined worker changed there is dropped
        return Capture(tree=record.tree)
    workbench = workshop.workbench
    view = workbench.views.left_by(record.id)
    if not view:
        if reply.ending is Ending.FINISHED:
            raise ViewDamaged("all of it is gone")
        return Capture(tree=record.tree)
    ignores = Ignores(workbench.store, record.base, workbench.checkout, worker_of(record).litter)
    never_work = {
        *record.environment.snapshots,
        *record.environment.linked,
        *hidden_files(workbench.store, record),
        *workshop.places.inside(workbench.checkout),
    }
    return capture(workbench.store, view, record.tree, ignores, never_work)


def _prompt(ledger: Ledger, store: Store, record: Record) -> str:
    if record.origin is Origin.DRAFT:
        return draft_prompt(store, record)
    if record.origin is Origin.QUESTION:
        return question_prompt(store, record)
    began = record.rounds[-1].began
    brief = not record.opened.terms.model.tools
    correction = ""
    if began.correction:
        correction = prompts.correction_prompt(began.correction, began.feedback, record.spec, brief=brief)
    by_hand = told_to_the_worker(store, record)
    if len(record.rounds) > 1:  # the worker remembers the task
        return "\n\n".join(filter(None, [by_hand, correction]))
    task = prompts.task_prompt(
        record.spec,
        record.checks.values(),
        brief=brief,
        continuing=bool(record.opened.carried) and record.opened.start != record.base,
        may_add_tests=_may_add_tests(store, record),
    )
    earlier = [f"An earlier correction: {text}" for text in _earlier_corrections(ledger, record)]
    return "\n\n".join(filter(None, [task, *earlier, by_hand, correction]))


def _briefing(workshop: Workshop, record: Record, order: WorkOrder) -> str:
    store = workshop.workbench.store
    if not record.origin.makes_a_change or record.spec.live:  # its prompt has its own way of working
        return briefing(store, record, [], order.masker)
    runners = runners_of_round(workshop, record, order.sandbox) if record.checks else []
    way = prompts.way_of_working(may_add_tests=_may_add_tests(store, record))
    return f"{way}\n\n{briefing(store, record, runners, order.masker)}".strip()


def _may_add_tests(store: Store, record: Record) -> bool:
    return owns_a_place_for_tests(record.spec.owns, _files_below(store, record), record.opened.terms.tests)


def _files_below(store: Store, record: Record) -> Iterator[str]:
    """The files in the task's folders, and all of them if it has a glob. Listing a large tree takes a while."""
    for path in record.spec.owns:
        entry = store.lookup(record.tree, path)
        if entry and entry.mode == FOLDER:
            yield from (f"{path}/{name}" for name in store.paths(entry.oid))
        elif globs.is_glob(path):
            yield from store.paths(record.tree)


def _earlier_corrections(ledger: Ledger, record: Record) -> list[str]:
    """Those that the episodes before this one were given, oldest first."""
    corrections: list[str] = []
    while record.opened.lineage.link == "correction" and record.opened.lineage.parent:
        record = ledger.record(record.opened.lineage.parent)
        corrections[:0] = [round_.began.correction for round_ in record.rounds if round_.began.correction]
    return corrections


def _owned_files(store: Store, record: Record) -> list[str]:
    """For a model without tools: the files to show it, and those that it may create."""
    if record.origin is Origin.DRAFT:
        return [DRAFT_FILE]
    spec = record.spec
    existing = [path for path in store.paths(record.tree) if globs.covered(path, spec.owns)]
    named = [path for path in spec.owns if path != "." and not globs.is_glob(path)]
    to_create = [path for path in named if not store.lookup(record.tree, path)]
    hidden = hidden_files(store, record)
    return [path for path in (*existing, *to_create) if path not in hidden]
