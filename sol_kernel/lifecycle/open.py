"""From a plan to an episode on disk. Nothing here spends."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import CloseReason, Degradation, Grade, Outcome, RefusalCode
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.base.secret_rules.hit import MASK
from sol_kernel.domain import events as ev
from sol_kernel.domain.config import Check, Project
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.spec import Spec
from sol_kernel.ledger import budget
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.lifecycle.maskers import masked_spec
from sol_kernel.lifecycle.preflight import PreflightReport
from sol_kernel.lifecycle.request import Request
from sol_kernel.lifecycle.route import Plan
from sol_kernel.lifecycle.rules_before import inherited
from sol_kernel.lifecycle.services import Services
from sol_kernel.lifecycle.starting_point import starting_point
from sol_kernel.lifecycle.trial import require_a_report
from sol_kernel.live.inputs import Inputs
from sol_kernel.workers.protocol import Worker
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.usergit import head_of


async def open_episode(services: Services, request: Request, plan: Plan) -> tuple[str, disk.Lock]:
    """Record a new episode. Returns its id, and its lock, which the caller now holds."""
    ledger = services.ledger
    episode = new_id(ledger)
    commit = runtime.spawn(runtime.offload(head_of, services.checkout))
    opened = await runtime.offload(opening_event, ledger, services.store, request, plan, episode)
    await require_a_report(services.workbench, ledger, plan.report, opened.spec)
    events: list[ev.Event] = [replace(opened, commit=await commit), request.began]
    if not plan.report.inspection.usable[plan.model].confined:
        files = opened.snapshot
        if opened.spec.cell_file:  # its tree is not the checkout's
            files = await runtime.offload(services.scanner.snapshot, opened.terms.limits.untracked_file_mb)
        events.append(await runtime.offload(services.watcher.watch, files.tree))
    lock = record_opening(
        services, episode, events, key=request.key, supersedes=request.supersedes, inputs=request.inputs
    )
    return episode, lock


def record_opening(
    services: Services,
    episode: str,
    events: Sequence[ev.Event],
    *,
    key: str | None = None,
    supersedes: str | None = None,
    inputs: Inputs | None = None,
) -> disk.Lock:
    """Write an episode's first events, and close the one that it supersedes. Returns its lock, which is then held."""
    ledger = services.ledger
    lock = services.places.lock(episode)
    lock.acquire()
    try:
        if inputs:
            inputs.share_with(services.places.inputs(episode))
        with ledger.transaction(durable=True):
            if supersedes:
                superseded = ev.Closed(outcome=Outcome.FIX_FIRST, reason=CloseReason.SUPERSEDED, successor=episode)
                ledger.append(supersedes, superseded)
            ledger.append(episode, *events, key=key)
    except BaseException:
        disk.remove(services.places.memory(episode))
        lock.release()
        raise
    if supersedes:
        runtime.spawn(runtime.offload(disk.remove, services.places.memory(supersedes)))
    return lock


def new_id(ledger: Ledger) -> str:
    while True:
        episode = f"ep-{secrets.token_hex(4)}"
        if not ledger.summary(episode):
            return episode


def opening_event(ledger: Ledger, store: Store, request: Request, plan: Plan, episode: str) -> ev.Opened:
    """The event that would open the episode. It records nothing, and raises each Refusal that opening can."""
    report = plan.report
    worker = report.inspection.usable[plan.model]
    spec = masked_spec(plan.spec, report.masker)
    start = starting_point(ledger, store, request, spec, report)
    if start.spec.holdout and not (worker.confined and report.checks):
        problem = "A holdout needs a check and a confined worker."
        raise Refusal(RefusalCode.UNENFORCEABLE, problem, "Choose both, or drop it.")
    require_a_check(report.checks, must_pass=spec.must_pass)

    lineage = replace(request.lineage, line=request.lineage.line or episode)
    if start.parent and not lineage.link:
        lineage = replace(lineage, parent=start.parent, link="start-from")
    config = report.config
    reviewer = report.inspection.usable.get(config.review_model or "") if request.origin is Origin.DELEGATED else None
    if reviewer and not reviewer.confined and spec.has_private_inputs:
        reviewer = None
    terms = ev.Terms(
        model=worker.model,
        checks=report.checks,
        protect=report.project.protect,
        tests=report.project.tests,
        reviewer=(reviewer.selector, reviewer.model) if reviewer else None,
        sandbox=config.sandbox,
        limits=replace(config.limits, timeout=spec.timeout or config.limits.timeout),
        budget=request.budgets(config),
    )
    degradations = _degradations(report, worker, lineage)
    if config.review_model and not reviewer and spec.has_private_inputs:
        degradations.setdefault(Degradation.REVIEW_FAILED, "an unconfined reviewer could read your values")
    if caps := budget.caps(terms.budget, lineage):
        paid = [worker, reviewer] if reviewer else [worker]
        _require_prices(paid, report.places)
        if shortfall := budget.shortfall(ledger, caps, worker.round_price):
            raise Refusal(RefusalCode.OVER_BUDGET, shortfall, "Raise it.")
        if any(payee.makes_own_calls for payee in paid):
            why = "an agent makes its own calls, so it is stopped only after it reports them"
            degradations[Degradation.BUDGET_APPROXIMATE] = why
    degradations |= masking_degradation(plan.spec, spec)
    earlier_rules, excused = inherited(start.earlier, report.rules)
    return ev.Opened(
        lifecycle=ev.LIFECYCLE,
        checkout=str(report.checkout),
        origin=request.origin,
        spec=with_required_grade(start.spec, report.project),
        decision=plan.decision,
        terms=terms,
        snapshot=report.snapshot,
        start=start.tree,
        environment=report.environment,
        lineage=lineage,
        surviving=len(report.inspection.usable),
        carried=start.carried,
        revisions=_revisions_of(ledger, start.carried),
        must_differ=start.must_differ,
        pin=plan.pin,
        degradations=degradations,
        rules=(*earlier_rules, *report.rules.marks),
        excused_rules=tuple(dict.fromkeys(excused)),
    )


def _revisions_of(ledger: Ledger, carried: Iterable[ev.Carried]) -> tuple[ev.Revised, ...]:
    """What the orchestrator dropped or edited in the unshipped work that an episode starts from."""
    records = [ledger.record(earlier.episode) for earlier in carried]
    return tuple(revision for record in records if not record.landed for revision in record.own_revisions)


def with_required_grade(spec: Spec, project: Project) -> Spec:
    """The task's own `require` outranks that of sol.toml."""
    if spec.require or not project.require:
        return spec
    return replace(spec, require=Grade(project.require))


def masking_degradation(asked: Spec, stored: Spec) -> dict[Degradation, str]:
    if stored == asked:
        return {}
    return {Degradation.TASK_MASKED: f"the task held a secret, so it is stored and sent with {MASK} there"}


def require_a_check(checks: Mapping[str, Check], **options: Sequence[str]) -> None:
    """Raises a Refusal if one of these options is given, and there is no check to hold the work to it."""
    for name, value in options.items():
        if value and not checks:
            raise bad_input(f"{name} needs a check.", "Name one.")


def _degradations(report: PreflightReport, worker: Worker, lineage: ev.Lineage) -> dict[Degradation, str]:
    found = dict(report.degradations)
    if not worker.confined:
        found[Degradation.UNCONFINED] = "the host runs this worker with your permissions"
    found |= report.inspection.degradations.get(worker.selector, {})
    if report.config.review_model and report.config.review_model not in report.inspection.usable:
        found[Degradation.REVIEW_FAILED] = "the review model is not usable"
    if lineage.link == "correction":
        found[Degradation.RESTART_ONLY] = "the worker keeps no context, so this correction started it anew"
    return found


def _require_prices(workers: Iterable[Worker], places: Places) -> None:
    for worker in workers:
        if not worker.is_priced():
            problem = f"A budget is set, but {worker.selector} has no known price."
            remedy = f"State its price under [models.{worker.selector!r}] in {places.config}, or drop the budget."
            raise Refusal(RefusalCode.UNENFORCEABLE, problem, remedy)
