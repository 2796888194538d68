"""From a spec to an episode on disk. Nothing is spent before the last line of `open_episode`."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field

from msgspec.structs import replace

from sol_kernel import disk, globs, runtime, workers
from sol_kernel.config import Budgets, Config, Model
from sol_kernel.ledger import budget
from sol_kernel.ledger import events as ev
from sol_kernel.ledger.record import Record
from sol_kernel.lifecycle import driver, integrity, moving, recovery
from sol_kernel.lifecycle.carrying import carry, require_files
from sol_kernel.lifecycle.preflight import Report, preflight
from sol_kernel.lifecycle.station import Station, masker_for
from sol_kernel.masking import MASK
from sol_kernel.money import dollars
from sol_kernel.packages import Pin
from sol_kernel.routing.rules import Decision
from sol_kernel.spec import Spec, bad, masked
from sol_kernel.vocabulary import Cause, Degradation, Outcome, Refusal, choose, counted, nearest
from sol_kernel.workspace import FOLDER, Entry, Store, head_of


@dataclass(frozen=True)
class Request:
    spec: Spec
    key: str | None = None  # finds the episode again, for a replay
    lineage: ev.Lineage = field(default_factory=ev.Lineage)
    starts: tuple[Record, ...] = ()  # work to build on, beside the spec's `start_from`
    began: ev.Began = field(default_factory=ev.Began)
    pin: Pin | None = None  # of the line, which never resolves its agent twice
    supersedes: str | None = None  # an episode that closes as this one opens
    failed: tuple[str, ...] = ()
    spent: tuple[float | None, ...] = ()
    avoid: tuple[str, ...] = ()  # models that are racing or unavailable, which is not failing
    may_escalate: bool = False
    batch_budget: float | None = None


@dataclass(frozen=True)
class Plan:
    """What a delegation would do."""

    spec: Spec
    decision: Decision
    report: Report
    pin: Pin | None

    @property
    def model(self) -> str:
        return self.decision.model

    @property
    def reason(self) -> str:
        return self.decision.reason

    @property
    def expected_cost(self) -> float | None:
        return self.decision.expected_cost

    def __repr__(self) -> str:
        head = f"{self.model} ({self.reason}; {counted(len(self.decision.candidates), 'candidate')})"
        rows = [f"  {e.model}: chance {e.chance:.0%}, cost {dollars(e.cost)}" for e in self.decision.estimates]
        return "\n".join([f"would use {head}, expected cost {dollars(self.expected_cost)}", *rows])


class NothingLeft(Exception):
    """No further model is worth trying."""


async def plan(station: Station, request: Request) -> Plan:
    await recovery.recover(station)
    report = await preflight(station, request.spec.check)
    spec = replace(request.spec, check=next(iter(report.checks)))
    if spec.model:
        spec = replace(spec, model=choose("model", spec.model, report.config.allowlist))
    library, pin = station.library(report.config), request.pin
    if not pin and (spec.required_tool or spec.agent):
        pin = library.resolve(spec.required_tool, spec.agent)
    allowed = (await runtime.offload(library.bind, pin)).agent.models if pin else ()

    unfit = dict(report.dropped)
    for selector, model in report.models.items():
        if spec.holdout and model.worker == "rlm":
            unfit[selector] = "an unconfined worker could read the holdout"
        elif pin and (model.worker not in ("builtin", "acp") or not model.tools):
            unfit[selector] = f"its worker cannot be bound to the agent {pin.agent}"
        elif allowed and selector not in allowed:
            unfit[selector] = "the package's agent does not list it"
    if not (fit := [s for s in report.models if s not in unfit]) or spec.model in unfit:
        why = "; ".join(f"{s}: {why}" for s, why in unfit.items() if spec.model in (None, s))
        cause = Cause.UNENFORCEABLE if "holdout" in why else Cause.NO_USABLE_MODEL
        raise Refusal(cause, f"No model can take this task ({why}).", "Mend that, or allow another model.")
    usable = _affordable(station, request, report, [selector for selector in fit if selector not in request.avoid])
    decision = station.router.route(
        report.config, spec, usable, request.failed, request.spent, may_escalate=request.may_escalate
    )
    if not decision:
        raise NothingLeft(
            "every model was tried" if set(usable) <= set(request.failed) else "no other model is worth its cost"
        )
    return Plan(spec, decision, report, pin)


def _budgets(config: Config, request: Request) -> Budgets:
    task = request.spec.budget or config.budget.task
    return replace(config.budget, task=task, batch=request.batch_budget or config.budget.batch)


def _affordable(station: Station, request: Request, report: Report, models: list[str]) -> list[str]:
    """The models whose round the budgets can pay for. Where that leaves no choice, opening refuses and says why."""
    caps = budget.caps(_budgets(report.config, request), request.lineage)
    fitting = [m for m in models if not budget.shortfall(station.ledger, caps, workers.round_price(report.models[m]))]
    asked_for = request.spec.model and request.spec.model not in request.failed
    return models if asked_for or set(fitting) <= set(request.failed) else fitting


async def rehearse(station: Station, request: Request) -> Plan:
    """Meet every refusal that opening would, and record nothing."""
    chosen = await plan(station, request)
    await runtime.offload(_opening, station, request, chosen, "rehearsal")
    return chosen


async def open_episode(station: Station, request: Request) -> str:
    commit = runtime.spawn(runtime.offload(head_of, station.checkout))
    chosen = await plan(station, request)
    episode = f"ep-{secrets.token_hex(4)}"
    while station.ledger.summary(episode):
        episode = f"ep-{secrets.token_hex(4)}"
    opened = replace(await runtime.offload(_opening, station, request, chosen, episode), commit=await commit)
    watched = (
        [await runtime.offload(integrity.watch, station, opened.snapshot.tree)]
        if opened.terms.model.worker == "rlm"
        else []
    )
    (lock := station.lock(episode)).acquire()
    try:
        with station.ledger.transaction(durable=True):
            if request.supersedes:
                station.ledger.append(request.supersedes, ev.Closed(Outcome.FIX_FIRST, "superseded", episode))
            station.ledger.append(episode, opened, request.began, *watched, key=request.key)
    except BaseException:
        lock.release()
        raise
    driver.start(station, episode, lock)
    if request.supersedes:
        await runtime.offload(disk.remove, station.memory(request.supersedes))
    return episode


def _opening(station: Station, request: Request, chosen: Plan, episode: str) -> ev.Opened:
    report, spec, config = chosen.report, chosen.spec, chosen.report.config
    check, environment = report.checks[spec.check or ""]
    spec = masked(spec, masker_for([*config.models.values(), *report.models.values()], config.sandbox, environment))
    was_masked = spec != chosen.spec
    lineage, starts = replace(request.lineage, line=request.lineage.line or episode), request.starts
    if spec.start_from and lineage.link != "correction":
        starts = (_earlier(station, spec.start_from), *starts)
    if starts and not lineage.link:
        lineage = replace(lineage, parent=starts[-1].id, link="start-from")

    start = report.snapshot.tree
    carried: dict[str, ev.Carried] = {}
    for earlier in starts:
        spec = replace(spec, holdout=_union(spec.holdout, earlier.spec.holdout))
        if not earlier.landed:
            start = carry(station, earlier, start, carried)
            carried |= {
                c.episode: c for c in (*earlier.opened.carried, ev.Carried(earlier.id, earlier.base, earlier.tree))
            }
            # Its work is judged again, as part of this episode's change.
            spec = replace(
                spec, owns=_union(spec.owns, earlier.spec.owns), allow=_union(spec.allow, earlier.spec.allow)
            )
    spec = _with_real_paths(station, spec, report, start)

    model = report.models[chosen.model]
    if spec.holdout and (model.worker == "rlm" or not check):
        raise Refusal(Cause.UNENFORCEABLE, "A holdout needs a check and a confined worker.", "Choose both, or drop it.")
    if spec.must_pass and not check:
        raise bad("must_pass needs a check.", "Name one.")
    reviewer = config.review_model if config.review_model in report.models else None
    terms = ev.Terms(
        model,
        check,
        report.project.protect,
        report.project.tests,
        (reviewer, report.models[reviewer]) if reviewer else None,
        config.sandbox,
        replace(config.limits, timeout=spec.timeout or config.limits.timeout),
        _budgets(config, request),
    )
    paid = {chosen.model: model} | dict([terms.reviewer] if terms.reviewer else [])
    degradations = report.degradations | _weaknesses(report, model) | _afford(station, terms, lineage, paid)
    if config.review_model and not reviewer:
        degradations[Degradation.REVIEW_FAILED] = "the review model is not usable"
    if was_masked:
        degradations[Degradation.TASK_MASKED] = f"the task held a secret, so it is stored and sent with {MASK} there"
    if lineage.link == "correction":
        degradations[Degradation.RESTART_ONLY] = "the worker keeps no context, so this correction started it anew"
    return ev.Opened(
        ev.LIFECYCLE,
        str(station.checkout),
        spec,
        chosen.decision,
        terms,
        report.snapshot,
        start,
        environment,
        lineage,
        len(report.models),
        tuple(carried.values()),
        any(_is_other_work(s, spec) for s in starts),
        chosen.pin,
        degradations,
    )


def _is_other_work(earlier: Record, spec: Spec) -> bool:
    """Whether leaving the earlier work as it is would leave this task undone."""
    return earlier.spec.task != spec.task or (earlier.opened.must_differ and earlier.tree == earlier.opened.start)


def _union(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*first, *second)))


def _earlier(station: Station, episode: str) -> Record:
    moving.follow_episode(station, episode)
    record = station.ledger.record(episode)
    require_files(record)
    if record.checkout != str(station.checkout):
        raise bad(f"{episode} belongs to another checkout.", "Start from one of this checkout's episodes.")
    if not record.settled:
        raise Refusal(Cause.BUSY, f"{episode} is still running.", "Wait for it first.")
    return record


def _with_real_paths(station: Station, spec: Spec, report: Report, tree: str) -> Spec:
    store = station.store
    for path in spec.owns:
        if why := report.snapshot.left_out.get(path):
            raise bad(f"{path!r} is left out of the workspace ({why}).", "Own another file, or `git add` this one.")
        if not store.lookup(tree, path) and (station.checkout / path).is_file():
            raise bad(
                f"{path!r} is ignored, or lies behind a link, so no worker sees it.", "Own a file that git would list."
            )
        if (actual := _in_its_own_case(store, report.snapshot.tree, path)) != path:
            raise bad(f"{path!r} differs from a path of the checkout only in letter case.", f"Did you mean {actual!r}?")
    if not spec.holdout:
        return spec
    files = store.paths(tree)
    for pattern in spec.holdout:
        if not any(globs.matches(file, pattern) for file in files):
            raise bad(
                f"The holdout {pattern!r} matches no file that git would list.",
                nearest(pattern, store.paths(report.snapshot.tree)[:5000]),
            )
    return replace(spec, holdout=tuple(file for file in files if globs.covered(file, spec.holdout)))


def _in_its_own_case(store: Store, tree: str, path: str) -> str:
    found: list[str] = []
    for name in path.split("/"):
        folder = store.lookup(tree, "/".join(found)) if found else Entry(FOLDER, tree)
        names = store.entries(folder.oid) if folder and folder.mode == FOLDER else {}
        found.append(name if name in names else next((n for n in names if n.casefold() == name.casefold()), name))
    return "/".join(found) if store.lookup(tree, "/".join(found)) else path


def _weaknesses(report: Report, model: Model) -> dict[Degradation, str]:
    if model.worker != "rlm":
        return {}
    return {Degradation.UNCONFINED: "the host runs this worker with your permissions", **report.host_degradations}


def _afford(station: Station, terms: ev.Terms, lineage: ev.Lineage, paid: dict[str, Model]) -> dict[Degradation, str]:
    if not (caps := budget.caps(terms.budget, lineage)):
        return {}
    for selector, model in paid.items():
        if not workers.is_priced(selector, model):
            remedy = f"State its price under [models.{selector!r}] in {station.places.config}, or drop the budget."
            raise Refusal(Cause.UNENFORCEABLE, f"A budget is set, but {selector} has no known price.", remedy)
    if shortfall := budget.shortfall(station.ledger, caps, workers.round_price(terms.model)):
        raise Refusal(Cause.OVER_BUDGET, shortfall, "Raise it.")
    if any(model.worker in ("rlm", "acp") for model in paid.values()):
        return {
            Degradation.BUDGET_APPROXIMATE: "an agent makes its own calls, so it is stopped only after it reports them"
        }
    return {}
