"""Runs a worker in its own workspace, and captures what it did however it ends."""

from __future__ import annotations

import asyncio
import dataclasses
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from typing import Literal

from msgspec.structs import replace

from sol_kernel import disk, globs, runtime, sandbox, workers
from sol_kernel.checks import confine
from sol_kernel.config import Model, read_config
from sol_kernel.evidence.fence import one_line
from sol_kernel.ledger import budget
from sol_kernel.ledger import events as ev
from sol_kernel.ledger.record import Record
from sol_kernel.lifecycle import integrity
from sol_kernel.lifecycle.station import Drive, Station
from sol_kernel.packages import Binding
from sol_kernel.vocabulary import Cause, Ending, Refusal
from sol_kernel.workers import Reply, Turn
from sol_kernel.workspace import Capture, Ignores, View, ViewDamaged, capture

Stoppers = Sequence[asyncio.Task[Ending]]  # each ends the round if it finishes, with the ending that it returns


@asynccontextmanager
async def turn_for(
    station: Station,
    record: Record,
    jail: sandbox.Sandbox,
    role: Literal["worker", "reviewer"],
    who: tuple[str, Model],
    prompt: str,
    show: Callable[[str], None],
    adopting: bool = False,
) -> AsyncIterator[Turn]:
    """A turn built from a list of what any worker may have. A package is bound afterwards, or not at all."""
    terms, (selector, model), reviewing = record.opened.terms, who, role == "reviewer"
    # An overlay exists only inside one sandbox, but a host's child has none, and a package's server has its own.
    overlay = jail.overlays and model.worker != "rlm" and not record.opened.pin
    name = f"{record.id}-review-{len(record.reviews)}" if reviewing else record.id
    opening: AbstractContextManager[View] = station.views.open(
        record.tree, record.base, overlay=overlay, hidden=record.spec.holdout, episode=None if reviewing else record.id
    )
    if adopting and (left := station.views.left_by(record.id)):
        opening = nullcontext(left)
    async with (
        runtime.entered(opening) as view,
        runtime.entered(
            confine(view, record.environment, terms.sandbox, station.copies, station.checkout, station.places.private)
        ) as box,
    ):
        masker = station.masker(record)
        yield Turn(
            name,
            selector,
            model,
            prompt,
            jail,
            dataclasses.replace(box, frozen=reviewing),
            station.memory(record.id, name),
            budget.LedgerMeter(station.ledger, record, role),
            masker,
            terms.limits.turns,
            lambda text: show(one_line(masker.mask(text))),
            adopting=adopting,
        )


async def work(
    station: Station, record: Record, jail: sandbox.Sandbox, drive: Drive, stoppers: Stoppers, adopting: bool
) -> Record:
    model, began = record.opened.terms.model, time.monotonic()
    reply = Reply(Ending.SPAWN_FAILED)

    def show(activity: str) -> None:
        drive.activity = activity

    try:
        binding = await runtime.offload(bind, station, record)
        async with turn_for(
            station, record, jail, "worker", (record.model, model), _prompt(station, record), show, adopting
        ) as turn:
            if not model.tools:
                turn.files = await runtime.offload(_owned_files, station, record)
            ending = await _supervise(turn, binding, record, stoppers)
            reply = turn.reply(ending)
            disk.save(turn.box.run / "reply.json", reply)
    except Exception as error:  # whatever kept the worker from running, the episode must still end, with its work
        if not isinstance(error, Refusal):
            runtime.log.exception("The worker of %s could not be run.", record.id)
        pin_broke = isinstance(error, Refusal) and error.code is Cause.PIN_BROKEN
        if reply.ending is Ending.SPAWN_FAILED:
            text = station.masker(record).mask(f"{type(error).__name__}: {error}")
            reply = Reply(Ending.PIN_BROKEN if pin_broke else Ending.SPAWN_FAILED, text)
    return await _finish(station, record, reply, None if adopting else time.monotonic() - began)


async def salvage(station: Station, record: Record) -> Record:
    """Keep what a dead kernel's worker had done. The worker is not started again: that would spend unasked."""
    budget.write_off(station.ledger, record.id)
    reply = None
    if view := station.views.left_by(record.id):
        await runtime.offload(sandbox.reap, view.run)
        reply = disk.load(view.run / "reply.json", Reply)
    return await _finish(station, record, reply or Reply(Ending.INTERRUPTED), None)


async def _finish(station: Station, record: Record, reply: Reply, seconds: float | None) -> Record:
    def collect() -> ev.Worked:
        strays = integrity.strays(station, record)
        try:
            return ev.Worked(reply, _capture(station, record, reply), seconds, strays)
        except ViewDamaged as damage:
            why = f"[the cache lost part of the workspace, so this round's work was not kept: {damage}]"
            lost = replace(reply, ending=Ending.INTERRUPTED, text=f"{reply.text}\n{why}".strip())
            return ev.Worked(lost, Capture(record.tree), seconds, strays)

    record = station.ledger.append(record.id, await runtime.offload(collect))
    # What an unconfined worker started may still be writing there.
    reuse = not record.unconfined and not (record.worked and record.worked.capture.too_large)
    await runtime.offload(station.views.release, record.id, reuse=reuse)
    return record


def _capture(station: Station, record: Record, reply: Reply) -> Capture:
    """The worker's tree. Raises ViewDamaged if its view is not as the worker left it."""
    view = station.views.left_by(record.id)
    if not view:
        if reply.ending is Ending.FINISHED:
            raise ViewDamaged("all of it is gone")
        return Capture(record.tree)
    ignores = Ignores(station.store, record.base, station.checkout, workers.litter_of(record.opened.terms.model))
    environment = record.environment
    state = station.places.inside(station.checkout)
    foreign = {*environment.snapshots, *environment.linked, *record.spec.holdout, *state}
    return capture(station.store, view, record.tree, ignores, foreign)


def bind(station: Station, record: Record) -> Binding | None:
    """Verify and authorise the episode's pin. Once that has failed, it fails for good."""
    if not (pin := record.opened.pin):
        return None
    if record.unpinned:
        raise Refusal(Cause.PIN_BROKEN, record.unpinned.reason, "Delegate a new task.")
    library = station.library(read_config(station.places.config))
    try:
        return library.bind(pin)
    except Refusal as refusal:
        station.ledger.append(record.id, ev.Unpinned(refusal.problem))
        raise


async def _supervise(turn: Turn, binding: Binding | None, record: Record, stoppers: Stoppers) -> Ending:
    if done := [stopper for stopper in stoppers if stopper.done()]:
        return done[0].result()
    running = runtime.spawn(_run_bound(turn, binding, record) if binding else workers.run_worker(turn))
    left = record.opened.terms.limits.timeout - (time.time() - record.rounds[-1].at if turn.adopting else 0)
    try:
        first, _ = await asyncio.wait(
            [running, *stoppers], timeout=max(left, 5 * turn.adopting), return_when=asyncio.FIRST_COMPLETED
        )
    finally:
        await runtime.stop(running)
    return (running if running in first else first.pop()).result() if first else Ending.TIMEOUT


async def _run_bound(turn: Turn, binding: Binding, record: Record) -> Ending:
    from sol_kernel.packages.server import ServerFailed, serve

    plain_box, first_tool = turn.box, binding.agent.first_tool
    turn.role = binding.role
    turn.box = dataclasses.replace(plain_box, read_only=(*plain_box.read_only, *binding.skill_folders))
    if not binding.agent.tools:
        return await workers.run_worker(turn)
    try:
        async with serve(binding, turn.sandbox, plain_box, turn.masker) as server:
            turn.tools = server
            ending = await server.guard(workers.run_worker(turn))
            forgotten = first_tool and first_tool not in server.called | record.tools_called
            if ending is Ending.FINISHED and forgotten and workers.can_resume(turn.memory):
                turn.prompt = (
                    f"Your work does not count until you call the tool {first_tool}. Call it, then check your work."
                )
                ending = await server.guard(workers.run_worker(turn))
            return ending
    except ServerFailed as failure:
        turn.text = str(failure)
        return Ending.SERVER_FAILED if turn.tools else Ending.SPAWN_FAILED


def _prompt(station: Station, record: Record) -> str:
    began, spec = record.rounds[-1].began, record.spec
    correction = workers.correction_prompt(began.correction, began.feedback, spec) if began.correction else ""
    if len(record.rounds) > 1:
        return correction
    earlier: list[str] = []
    link = record
    while link.opened.lineage.link == "correction" and link.opened.lineage.parent:
        link = station.ledger.record(link.opened.lineage.parent)
        earlier = [f"An earlier correction: {r.began.correction}" for r in link.rounds if r.began.correction] + earlier
    continuing = record.opened.start != record.base
    task = workers.task_prompt(spec, record.check, brief=not record.opened.terms.model.tools, continuing=continuing)
    return "\n\n".join(filter(None, [task, *earlier, correction]))


def _owned_files(station: Station, record: Record) -> list[str]:
    spec, store = record.spec, station.store
    existing = [path for path in store.paths(record.tree) if globs.covered(path, spec.owns)]
    to_create = [
        path for path in spec.owns if path != "." and not globs.is_glob(path) and not store.lookup(record.tree, path)
    ]
    return [path for path in (*existing, *to_create) if path not in spec.holdout]
