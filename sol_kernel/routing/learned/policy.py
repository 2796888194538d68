"""Turn beliefs into a decision: what a solved task is worth, and which attempts pay at that price."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sol_kernel.routing.learned.beliefs import HALF_LIFE, MIN_COSTS, Hardness, Outlook, cdf, hardness_after

# The constants of the balance are tuned on random allowlists; benchmarks/routing.py measures a change to them.
WORTH = 3.0  # a solved task's value at an even balance, in typical attempts by the model being matched
GAIN = 0.16  # each task behind raises the logarithm of that value by this much
OPENING_DEBT = 2.5  # tasks; makes a new router escalate, which is how it learns about the dearer models
MAX_DEBT = 12.0  # tasks; bounds the value when failures are never escalated
# Of the tasks that others solved, a model would have failed a share of CREDIT * its failure rate ** CREDIT_POWER.
CREDIT, CREDIT_POWER = 0.175, 0.8
CAUTION = 1.15  # weight on the successes given up by stopping, whose estimate runs low for a model dropped early

LIMITS = (0.5, 1.0, 1.5, 2.0, 2.5)  # cost limits to weigh, in standard deviations of a success's log cost
DEPTH = 3  # attempts to look ahead
SHORTLIST = 6  # models to plan over, which bounds the search for any allowlist
PRICE_STEP = 2.0  # guessed ratio between the costs of neighbours in the allowlist
NOMINAL_COST = 0.1  # dollars; the guess while no model has a known price
MAX_HISTORIES = 128


class Tally:
    """A count whose old entries fade. It never goes below zero."""

    __slots__ = ("count", "time")

    def __init__(self) -> None:
        self.count, self.time = 0.0, 0

    def at(self, now: int) -> float:
        return self.count * math.exp2((self.time - now) / HALF_LIFE)

    def add(self, now: int, amount: float) -> None:
        self.count, self.time = max(self.at(now) + amount, 0.0), now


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

    def record(self, now: int, model: str, failed: Sequence[str], accepted: bool, chance: float) -> None:
        """Count one attempt, where `chance` is its chance of success had it not been limited."""
        # Nobody reports a stop, so a failed task counts as abandoned until its next attempt arrives.
        before = tuple(sorted(failed))
        if waiting := self._unsolved.get(before):
            waiting.add(now, -1)
            if not waiting.count:
                del self._unsolved[before]
        if accepted:
            self._solved.add(now, 1)
            self._tried[model].add(now, 1)
            for other in failed:
                self._tried[other].add(now, 1)
                self._rescued[other].add(now, 1)
            return
        if chance:
            self._lost[model].add(now, chance)
        self._unsolved[tuple(sorted((*failed, model)))].add(now, 1)
        if len(self._unsolved) > MAX_HISTORIES:
            for history in sorted(self._unsolved, key=lambda key: self._unsolved[key].at(now))[: MAX_HISTORIES // 4]:
                del self._unsolved[history]

    def leads(self, now: int, overall: Mapping[str, Outlook]) -> dict[str, float]:
        """The lead over each model, in tasks; negative when behind."""
        leads = {}
        solved = self._solved.at(now)
        for model, outlook in overall.items():
            # Measuring this share would mean paying for the model on tasks that are already solved.
            would_fail = CREDIT * math.pow(1 - Hardness().chance(outlook.ability), CREDIT_POWER)
            leads[model] = would_fail * (solved - self._tried[model].at(now))
            leads[model] += self._rescued[model].at(now) - self._lost[model].at(now)
        for failed, tally in self._unsolved.items():
            count, task = tally.at(now), hardness_after(overall[model].ability for model in failed)
            for model, outlook in overall.items():
                if model not in failed:
                    leads[model] -= CAUTION * count * task.chance(outlook.ability)
        return leads


def matching_value(leads: Mapping[str, float], costs: Mapping[str, float]) -> float:
    """The dollars per solved task that keep the router level with every model, and so with the best one."""
    bids = (WORTH * costs[m] * math.exp(GAIN * min(OPENING_DEBT - lead, MAX_DEBT)) for m, lead in leads.items())
    return max(*bids, 1e-9)  # above zero, so that a free attempt is always worth making


def typical_costs(outlooks: Mapping[str, Outlook]) -> dict[str, float]:
    """Each model's median cost, with an unknown one guessed from its priced neighbours and never zero."""
    medians = [outlook.median for outlook in outlooks.values()]
    costs, below = {}, 0.0
    for rank, (model, cost) in enumerate(zip(outlooks, medians, strict=True)):
        if cost is None:
            above = next(filter(None, medians[rank:]), None)
            if below:
                cost = min(below * PRICE_STEP, max(above or math.inf, below))
            else:
                cost = above / PRICE_STEP if above else NOMINAL_COST
        costs[model], below = cost, cost or below
    return costs


class Terms(NamedTuple):
    """One way to run an attempt: its limit, the share of successes that fit in it, and what each outcome costs."""

    limit: float | None
    kept: float
    success_cost: float
    failure_cost: float


class Option(NamedTuple):
    """A model that may be tried. The first of its terms has no limit."""

    model: str
    ability: float
    terms: Sequence[Terms]


def terms_for(outlook: Outlook, median: float) -> list[Terms]:
    price = outlook.price
    spread, shift = price.spread, price.failure_shift
    success, failure = median * price.mean(1), median * price.mean(0)
    terms = [Terms(None, 1.0, success, failure)]
    if price.paid >= MIN_COSTS and price.paid_share > 0.99:
        for z in LIMITS:
            limit, kept = median * math.exp(spread * z), cdf(z)
            success_cost = success * cdf(z - spread) + limit * (1 - kept)
            terms.append(Terms(limit, kept, success_cost, failure * cdf(z - shift - spread) + limit * cdf(shift - z)))
    return terms


class Step(NamedTuple):
    """The first attempt of a plan, and the whole plan's expected value less its cost."""

    gain: float
    model: str
    limit: float | None


def plan(options: Sequence[Option], task: Hardness, value: float, *, may_stop: bool) -> Step | None:
    """The best plan when a solved task is worth `value` dollars, or None to stop."""

    def cost(option: Option) -> float:
        chance, unlimited = task.chance(option.ability), option.terms[0]
        return chance * unlimited.success_cost + (1 - chance) * unlimited.failure_cost

    def cost_per_success(option: Option) -> float:
        return cost(option) / (task.chance(option.ability) + 1e-12)

    # Whichever models a plan uses, it is cheapest to try them in order of cost per success.
    ordered = sorted(options, key=cost_per_success)
    if len(ordered) > SHORTLIST:
        thrifty, rest = ordered[: SHORTLIST // 2], ordered[SHORTLIST // 2 :]
        strong = sorted(rest, key=lambda option: cost(option) - value * task.chance(option.ability))[: SHORTLIST // 2]
        ordered = thrifty + [option for option in rest if option in strong]
    step = _search(ordered, task, value, DEPTH)
    if step.gain > 0:
        return step
    # When nothing pays, the smallest loss would be a token attempt by the cheapest model, however hopeless.
    return None if may_stop else _search(ordered[:1], task, cost_per_success(ordered[0]), 1)


def _search(options: Sequence[Option], task: Hardness, value: float, depth: int) -> Step:
    best = Step(-math.inf, options[0].model, None)
    for index, (model, ability, terms) in enumerate(options, 1):
        fallback = 0.0
        if depth > 1 and index < len(options):
            fallback = max(_search(options[index:], task.after_failure(ability), value, depth - 1).gain, 0.0)
        chance = task.chance(ability)
        for limit, kept, success_cost, failure_cost in terms:
            gain = fallback + chance * (kept * (value - fallback) - success_cost) - (1 - chance) * failure_cost
            if gain > best.gain:
                best = Step(gain, model, limit)
    return best
