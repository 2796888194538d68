"""Spend over time, in periods long enough that there are few of them. An episode's cost falls where it opened."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime

from sol_kernel.base.money import Cost
from sol_kernel.domain.summary import Summary

_MOST_PERIODS = 60
_HOURS_IN_A_DAY = 24
_DAYS_IN_A_WEEK = 7
_MONTHS_IN_A_YEAR = 12


@dataclass(frozen=True, kw_only=True)
class Unit:
    name: str
    number_of: Callable[[datetime], int]  # consecutive periods have consecutive numbers
    name_of: Callable[[int], str]


_HOUR = Unit(name="hour", number_of=lambda moment: moment.hour, name_of=lambda number: f"{number:02}:00")
_LONGER_UNITS = (
    Unit(name="day", number_of=datetime.toordinal, name_of=lambda number: str(date.fromordinal(number))),
    Unit(
        name="week",  # named for its Monday, as day 1 is
        number_of=lambda moment: (moment.toordinal() - 1) // _DAYS_IN_A_WEEK,
        name_of=lambda number: str(date.fromordinal(number * _DAYS_IN_A_WEEK + 1)),
    ),
    Unit(
        name="month",
        number_of=lambda moment: moment.year * _MONTHS_IN_A_YEAR + moment.month - 1,
        name_of=lambda number: f"{number // _MONTHS_IN_A_YEAR}-{number % _MONTHS_IN_A_YEAR + 1:02}",
    ),
    Unit(name="year", number_of=lambda moment: moment.year, name_of=str),
)


@dataclass(frozen=True, kw_only=True)
class Period:
    index: int  # from 0, counting the empty periods too
    name: str
    episodes: int
    cost: Cost


@dataclass(frozen=True, kw_only=True)
class Spending:
    unit: Unit
    first: int  # the number of the period whose index is 0
    length: int
    periods: list[Period]  # those that have an episode, oldest first
    dates: str  # "on …", or "from … to …"
    total: Cost  # of the periods
    undated: int  # episodes that are in no period

    def name_of(self, index: int) -> str:
        return self.unit.name_of(self.first + index)


def spending(rows: Sequence[Summary]) -> Spending | None:
    """Return the spend in each period, in local time, or None if no episode has a date."""
    dated = [(datetime.fromtimestamp(row.opened_at), row.cost) for row in rows if row.opened_at]
    if not dated:
        return None
    start = min(moment for moment, _ in dated)
    end = max(moment for moment, _ in dated)
    unit = _unit_for(start, end)
    first = 0 if unit is _HOUR else unit.number_of(start)
    costs = defaultdict(list)
    for moment, cost in dated:
        costs[unit.number_of(moment)].append(cost)
    return Spending(
        unit=unit,
        first=first,
        length=_HOURS_IN_A_DAY if unit is _HOUR else unit.number_of(end) - first + 1,
        periods=[
            Period(index=number - first, name=unit.name_of(number), episodes=len(own), cost=Cost.of(own))
            for number, own in sorted(costs.items())
        ],
        dates=f"on {start.date()}" if unit is _HOUR else f"from {start.date()} to {end.date()}",
        total=Cost.of([cost for _, cost in dated]),
        undated=len(rows) - len(dated),
    )


def _unit_for(start: datetime, end: datetime) -> Unit:
    if start.date() == end.date():
        return _HOUR
    fitting = (unit for unit in _LONGER_UNITS if unit.number_of(end) - unit.number_of(start) < _MOST_PERIODS)
    return next(fitting, _LONGER_UNITS[-1])
