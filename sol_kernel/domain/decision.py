"""Which model was chosen for a task, and why."""

from __future__ import annotations

from dataclasses import dataclass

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

    @property
    def expected_cost(self) -> float | None:
        return next((estimate.cost for estimate in self.estimates if estimate.model == self.model), None)
