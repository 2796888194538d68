"""Ship rates and costs, counted by task. A task's corrections are episodes of their own, and are not failures."""

from __future__ import annotations

import datetime
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from statistics import fmean

from sol_kernel.base.codes import Ending, Outcome
from sol_kernel.base.money import Cost
from sol_kernel.domain.summary import Summary, accepted

_Z_95 = 1.96


@dataclass(frozen=True, kw_only=True)
class TaskResult:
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

    @property
    def ship_rate(self) -> float | None:
        return self.shipped / self.decided if self.decided else None

    @property
    def first_try_rate(self) -> float | None:
        return self.first_try / self.decided if self.decided else None

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the ship rate."""
        n, z = self.decided, _Z_95
        spread = z * math.sqrt(self.shipped * (n - self.shipped) / n + z * z / 4) if n else z * z / 2
        middle = self.shipped + z * z / 2
        return max(0.0, (middle - spread) / (n + z * z)), min(1.0, (middle + spread) / (n + z * z))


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
        """How each task fared, going by these of its episodes alone."""
        episodes = defaultdict(list)
        for row in rows:
            episodes[self._task_of[row.id]].append(row)
        return [_result(own, self._corrected) for own in episodes.values()]

    def group(self, name: str, rows: Sequence[Summary]) -> Group:
        results = self.results(rows)
        decided = [task for task in results if task.decided]
        shipped = [task for task in decided if task.shipped]
        priced = [task.cost for task in decided if task.cost is not None]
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
            cost_per_ship=sum(priced) / len(shipped) if shipped and len(priced) == len(decided) else None,
            mean_cost=fmean(priced) if priced else None,
        )


def _result(episodes: list[Summary], corrected: Collection[str | None]) -> TaskResult:
    shipped = any(row.outcome == Outcome.SHIP and not row.undone for row in episodes)
    own = [row for row in episodes if row.reason != "race"]  # not those that another racer beat
    failed = bool(own) and own[-1].id not in corrected and _is_failure(own[-1])
    return TaskResult(
        decided=shipped or failed,
        shipped=shipped,
        first_try=len(own) == 1 and not own[0].corrections,
        cost=Cost.of([row.cost for row in episodes]).total,
    )


def _is_failure(last: Summary) -> bool:
    """Whether a task failed with this episode, after which no other follows."""
    if not last.outcome or last.ending == Ending.CANCELLED:
        return False
    if last.reason == "superseded":  # not by a correction, so the task went on to another model
        return accepted(last) is False
    return last.undone or last.reason in (None, "verdict", "imported", Ending.TIMEOUT)


def _day(row: Summary) -> str:
    return datetime.date.fromtimestamp(row.opened_at).isoformat() if row.opened_at else "undated"


GROUPINGS: dict[str, Callable[[Summary], str]] = {
    "model": lambda row: row.model,
    "domain": lambda row: row.domain or "unspecified",
    "day": _day,
}


def grouped(rows: Sequence[Summary], by: str) -> list[Group]:
    """One group for each value of one of the GROUPINGS, in the order of their names."""
    groups = defaultdict(list)
    for row in rows:
        groups[GROUPINGS[by](row)].append(row)
    tasks = Tasks(rows)
    return [tasks.group(name, members) for name, members in sorted(groups.items())]


def estimated_savings(rows: Sequence[Summary]) -> tuple[str, float] | None:
    """The model most surely good at shipping, and the dollars saved against giving it every decided task.

    An estimate: it takes that model's mean cost for a task here as its cost on tasks that it never saw.
    """
    shipping = [group for group in grouped(rows, "model") if group.shipped]
    best = max(shipping, key=lambda group: group.interval[0], default=None)
    costs = [task.cost for task in Tasks(rows).results(rows) if task.decided and task.cost is not None]
    if not best or best.mean_cost is None or not costs:
        return None
    return best.name, round(len(costs) * best.mean_cost - sum(costs), 9)
