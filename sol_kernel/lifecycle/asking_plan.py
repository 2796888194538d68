"""Plans a question: preflight without checks, and the cheapest model that can read the files."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from sol_kernel.base import runtime
from sol_kernel.base.codes import Degradation
from sol_kernel.base.money import dollars
from sol_kernel.domain.config import Config, Project
from sol_kernel.domain.config_files import read_config
from sol_kernel.domain.decision import Decision
from sol_kernel.domain.rounds import Usage
from sol_kernel.domain.spec import Spec
from sol_kernel.lifecycle.preflight import report_on, require_a_safe_place, usable_models
from sol_kernel.lifecycle.request import Request
from sol_kernel.lifecycle.route import Plan, route
from sol_kernel.lifecycle.services import Services
from sol_kernel.routing.protocol import ONLY_ATTEMPT, Attempt, Routing
from sol_kernel.workers.kinds import Inspection

_USUAL_QUESTION = Usage(input=20_000, output=1000)  # by which prices for tokens and for rounds are compared


async def plan_question(services: Services, request: Request) -> Plan:
    """Raises a Refusal if no model can answer. sol.toml is not read, so a mistake in it stops no question."""
    places = services.places
    # An answer is never checked or reviewed, so the lack of either weakens nothing.
    config = replace(read_config(places.config, services.checkout), review_model=None)
    require_a_safe_place(places, services.scanner, services.checkout, config)
    report = await report_on(
        places,
        services.workbench,
        config=config,
        project=Project(),
        checks={},
        inspection=await usable_models(places, config, services.checkout, timeout=request.spec.timeout),
        snapshot=await runtime.offload(services.scanner.snapshot, config.limits.untracked_file_mb),
        needs_python=False,
    )
    report.degradations.pop(Degradation.UNVERIFIED, None)
    router = await runtime.offload(CheapestReader, report.inspection, named=bool(request.spec.model))
    return await route(request, report, router, services.ledger, services.workbench)


class CheapestReader(Routing):
    """No test tells a good answer from a bad one, so there is nothing to learn, and the price decides."""

    def __init__(self, inspection: Inspection, *, named: bool) -> None:
        """It blocks, since published prices are slow to load. They are left alone where there is no choice."""
        self._inspection = inspection
        has_a_choice = len(inspection.usable) > 1 and not named
        workers = inspection.usable.values() if has_a_choice else ()
        costs = {worker.selector: worker.cost_of_a_round(_USUAL_QUESTION) for worker in workers}
        self._costs = {selector: cost for selector, cost in costs.items() if cost is not None}

    def route(
        self, config: Config, spec: Spec, candidates: Sequence[str], attempt: Attempt = ONLY_ATTEMPT
    ) -> Decision | None:
        """Returns the model that was asked for, or else the cheapest of those best fitted to read."""
        model, reason = (spec.model, "asked for") if spec.model else self._cheapest(candidates)
        return Decision(model=model, reason=reason, candidates=tuple(candidates))

    def _cheapest(self, candidates: Sequence[str]) -> tuple[str, str]:
        """A model, and why it was chosen."""
        if len(candidates) == 1:
            return candidates[0], "the only usable model"
        workers = self._inspection.usable
        degradations = self._inspection.degradations
        merits: dict[str, Callable[[str], bool]] = {
            "can read files": lambda model: workers[model].model.tools,
            "runs confined": lambda model: workers[model].confined,
            "is not retired": lambda model: Degradation.MODEL_RETIRED not in degradations.get(model, {}),
        }
        deciding = []
        for merit, has_it in merits.items():
            fitter = list(filter(has_it, candidates))
            if fitter and len(fitter) < len(candidates):
                candidates = fitter
                deciding.append(merit)
        kind = f"model that {' and '.join(deciding)}" if deciding else "model"
        priced = [model for model in candidates if model in self._costs]
        if not priced:
            return candidates[0], f"the first {kind}, since no price is known"
        cheapest = min(priced, key=self._costs.__getitem__)
        among = "" if len(priced) == len(candidates) else ", of those with a known price"
        return cheapest, f"the cheapest {kind}{among}: about {dollars(self._costs[cheapest])} a question"
