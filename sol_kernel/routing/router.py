"""Choose the next model for a task from the outcomes seen so far."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A model's chance on this task, and its expected cost in dollars (None while no cost is known)."""

    model: str
    chance: float
    cost: float | None


@dataclass(frozen=True)
class Choice:
    """One attempt to make, and what was known when it was chosen."""

    model: str
    cost_limit: float | None = None
    domain: str | None = None
    difficulty: str | None = None
    failed: tuple[str, ...] = ()
    probability: float = 1.0
    estimates: tuple[Estimate, ...] = ()


class Router:
    """Learns which models are worth trying. `allowlist` is ordered cheapest first."""

    def __init__(self, allowlist: Sequence[str], *, seed: int = 0, value: float | None = None) -> None:
        if isinstance(allowlist, str) or not allowlist or len(set(allowlist)) != len(allowlist):
            raise ValueError(f"allowlist must list one or more distinct models, got {allowlist!r}")
        if value is not None and not 0 < value < math.inf:
            raise ValueError(f"value must be a positive number of dollars, got {value!r}")
        self.allowlist = tuple(allowlist)
        self.seed = seed
        self.value = value
        self._outcomes: dict[str, list[bool]] = {model: [] for model in allowlist}
        self._costs: dict[str, list[float]] = {model: [] for model in allowlist}

    def estimates(
        self, *, domain: str | None = None, difficulty: str | None = None, failed: Sequence[str] = ()
    ) -> tuple[Estimate, ...]:
        """Each model that has not failed this task, in allowlist order."""
        return tuple(
            Estimate(model, (sum(seen) + 1) / (len(seen) + 2), sum(costs) / len(costs) if costs else None)
            for (model, seen), costs in zip(self._outcomes.items(), self._costs.values(), strict=True)
            if model not in failed
        )

    def choose(
        self,
        *,
        domain: str | None = None,
        difficulty: str | None = None,
        failed: Sequence[str] = (),
        among: Collection[str] | None = None,
    ) -> Choice | None:
        """The next attempt, or None to stop."""
        estimates = tuple(e for e in self.estimates(failed=failed) if among is None or e.model in among)
        if not estimates:
            return None
        pick = next((e for e in estimates if e.chance > 0.15), estimates[-1])
        return Choice(pick.model, None, domain, difficulty, tuple(failed), 1.0, estimates)

    def observe(self, choice: Choice, *, accepted: bool, cost: float | None) -> None:
        """Learn from one attempt."""
        if choice.model in self._outcomes:
            self._outcomes[choice.model].append(accepted)
            if cost is not None:
                self._costs[choice.model].append(cost)
