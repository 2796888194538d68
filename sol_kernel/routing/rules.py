"""Routing by what the operator and the orchestrator said."""

from __future__ import annotations

from collections.abc import Sequence

from sol_kernel.domain.config import Config, Prior
from sol_kernel.domain.decision import Decision
from sol_kernel.domain.spec import Spec
from sol_kernel.routing.protocol import ONLY_ATTEMPT, Attempt, Routing

THE_DEFAULT = "the default"


class Rules(Routing):
    def route(
        self, config: Config, spec: Spec, candidates: Sequence[str], attempt: Attempt = ONLY_ATTEMPT
    ) -> Decision | None:
        """Returns the model that was asked for, else that of the first matching rule, else None."""
        if spec.model and spec.model in candidates:
            return Decision(model=spec.model, reason="asked for", candidates=tuple(candidates))
        return by_rule(config.routing_prior, candidates, spec.domain, spec.difficulty)


def by_rule(prior: Prior, candidates: Sequence[str], domain: str | None, difficulty: str | None) -> Decision | None:
    """Returns the decision of the first rule that matches and whose model is a candidate."""
    for number, rule in enumerate(prior.rules, 1):
        fits = rule.domain.casefold() in ("*", domain) and rule.difficulty.casefold() in ("*", difficulty)
        if fits and rule.model in candidates:
            return Decision(model=rule.model, reason=f"rule {number}", candidates=tuple(candidates))
    return None


def by_default(prior: Prior, candidates: Sequence[str]) -> Decision:
    if prior.default and prior.default in candidates:
        return Decision(model=prior.default, reason=THE_DEFAULT, candidates=tuple(candidates))
    return Decision(model=candidates[0], reason="first usable model", candidates=tuple(candidates))
