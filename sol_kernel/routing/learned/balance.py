"""What a solved task is worth when nobody says: enough to keep the router level with the best model."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from sol_kernel.routing.learned.beliefs import Hardness, Outlook, hardness_after
from sol_kernel.routing.learned.gaussian import HALF_LIFE

# These are tuned on random allowlists; benchmarks/routing.py measures a change to them.
WORTH = 6.8  # a solved task's value at an even balance, in typical attempts by the model being matched
GAIN = 0.03  # each task behind raises the logarithm of that value by this much
MAX_DEBT = 12.0  # tasks; bounds the value when failures are never escalated
CREDIT = 0.2  # a model's failure rate on the tasks that others solved, as a share of its rate on all tasks
CAUTION = 1.2  # weight on the successes given up by stopping, whose estimate runs low for a model dropped early

MIN_VALUE = 1e-9  # dollars; above zero, so that a free attempt is always worth making
MAX_HISTORIES = 128  # sets of failed models to keep a count for
HISTORIES_DROPPED = MAX_HISTORIES // 4  # at a time


class Tally:
    """A count whose old entries fade. It never goes below zero."""

    __slots__ = ("count", "time")

    def __init__(self) -> None:
        self.count = 0.0
        self.time = 0

    def at(self, now: int) -> float:
        return self.count * math.exp2((self.time - now) / HALF_LIFE)

    def add(self, now: int, amount: float) -> None:
        self.count = max(self.at(now) + amount, 0.0)
        self.time = now


class Balance:
    """How many tasks the router is ahead of always using one model, for each model.

    Only counts are stored. They are weighed with today's abilities, so an early misjudgement leaves no trace.
    """

    def __init__(self, models: Sequence[str]) -> None:
        self._solved = Tally()
        self._tried = {model: Tally() for model in models}  # solved tasks that this model attempted
        self._rescued = {model: Tally() for model in models}  # solved after this model failed
        self._lost = {model: Tally() for model in models}  # successes that this model's cost limits cut short
        self._unsolved: defaultdict[tuple[str, ...], Tally] = defaultdict(Tally)  # by the models that failed

    def record(self, now: int, model: str, *, failed: Sequence[str], accepted: bool, chance: float) -> None:
        """Count one attempt, where `chance` is how likely it was right, or would have been with no limit."""
        # Nobody reports a stop, so a failed task counts as abandoned until its next attempt arrives.
        before = tuple(sorted(failed))
        if waiting := self._unsolved.get(before):
            waiting.add(now, -1)
            if not waiting.count:
                del self._unsolved[before]
        unsolved = 1.0
        if accepted:
            unsolved -= chance  # wrong work that passes ends its task, as giving up does
            self._solved.add(now, chance)
            self._tried[model].add(now, chance)
            for other in failed:
                self._tried[other].add(now, chance)
                self._rescued[other].add(now, chance)
        elif chance:
            self._lost[model].add(now, chance)
        if unsolved:
            after = tuple(sorted((*failed, model)))
            self._unsolved[after].add(now, unsolved)
        if len(self._unsolved) > MAX_HISTORIES:
            rarest_first = sorted(self._unsolved, key=lambda history: self._unsolved[history].at(now))
            for history in rarest_first[:HISTORIES_DROPPED]:
                del self._unsolved[history]

    def leads(self, now: int, overall: Mapping[str, Outlook]) -> dict[str, float]:
        """Returns the lead over each model, in tasks; negative when behind."""
        leads = {}
        solved = self._solved.at(now)
        for model, outlook in overall.items():
            # Measuring this share would mean paying for the model on tasks that are already solved.
            would_fail = CREDIT * (1 - Hardness().chance(outlook.ability))
            leads[model] = would_fail * (solved - self._tried[model].at(now))
            leads[model] += self._rescued[model].at(now) - self._lost[model].at(now)
        for failed, tally in self._unsolved.items():
            abandoned = tally.at(now)
            task = hardness_after(overall[model].ability for model in failed)
            for model, outlook in overall.items():
                if model not in failed:
                    leads[model] -= CAUTION * abandoned * task.chance(outlook.ability)
        return leads


def matching_value(leads: Mapping[str, float], costs: Mapping[str, float]) -> float:
    """Returns the dollars per solved task that keep the router level with every model, and so with the best one."""
    value = MIN_VALUE
    for model, lead in leads.items():
        debt = min(-lead, MAX_DEBT)
        value = max(value, WORTH * costs[model] * math.exp(GAIN * debt))
    return value
