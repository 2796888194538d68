"""Which model was chosen for a task, and why."""

from __future__ import annotations

from dataclasses import dataclass

from sol_kernel.base.money import dollars
from sol_kernel.base.value import Value


@dataclass(frozen=True)
class Estimate:
    """A model's chance on this task, and its expected cost in dollars with no limit (None while no cost is known)."""

    model: str
    chance: float
    cost: float | None


class Decision(Value, frozen=True, kw_only=True):
    model: str
    reason: str
    candidates: tuple[str, ...] = ()
    estimates: tuple[Estimate, ...] = ()
    probability: float = 1.0
    cost_limit: float | None = None
    failed: tuple[str, ...] = ()  # the models that had already failed the task
    spent: tuple[float | None, ...] = ()  # what each of those cost
    tested: bool | None = None  # the task was known to have a test of the user's. None if that was never asked
    cost_with_test: float | None = None  # expected, with escalations; only if it has no test, and one would save money

    @property
    def expected_cost(self) -> float | None:
        return next((estimate.cost for estimate in self.estimates if estimate.model == self.model), None)

    @property
    def saving(self) -> str:
        """What a test would save, in words. Empty if that is nothing, or is not known."""
        if self.cost_with_test is None:
            return ""
        costs = f"about {dollars(self.cost_with_test)} in place of {dollars(self.expected_cost)}"
        return f"with an acceptance test, {costs}"
