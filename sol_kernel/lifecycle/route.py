"""Chooses the model for a request, among those that can take it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sol_kernel.base import runtime
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.money import dollars
from sol_kernel.base.refusal import Refusal, choose
from sol_kernel.base.wording import counted
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.config import Config
from sol_kernel.domain.decision import Decision
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.pin import Pin
from sol_kernel.domain.rules import RuleKind
from sol_kernel.domain.spec import Spec
from sol_kernel.ledger import budget
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.lifecycle.preflight import PreflightReport, reasons_for
from sol_kernel.lifecycle.request import Request
from sol_kernel.lifecycle.rules_before import chosen_by_rule, require_consent
from sol_kernel.lifecycle.starting_point import starting_point
from sol_kernel.lifecycle.tested import is_tested
from sol_kernel.lifecycle.trial import Trial
from sol_kernel.packages.binding import Binding
from sol_kernel.packages.library import library_for
from sol_kernel.routing.protocol import Attempt, Routing
from sol_kernel.workers.kinds import Inspection
from sol_kernel.workers.protocol import Worker


@dataclass(frozen=True, repr=False, kw_only=True)
class Plan:
    """What a delegation would do."""

    spec: Spec
    decision: Decision
    report: PreflightReport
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

    @property
    def tested(self) -> bool:
        """Whether the task is known to have a test of the user's to satisfy."""
        return bool(self.decision.tested)

    @property
    def cost_with_test(self) -> float | None:
        """The expected cost if the task had a test. None if it has one, or no saving is known."""
        return self.decision.cost_with_test

    def __repr__(self) -> str:
        choice = f"{self.model} ({self.reason}; {counted(len(self.decision.candidates), 'candidate')})"
        lines = [f"would use {choice}, expected cost {dollars(self.expected_cost)}"]
        for estimate in self.decision.estimates:
            lines.append(f"  {estimate.model}: chance {estimate.chance:.0%}, cost {dollars(estimate.cost)}")
        if self.decision.saving:
            lines.append(self.decision.saving)
        return "\n".join(lines)


class NothingLeft(Exception):
    """No further model is worth trying."""


async def route(
    request: Request, report: PreflightReport, router: Routing, ledger: Ledger, workbench: Workbench
) -> Plan:
    """Raises a Refusal if no model can take the task, and NothingLeft if none that is left is worth trying."""
    config = report.config
    spec = replace(request.spec, check=report.check_of_the_spec)
    if spec.model:
        spec = replace(spec, model=choose("model", spec.model, config.allowlist))
    await _ask_the_rules(request, spec, report, ledger, workbench)
    library = library_for(report.places, config)
    pin = request.pin
    if not pin and (spec.required_tool or spec.agent):
        pin = library.resolve(spec.required_tool, spec.agent)
    binding = await runtime.offload(library.bind, pin) if pin else None

    fit = [worker for worker in _fit_workers(spec, report.inspection, binding) if worker.selector not in request.avoid]
    usable = _affordable(fit, request, config, ledger)
    candidates = [model for model in usable if model not in request.failed]
    if not candidates:
        raise NothingLeft("every model was tried")
    ruled = None
    if spec.model not in candidates and report.rules.of_kind(RuleKind.ROUTE):
        ruled = await chosen_by_rule(report.rules, spec, request.origin, candidates, report.masker)
    routed = replace(spec, model=ruled[0]) if ruled else spec  # to the router, it is a model that was asked for
    has_a_choice = len(candidates) > 1 and routed.model not in candidates and request.origin is Origin.DELEGATED
    required = spec.require or report.project.require
    tested = await is_tested(Trial(workbench, ledger, report), spec, required=required, may_run=has_a_choice)
    attempt = Attempt(failed=request.failed, spent=request.spent, may_escalate=request.may_escalate, tested=tested)
    decision = router.route(config, routed, candidates, attempt)
    if not decision:
        raise NothingLeft("no other model is worth its cost")
    if ruled:
        decision = replace(decision, reason=f"chosen by the rule {ruled[1]}")
    if request.origin is not Origin.DELEGATED:  # it can be given no test
        decision = replace(decision, cost_with_test=None)
    return Plan(spec=spec, decision=decision, report=report, pin=pin)


async def _ask_the_rules(
    request: Request, spec: Spec, report: PreflightReport, ledger: Ledger, workbench: Workbench
) -> None:
    if not report.rules.of_kind(RuleKind.PREFLIGHT):
        return
    if spec.start_from or request.starts:  # it will own what that work owns
        spec = (await runtime.offload(starting_point, ledger, workbench.store, request, spec, report)).spec
    await require_consent(report.rules, spec, request.origin, report.masker, asked=request.consented)


def _fit_workers(spec: Spec, inspection: Inspection, binding: Binding | None) -> list[Worker]:
    """The workers that can take this task. Raises a Refusal if there is none, or the chosen one cannot."""
    unfit = dict(inspection.dropped)
    hidden = "the holdout" if spec.holdout else "your values, which takes share=True"
    would_see_too_much = set()
    for selector, worker in inspection.usable.items():
        if (spec.holdout or spec.has_private_inputs) and not worker.confined:
            unfit[selector] = f"an unconfined worker could read {hidden}"
            would_see_too_much.add(selector)
        elif binding and not worker.takes_packages:
            unfit[selector] = f"its worker cannot be bound to the agent {binding.name}"
        elif binding and binding.agent.models and selector not in binding.agent.models:
            unfit[selector] = "the package's agent does not list it"
    fit = [worker for selector, worker in inspection.usable.items() if selector not in unfit]
    if fit and spec.model not in unfit:
        return fit
    wanted = {selector: why for selector, why in unfit.items() if spec.model in (None, selector)}
    code = RefusalCode.UNENFORCEABLE if would_see_too_much & wanted.keys() else RefusalCode.NO_USABLE_MODEL
    raise Refusal(code, f"No model can take this task ({reasons_for(wanted)}).", "Fix that, or allow another model.")


def _affordable(workers: Sequence[Worker], request: Request, config: Config, ledger: Ledger) -> list[str]:
    """The models whose round the budgets can pay for. Where that leaves no choice, opening refuses and says why."""
    caps = budget.caps(request.budgets(config), request.lineage)
    fitting = [worker.selector for worker in workers if not budget.shortfall(ledger, caps, worker.round_price)]
    one_is_asked_for = request.spec.model and request.spec.model not in request.failed
    if one_is_asked_for or set(fitting) <= set(request.failed):
        return [worker.selector for worker in workers]
    return fitting
