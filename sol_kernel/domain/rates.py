"""Ship rates and costs, counted by task. A task's corrections are episodes of their own, and are not failures."""

from __future__ import annotations

import datetime
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from statistics import fmean

from sol_kernel.base.codes import CloseReason, Ending, Outcome
from sol_kernel.base.money import Cost
from sol_kernel.base.value import Value
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.summary import Summary, accepted

_Z_95 = 1.96
_DOLLAR_DIGITS = 9  # rounding to these hides the error of floating-point sums
# The reasons for closing an episode that count against its task.
_REASONS_OF_FAILURE = (None, CloseReason.VERDICT, CloseReason.IMPORTED, Ending.TIMEOUT)


class TaskResult(Value, frozen=True, kw_only=True, gc=False):
    decided: bool
    shipped: bool
    first_try: bool
    cost: float | None


@dataclass(frozen=True, kw_only=True)
class Group:
    """Rates, and the cost for each ship, are over decided tasks."""

    name: str
    episodes: int
    tasks: int
    decided: int
    shipped: int
    first_try: int
    cost: float | None  # of every episode; None unless each is known
    known_cost: float
    cost_per_ship: float | None
    mean_cost: float | None  # of the decided tasks whose cost is known
    unpriced: int  # the other decided tasks

    @property
    def ship_rate(self) -> float | None:
        return self.shipped / self.decided if self.decided else None

    @property
    def first_try_rate(self) -> float | None:
        return self.first_try / self.decided if self.decided else None

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the ship rate."""
        if not self.decided:
            return 0.0, 1.0
        z_squared = _Z_95 * _Z_95
        failed = self.decided - self.shipped
        middle = self.shipped + z_squared / 2
        spread = _Z_95 * math.sqrt(self.shipped * failed / self.decided + z_squared / 4)
        scale = self.decided + z_squared
        low = (middle - spread) / scale
        high = (middle + spread) / scale
        return max(0.0, low), min(1.0, high)


class Tasks:
    """Knows which episodes of a corpus belong to one task."""

    def __init__(self, rows: Sequence[Summary]) -> None:
        self._corrected = {row.parent for row in rows if row.link == "correction"}
        self._task_of: dict[str | None, str] = {}
        for row in rows:
            # An imported correction has a line of its own, and is known by its parent.
            inherited = self._task_of.get(row.parent) if row.link == "correction" else None
            self._task_of[row.id] = inherited or row.line or row.id

    def results(self, rows: Sequence[Summary]) -> list[TaskResult]:
        """Return how each task fared, going by these of its episodes alone."""
        episodes = defaultdict(list)
        for row in rows:
            if row.origin == Origin.DELEGATED:
                episodes[self._task_of[row.id]].append(row)
        return [_result(own, self._corrected) for own in episodes.values()]

    def group(self, name: str, rows: Sequence[Summary]) -> Group:
        results = self.results(rows)
        decided = [task for task in results if task.decided]
        shipped = [task for task in decided if task.shipped]
        priced = [task.cost for task in decided if task.cost is not None]
        all_are_priced = len(priced) == len(decided)
        cost = Cost.of([row.cost for row in rows])
        return Group(
            name=name,
            episodes=len(rows),
            tasks=len(results),
            decided=len(decided),
            shipped=len(shipped),
            first_try=len([task for task in shipped if task.first_try]),
            cost=cost.total,
            known_cost=cost.known,
            cost_per_ship=sum(priced) / len(shipped) if shipped and all_are_priced else None,
            mean_cost=fmean(priced) if priced else None,
            unpriced=len(decided) - len(priced),
        )


def _result(episodes: list[Summary], corrected: Collection[str | None]) -> TaskResult:
    # One pass, since this runs for every task of the ledger.
    shipped = False
    cost: float | None = 0.0
    unbeaten = []
    for row in episodes:
        if row.outcome == Outcome.SHIP and not row.undone:
            shipped = True
        if row.reason != CloseReason.RACE:  # a racer that lost says nothing of the task
            unbeaten.append(row)
        cost = None if cost is None or row.cost is None else cost + row.cost
    last = unbeaten[-1] if unbeaten else None
    failed = last is not None and last.id not in corrected and _is_failure(last)
    return TaskResult(
        decided=shipped or failed,
        shipped=shipped,
        first_try=len(unbeaten) == 1 and not unbeaten[0].corrections and not unbeaten[0].edited_lines,
        cost=cost,
    )


def _is_failure(last: Summary) -> bool:
    """Return whether a task failed with this episode, after which no other follows."""
    if not last.outcome or last.ending == Ending.CANCELLED:
        return False
    if last.reason == CloseReason.SUPERSEDED:  # not by a correction, so the task went on to another model
        return accepted(last) is False
    return last.undone or last.reason in _REASONS_OF_FAILURE


def _day(row: Summary) -> str:
    return datetime.date.fromtimestamp(row.opened_at).isoformat() if row.opened_at else "undated"


GROUPINGS: dict[str, Callable[[Summary], str]] = {
    "model": lambda row: row.model,
    "domain": lambda row: row.domain or "unspecified",
    "day": _day,
}


def grouped(rows: Sequence[Summary], by: str) -> list[Group]:
    """Return one group for each value of one of the GROUPINGS, in the order of their names.

    A judged episode has no model, so it is in no model's group. A draft or a question adds only to its group's cost.
    """
    groups = defaultdict(list)
    for row in rows:
        if by != "model" or row.origin != Origin.JUDGED:
            groups[GROUPINGS[by](row)].append(row)
    tasks = Tasks(rows)
    return [tasks.group(name, members) for name, members in sorted(groups.items())]


def estimated_savings(rows: Sequence[Summary], models: Sequence[Group] | None = None) -> tuple[str, float] | None:
    """Return the model most surely good at shipping, and the dollars saved against giving it every decided task.

    It is an estimate: that model's mean cost for a task is taken as its cost on tasks that it never saw.
    None if no model has shipped, or if the costs are unknown. `models` spares grouping the rows by model again.
    """
    shipping = [group for group in models or grouped(rows, "model") if group.shipped]
    if not shipping:
        return None
    best = max(shipping, key=_lowest_likely_rate)
    decided = [task for task in Tasks(rows).results(rows) if task.decided]
    costs = [task.cost for task in decided if task.cost is not None]
    if best.mean_cost is None or not costs:
        return None
    saved = len(costs) * best.mean_cost - sum(costs)
    return best.name, round(saved, _DOLLAR_DIGITS)


def _lowest_likely_rate(group: Group) -> float:
    low, _ = group.interval
    return low
