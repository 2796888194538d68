"""Finds the attempts that pay, given what a solved task is worth."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sol_kernel.routing.learned.beliefs import Hardness, Outlook
from sol_kernel.routing.learned.gaussian import cdf
from sol_kernel.routing.learned.price import MIN_COSTS, NEVER_ZERO

LIMITS = (0.5, 1.0, 1.5, 2.0, 2.5)  # cost limits to weigh, in standard deviations of a success's log cost
ALWAYS_PAID = 0.99  # the share of a model's attempts that must have cost something, for a limit to be weighed
DEPTH = 3  # attempts to look ahead
SHORTLIST = 6  # models to plan over, which bounds the search for any allowlist
PRICE_STEP = 2.6  # guessed ratio between the costs of neighbours in the allowlist
NOMINAL_COST = 0.1  # dollars; the guess while no model has a known price


def typical_costs(outlooks: Mapping[str, Outlook]) -> dict[str, float]:
    """Returns each model's median cost, with an unknown one guessed from its priced neighbours and never zero."""
    medians = [outlook.median for outlook in outlooks.values()]
    costs = {}
    below = None
    for rank, model in enumerate(outlooks):
        cost = medians[rank]
        if cost is None:
            above = next(filter(None, medians[rank:]), None)
            cost = _guess_cost(below=below, above=above)
        costs[model] = cost
        if cost:
            below = cost
    return costs


def _guess_cost(*, below: float | None, above: float | None) -> float:
    """`below` and `above` are the nearest costs that are not zero, earlier and later in the allowlist."""
    if below and above:
        return min(below * PRICE_STEP, max(above, below))
    if below:
        return below * PRICE_STEP
    if above:
        return above / PRICE_STEP
    return NOMINAL_COST


class Terms(NamedTuple):
    """One way to run an attempt: its limit, the shares of attempts that fit in it, and what each outcome costs."""

    limit: float | None
    kept: float  # of successes
    failures_kept: float
    success_cost: float
    failure_cost: float


class Option(NamedTuple):
    """A model that may be tried. The first of its terms has no limit."""

    model: str
    ability: float
    terms: Sequence[Terms]

    def expected_cost(self, task: Hardness) -> float:
        chance = task.chance(self.ability)
        unlimited = self.terms[0]
        return chance * unlimited.success_cost + (1 - chance) * unlimited.failure_cost

    def cost_per_success(self, task: Hardness) -> float:
        return self.expected_cost(task) / (task.chance(self.ability) + NEVER_ZERO)

    def expected_loss(self, task: Hardness, value: float) -> float:
        return self.expected_cost(task) - value * task.chance(self.ability)


def terms_for(outlook: Outlook, median: float) -> list[Terms]:
    """Returns the terms of an unlimited attempt, and those under each limit if the model's costs are well known."""
    price = outlook.price
    unlimited = Terms(
        limit=None,
        kept=1.0,
        failures_kept=1.0,
        success_cost=median * price.mean(1),
        failure_cost=median * price.mean(0),
    )
    terms = [unlimited]
    if price.paid < MIN_COSTS or price.paid_share <= ALWAYS_PAID:
        return terms
    for z in LIMITS:
        limit = median * math.exp(price.spread * z)
        z_failure = z - price.failure_shift
        kept = cdf(z)
        # Each is the cost of the attempts that fit, plus the limit for those that are cut off.
        success_cost = unlimited.success_cost * cdf(z - price.spread) + limit * (1 - kept)
        failure_cost = unlimited.failure_cost * cdf(z_failure - price.spread) + limit * cdf(-z_failure)
        terms.append(Terms(limit, kept, cdf(z_failure), success_cost, failure_cost))
    return terms


class Step(NamedTuple):
    """The first attempt of a plan, and the whole plan's expected value less its cost."""

    gain: float
    model: str
    limit: float | None


def plan(options: Sequence[Option], task: Hardness, value: float, *, may_stop: bool, leak: float) -> Step | None:
    """Returns the best plan's first step when a solved task is worth `value` dollars, or None to stop.

    `leak` is the share of wrong attempts that pass the check, and so end the task unsolved.
    """
    # Whichever models a plan uses, it is cheapest to try them in order of cost per success.
    ordered = sorted(options, key=lambda option: option.cost_per_success(task))
    if len(ordered) > SHORTLIST:
        ordered = _shortlist(ordered, task, value)
    step = _search(ordered, task, value, depth=DEPTH, leak=leak)
    if step.gain > 0:
        return step
    if may_stop:
        return None
    # The smallest loss would be a token attempt by the cheapest model, however hopeless. Take the thriftiest instead.
    thriftiest = ordered[0]
    return _search([thriftiest], task, thriftiest.cost_per_success(task), depth=1, leak=leak)


def _shortlist(ordered: list[Option], task: Hardness, value: float) -> list[Option]:
    """Returns the first few options, and those of the rest that gain most on their own. The order is kept."""
    half = SHORTLIST // 2
    thrifty = ordered[:half]
    rest = ordered[half:]
    strong = sorted(rest, key=lambda option: option.expected_loss(task, value))[:half]
    return thrifty + [option for option in rest if option in strong]


def _search(options: Sequence[Option], task: Hardness, value: float, *, depth: int, leak: float) -> Step:
    """Returns the best plan of at most `depth` attempts that keeps the options' order."""
    best = Step(-math.inf, options[0].model, None)
    for index, option in enumerate(options):
        fallback = 0.0  # what the rest of the plan gains if this attempt fails
        if depth > 1 and option is not options[-1]:
            later = options[index + 1 :]
            next_step = _search(later, task.after_failure(option.ability), value, depth=depth - 1, leak=leak)
            fallback = max(next_step.gain, 0.0)
        chance = task.chance(option.ability)
        for limit, kept, failures_kept, success_cost, failure_cost in option.terms:
            gain_if_able = kept * (value - fallback) - success_cost
            loss_if_unable = failure_cost + leak * failures_kept * fallback
            gain = fallback + chance * gain_if_able - (1 - chance) * loss_if_unable
            if gain > best.gain:
                best = Step(gain, option.model, limit)
    return best
