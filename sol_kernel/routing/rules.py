"""Routing by what the operator and the orchestrator said."""

from __future__ import annotations

from collections.abc import Sequence

from sol_kernel.config import Prior, Value
from sol_kernel.routing.router import Estimate


class Decision(Value, frozen=True):
    model: str
    reason: str
    candidates: tuple[str, ...] = ()
    estimates: tuple[Estimate, ...] = ()
    probability: float = 1.0
    cost_limit: float | None = None
    failed: tuple[str, ...] = ()  # the models that had already failed the task
    spent: tuple[float | None, ...] = ()  # what each of those cost

    @property
    def expected_cost(self) -> float | None:
        return next((estimate.cost for estimate in self.estimates if estimate.model == self.model), None)


def by_rule(prior: Prior, candidates: Sequence[str], domain: str | None, difficulty: str | None) -> Decision | None:
    """The first rule that matches and whose model is a candidate."""
    for number, rule in enumerate(prior.rules, 1):
        fits = rule.domain.casefold() in ("*", domain) and rule.difficulty.casefold() in ("*", difficulty)
        if fits and rule.model in candidates:
            return Decision(rule.model, f"rule {number}", tuple(candidates))
    return None


def by_default(prior: Prior, candidates: Sequence[str]) -> Decision:
    if prior.default and prior.default in candidates:
        return Decision(prior.default, "the default", tuple(candidates))
    return Decision(candidates[0], "first usable model", tuple(candidates))
