"""What the outcomes so far say about each model's ability and cost.

A task has a hidden hardness, and an attempt succeeds when the model's ability plus unit noise exceeds it. Failures
therefore point to a hard task, and a model seen only on others' failures can be compared with one seen on every task.
Every belief is a Gaussian, updated in closed form by matching moments, so learning takes constant time.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

Feature = tuple[str, str]  # such as ("domain", "parser")

HALF_LIFE = 1000  # in attempts by any model, so that a model out of use becomes worth another look
COST_FADE = 0.5 ** (1 / 200)  # per attempt by the same model
SURPRISE = 3.5  # standard deviations of recent luck that are taken for a change in the model
MIN_COSTS = 8  # costs to see before trusting their spread enough to limit an attempt

# A task's toll is how dear its failed attempts were, in standard deviations of their models' log costs.
TOLL_HARDNESS = 0.15  # hardness added per unit of toll
TOLL_COST = 0.5  # standard deviations added to the next attempt's log cost, per unit of toll
TOLL_OVERLAP = 0.6  # correlation between two attempts' costs on one task
MAX_TOLL = 2.5


def cdf(z: float) -> float:
    return 0.5 * math.erfc(-z * 0.7071067811865476)


def pdf(z: float) -> float:
    return 0.3989422804014327 * math.exp(-z * z / 2)


def tail_mean(z: float) -> float:
    """The mean of a standard normal, given that it exceeds `z`."""
    return z + 1 / z if z > 20 else pdf(z) / cdf(-z)  # the ratio underflows far out


class Hardness(NamedTuple):
    """How hard one task is. The default is a task that nobody has tried."""

    mean: float = 0.0
    variance: float = 1.6

    def chance(self, ability: float, doubt: float = 0.0) -> float:
        """The chance of success, where `doubt` is the variance of `ability`."""
        return cdf((ability - self.mean) / math.sqrt(self.variance + doubt + 1))

    def after_failure(self, ability: float) -> Hardness:
        mean, variance = self
        scale = math.sqrt(variance + 1)
        z = (ability - mean) / scale
        shift = tail_mean(z)
        return Hardness(mean + variance * shift / scale, variance * (1 - variance * shift * (shift - z) / scale**2))


def hardness_after(abilities: Iterable[float], toll: float = 0.0) -> Hardness:
    """The hardness of a task that models of these abilities have failed, at this toll."""
    task = Hardness()
    for ability in abilities:
        task = task.after_failure(ability)
    return Hardness(task.mean + TOLL_HARDNESS * toll, task.variance)


class Weight:
    """A Gaussian belief about one number, which drifts back to its prior as its evidence ages."""

    __slots__ = ("mean", "prior_mean", "prior_variance", "time", "variance")

    def __init__(self, mean: float, variance: float) -> None:
        self.mean = self.prior_mean = mean
        self.variance = self.prior_variance = variance
        self.time = 0

    def at(self, now: int) -> tuple[float, float]:
        """The mean and variance at time `now`."""
        if now == self.time:
            return self.mean, self.variance
        kept = 0.5 ** ((now - self.time) / HALF_LIFE)
        evidence, prior = kept / self.variance, (1 - kept) / self.prior_variance
        return (evidence * self.mean + prior * self.prior_mean) / (evidence + prior), 1 / (evidence + prior)

    def age(self, now: int) -> Weight:
        self.mean, self.variance = self.at(now)
        self.time = now
        return self

    def update(self, slope: float, curvature: float) -> None:
        """Take in one observation, given the first two derivatives of its log likelihood (the second negated)."""
        self.mean += self.variance * slope
        self.variance *= 1 - self.variance * curvature


@dataclass(slots=True)
class Price:
    """One model's cost per attempt: zero, or else log-normal, with failures shifted from successes."""

    log_median: float = 0.0  # of a success
    doubt: float = 0.0  # variance of log_median
    spread: float = 0.7
    failure_shift: float = 0.3  # in units of spread
    shift_doubt: float = 0.04
    drift: float = 0.0  # recent errors in log_median, in standard deviations
    paid: float = 0.0  # faded count of costs above zero
    known: float = 0.0  # faded count of all known costs

    @property
    def paid_share(self) -> float:
        return self.paid / self.known

    def mean(self, chance: float) -> float:
        """The expected cost of an unlimited attempt, as a multiple of a success's median cost."""
        return math.exp(self.spread**2 / 2) * (chance + (1 - chance) * math.exp(self.failure_shift * self.spread))

    def learn(self, log_cost: float, chance: float, cut_off: bool) -> tuple[float, float, float, float]:
        """Take in a cost above zero, which is only a lower bound if the attempt was `cut_off`.

        `chance` is 1 for a success, 0 for a failure, and the chance beforehand for an attempt that was cut off.
        Returns how likely the cost is for a success and for a failure, then the arguments for `Weight.update`.
        """
        spread = self.spread
        if self.paid < 0.01:
            self.log_median, self.doubt = log_cost - (1 - chance) * self.failure_shift * spread, spread**2
            return 0.5, 0.5, 0.0, 0.0
        self.doubt = min(self.doubt / COST_FADE, 1.0)
        variance = spread**2 + self.doubt
        scale = math.sqrt(variance)
        z_success = (log_cost - self.log_median) / scale
        z_failure = z_success - self.failure_shift * spread / scale
        if cut_off:
            if_success, if_failure = cdf(-z_success) + 1e-12, cdf(-z_failure) + 1e-12
            chance = chance * if_success / (chance * if_success + (1 - chance) * if_failure)
            success, failure = tail_mean(z_success), tail_mean(z_failure)
            weight = chance * success * (success - z_success) + (1 - chance) * failure * (failure - z_failure)
            weight = min(weight, 1.0)
            square = 1 + chance * z_success * success + (1 - chance) * z_failure * failure
        else:
            if_success = if_failure = 0.5
            success, failure, weight = z_success, z_failure, 1.0
            square = chance * success**2 + (1 - chance) * failure**2
        slope, curvature = (chance * success + (1 - chance) * failure) / scale, weight / variance
        self.log_median += self.doubt * slope
        self.doubt *= 1 - self.doubt * curvature
        self.failure_shift += self.shift_doubt * (1 - chance) * failure * spread / scale
        self.shift_doubt = min(self.shift_doubt / COST_FADE, 0.04)
        self.shift_doubt *= 1 - self.shift_doubt * (1 - chance) * curvature * spread**2
        # A run of errors on one side is a new price, and must not be learned as a wider spread.
        self.drift = 0.8 * self.drift + min(max(slope * scale, -3), 3)
        if abs(self.drift) > 7.5:
            self.doubt, self.drift = 1.0, 0.0
        # One wild cost must not set the spread, and a spread near zero would put limits right at the usual cost.
        self.spread = min(max(spread * math.sqrt(1 + (min(square, 9) - 1) / (self.paid + MIN_COSTS)), 0.2), 2.0)
        return if_success, if_failure, slope, curvature


class Outlook(NamedTuple):
    """One model on one kind of task."""

    model: str
    ability: float
    doubt: float  # variance of the model's overall ability
    price: Price
    median: float | None  # dollars for a success; None while no cost is known


class Beliefs:
    """Each model's ability and price overall, and the offsets that a task's features add to them."""

    def __init__(self, models: Sequence[str]) -> None:
        self.now = 0
        # Later in the allowlist means dearer, and dearer hints at abler.
        last = max(len(models) - 1, 1)
        self.ability = {model: Weight(0.7 + 1.4 * rank / last, 1.2) for rank, model in enumerate(models)}
        self.price = {model: Price() for model in models}
        self.untried = set(models)
        self._ease: defaultdict[Feature, Weight] = defaultdict(lambda: Weight(0.0, 0.6))
        self._expense: defaultdict[Feature, Weight] = defaultdict(lambda: Weight(0.0, 0.04))
        # A narrow prior, so that it takes real evidence to treat a model differently on one kind of task.
        self._knack: defaultdict[tuple[str, Feature], Weight] = defaultdict(lambda: Weight(0.0, 0.2))
        self._luck = dict.fromkeys(models, (0.0, 0.0))  # recent successes above expectation, and their variance

    def toll(self, features: Sequence[Feature], spent: Mapping[str, float | None]) -> float:
        """How dear these models' failures were beside their usual ones. An unknown or zero cost says nothing."""
        scores = []
        for model, cost in spent.items():
            price = self.price.get(model)
            if cost and price and price.paid:
                usual = price.log_median + self._offset(map(self._expense.get, features))
                score = (math.log(cost) - usual) / price.spread - price.failure_shift
                scores.append(min(max(score, -MAX_TOLL), MAX_TOLL))
        return sum(scores) / (1 + TOLL_OVERLAP * (len(scores) - 1))

    def outlooks(self, features: Sequence[Feature] = (), toll: float = 0.0) -> dict[str, Outlook]:
        """Every model on a task with these features and this toll, in allowlist order. Changes nothing."""
        ease = self._offset(map(self._ease.get, features))
        expense = self._offset(map(self._expense.get, features))
        outlooks = {}
        for model, weight in self.ability.items():
            ability, doubt = weight.at(self.now)
            ability += ease + self._offset(self._knack.get((model, feature)) for feature in features)
            price = self.price[model]
            log_median = price.log_median + expense + TOLL_COST * toll * price.spread
            median = price.paid_share * math.exp(log_median) if price.known else None
            outlooks[model] = Outlook(model, ability, doubt, price, median)
        return outlooks

    def learn(
        self,
        model: str,
        features: Sequence[Feature],
        failed: Sequence[str],
        toll: float,
        accepted: bool,
        cost: float | None,
        cut_off: bool,
    ) -> float:
        """Take in one attempt, and return the chance that it would have succeeded with no cost limit."""
        self.now = now = self.now + 1
        self.untried.discard(model)
        own = self.ability[model].age(now)
        offsets = [self._ease[feature].age(now) for feature in features]
        ease = sum([weight.mean for weight in offsets])
        offsets += [self._knack[model, feature].age(now) for feature in features]
        ability, doubt = own.mean, own.variance
        for weight in offsets:
            ability, doubt = ability + weight.mean, doubt + weight.variance

        overall = {other: self.ability[other].age(now).mean for other in failed}
        here = [overall[m] + ease + self._offset(self._knack.get((m, f)) for f in features) for m in failed]
        task, any_task = hardness_after(here, toll), hardness_after(overall.values(), toll)
        chance = task.chance(ability)

        if_success, if_failure = self._learn_cost(model, features, toll, cost, chance if cut_off else accepted, cut_off)
        if cut_off:
            solved = chance * if_success / (chance * if_success + (1 - chance) * if_failure)
        else:
            solved, if_success, if_failure = float(accepted), float(accepted), float(not accepted)

        if offsets:
            slope, curvature = _derivatives(task, ability, doubt, if_success, if_failure)
            for weight in offsets:
                weight.update(slope, curvature)
        self._notice_change(model, solved, chance)
        # Overall ability ignores the features, so that it stays an average over the tasks that the model gets.
        own.update(*_derivatives(any_task, own.mean, own.variance, if_success, if_failure))
        return solved

    def _offset(self, weights: Iterable[Weight | None]) -> float:
        return sum([weight.at(self.now)[0] for weight in weights if weight])

    def _learn_cost(
        self, model: str, features: Sequence[Feature], toll: float, cost: float | None, chance: float, cut_off: bool
    ) -> tuple[float, float]:
        """Returns how likely the cost is for a success and for a failure."""
        if cost is None:
            return 0.5, 0.5
        price = self.price[model]
        if_success = if_failure = 0.5
        if cost > 0:
            offsets = [self._expense[feature].age(self.now) for feature in features]
            log_cost = math.log(cost) - sum([weight.mean for weight in offsets]) - TOLL_COST * toll * price.spread
            if_success, if_failure, slope, curvature = price.learn(log_cost, chance, cut_off)
            for weight in offsets:
                weight.update(slope, curvature / (1 + curvature * weight.variance))
        price.paid = price.paid * COST_FADE + (cost > 0)
        price.known = price.known * COST_FADE + 1
        return if_success, if_failure

    def _notice_change(self, model: str, solved: float, chance: float) -> None:
        """Reopen a settled ability after a run that it cannot explain; fading alone would take hundreds of tasks."""
        luck, variance = self._luck[model]
        luck, variance = 0.95 * luck + solved - chance, 0.95**2 * variance + chance * (1 - chance)
        if luck * luck > SURPRISE**2 * (variance + 0.5):
            own = self.ability[model]
            own.variance, luck = max(own.variance, 0.3), 0.0
        self._luck[model] = luck, variance


def _derivatives(
    task: Hardness, ability: float, doubt: float, if_success: float, if_failure: float
) -> tuple[float, float]:
    """The arguments for `Weight.update`, for an observation with these likelihoods under success and failure."""
    variance = task.variance + doubt + 1
    scale = math.sqrt(variance)
    z = min(max((ability - task.mean) / scale, -20), 20)
    shift = (if_success - if_failure) * pdf(z) / (if_success * cdf(z) + if_failure * cdf(-z))
    return shift / scale, max(shift * (shift + z), 0) / variance
