"""One delegation, from its spec to its judgement. `decide.py` and `ship.py` take it from there.

An episode's state is a fold of its events, and `run_round` goes on from whatever state it finds. So a first round, a
correction, an amendment and a recovery after a crash are all the same code.
"""

from __future__ import annotations

import functools

from sol_kernel.base import disk, runtime
from sol_kernel.domain.findings import Judgement
from sol_kernel.domain.origin import Origin
from sol_kernel.lifecycle import asking, drafting, drive, move, recover, work
from sol_kernel.lifecycle.asking_plan import plan_question
from sol_kernel.lifecycle.assess import assess
from sol_kernel.lifecycle.open import open_episode, opening_event
from sol_kernel.lifecycle.preflight import preflight
from sol_kernel.lifecycle.request import Request
from sol_kernel.lifecycle.route import Plan, route
from sol_kernel.lifecycle.running import RunningEpisode
from sol_kernel.lifecycle.services import Services
from sol_kernel.lifecycle.starting_point import with_inherited_tests
from sol_kernel.lifecycle.trial import require_a_report
from sol_kernel.sandbox.probe import find_sandbox

_TRYING_THE_SET_UP = "running the check first, since it is new here"


async def delegate(services: Services, request: Request) -> str:
    """Open an episode, start its first round in the background, and return its id. A Refusal spends nothing."""
    plan = await make_plan(services, request)  # preflight, snapshot, route
    episode, lock = await open_episode(services, request, plan)  # on disk before any worker starts
    start_round(services, episode, lock)
    return episode


async def run_round(services: Services, episode: str, running: RunningEpisode) -> Judgement:
    """Run the worker, unless this round's work is already recorded. Then judge the work."""
    record = services.ledger.record(episode)
    sandbox = await find_sandbox(record.opened.terms.sandbox.backend, services.places.cache)
    # Meanwhile, run the check on the base and watch for a cancellation.
    async with drive.beside_the_round(services, record, sandbox, running) as stoppers:
        if not record.worked:
            running.activity = _TRYING_THE_SET_UP
            await stoppers.until_worth_starting()  # at once, if these checks have run here before
            running.activity = ""
            attempt = await work.attempt(services.workshop, record, sandbox, running, stoppers.of_the_worker)
            record = await work.keep(services.workshop, services.watcher, record, attempt)  # captures the tree
        if record.origin is Origin.QUESTION:
            return await asking.examine(services.workshop, record)
        if record.origin is Origin.DRAFT:
            return await drafting.examine(services.workshop, record, sandbox, stoppers.cancelled)
        # Gates, check, analyses and review.
        return await assess(services.workshop, record, sandbox, stoppers.cancelled, running.note_failure)


async def make_plan(services: Services, request: Request) -> Plan:
    """What a delegation would do. Raises a Refusal if it cannot work, and NothingLeft if no model is worth trying."""
    await runtime.offload(recover.tidy, services.journal, services.views, services.ledger)
    if request.origin is Origin.QUESTION:
        return await plan_question(services, request)
    if request.spec.start_from:
        move.follow_episode(services, request.spec.start_from)
    request = with_inherited_tests(services.ledger, request, services.checkout)
    needs_python = request.spec.has_hidden_tests or request.origin is Origin.DRAFT
    report = await preflight(
        services.places,
        services.scanner,
        services.workbench,
        request.spec.checks,
        needs_python=needs_python,
        timeout=request.spec.timeout,
        live=request.spec.live,
    )
    return await route(request, report, services.router, services.ledger, services.workbench)


async def rehearse(services: Services, request: Request) -> Plan:
    """Meet every refusal that `delegate` would, and record nothing."""
    plan = await make_plan(services, request)
    opened = await runtime.offload(opening_event, services.ledger, services.store, request, plan, "rehearsal")
    await require_a_report(services.workbench, services.ledger, plan.report, opened.spec)
    return plan


def start_round(services: Services, episode: str, lock: disk.Lock, *, adopted: bool = False) -> None:
    """Have `drive.py` call `run_round` in the background, and record the judgement that it returns.

    The caller hands over the episode's lock.
    """
    drive.start(services, episode, lock, functools.partial(run_round, services, episode), adopted=adopted)
