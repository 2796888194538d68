"""Routing by what the operator and the orchestrator said."""

from __future__ import annotations

from collections.abc import Sequence

from sol_kernel.domain.config import Prior
from sol_kernel.domain.decision import Decision


def by_rule(prior: Prior, candidates: Sequence[str], domain: str | None, difficulty: str | None) -> Decision | None:
    """The first rule that matches and whose model is a candidate."""
    for number, rule in enumerate(prior.rules, 1):
        fits = rule.domain.casefold() in ("*", domain) and rule.difficulty.casefold() in ("*", difficulty)
        if fits and rule.model in candidates:
            return Decision(model=rule.model, reason=f"rule {number}", candidates=tuple(candidates))
    return None


def by_default(prior: Prior, candidates: Sequence[str]) -> Decision:
    if prior.default and prior.default in candidates:
        return Decision(model=prior.default, reason="the default", candidates=tuple(candidates))
    return Decision(model=candidates[0], reason="first usable model", candidates=tuple(candidates))
