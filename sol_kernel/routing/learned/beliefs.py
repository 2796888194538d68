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

from sol_kernel.routing.learned.gaussian import FAR_TAIL, Evidence, Weight, cdf, clamp, pdf, tail_mean
from sol_kernel.routing.learned.price import FAILED, NEVER_ZERO, SUCCEEDED, UNINFORMATIVE, Likelihood, Price

Feature = tuple[str, str]  # such as ("domain", "parser")

# Priors. Later in the allowlist means dearer, and dearer hints at abler.
FIRST_ABILITY = 0.2
ABILITY_RANGE = 1.7  # from the first model to the last
ABILITY_VARIANCE = 1.6
EASE_VARIANCE = 1.5  # of what a feature adds to every model's ability
EXPENSE_VARIANCE = 0.04  # of what a feature adds to every model's log cost
KNACK_VARIANCE = 0.13  # of what a feature adds to one model's ability; narrow, so that it takes real evidence

SURPRISE = 3.5  # standard deviations of recent luck that are taken for a change in the model
LUCK_FADE = 0.95
EXTRA_LUCK_VARIANCE = 0.5  # so that one unlikely outcome is no surprise
REOPENED_VARIANCE = 0.3  # of an ability, after a surprise

# A task's toll is how dear its failed attempts were, in standard deviations of their models' log costs.
TOLL_HARDNESS = 0.35  # hardness added per unit of toll
TOLL_COST = 0.4  # standard deviations added to the next attempt's log cost, per unit of toll
TOLL_OVERLAP = 0.6  # correlation between two attempts' costs on one task
MAX_TOLL = 2.5


class Hardness(NamedTuple):
    """How hard one task is. The default is a task that nobody has tried."""

    mean: float = 0.0
    variance: float = 2.7

    def chance(self, ability: float, doubt: float = 0.0) -> float:
        """Returns the chance of success, where `doubt` is the variance of `ability`."""
        return cdf((ability - self.mean) / math.sqrt(self.variance + doubt + 1))

    def after_failure(self, ability: float) -> Hardness:
        mean, variance = self
        scale = math.sqrt(variance + 1)
        z = (ability - mean) / scale
        shift = tail_mean(z)
        explained = variance * shift * (shift - z) / scale**2
        return Hardness(mean + variance * shift / scale, variance * (1 - explained))


def hardness_after(abilities: Iterable[float], toll: float = 0.0) -> Hardness:
    """Returns the hardness of a task that models of these abilities have failed, at this toll."""
    task = Hardness()
    for ability in abilities:
        task = task.after_failure(ability)
    return Hardness(task.mean + TOLL_HARDNESS * toll, task.variance)


@dataclass(slots=True, kw_only=True)
class Observation:
    """One attempt, and how it went."""

    model: str
    features: Sequence[Feature]
    failed: Sequence[str]  # the other models that had failed the task
    toll: float
    right: bool | None  # None if it passed the check, and nothing more is known
    leak: float  # the chance that wrong work passes so
    cost: float | None
    cut_off: bool  # by its cost limit, so it might have succeeded

    @property
    def likelihood(self) -> Likelihood:
        if self.right is None:
            return Likelihood(if_success=1.0, if_failure=self.leak)
        return SUCCEEDED if self.right else FAILED


@dataclass(slots=True)
class _Luck:
    """A model's recent successes above expectation."""

    excess: float = 0.0
    variance: float = 0.0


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
        last_rank = max(len(models) - 1, 1)
        self.ability = {
            model: Weight(mean=FIRST_ABILITY + ABILITY_RANGE * rank / last_rank, variance=ABILITY_VARIANCE)
            for rank, model in enumerate(models)
        }
        self.price = {model: Price() for model in models}
        self.untried = set(models)
        self._ease: defaultdict[Feature, Weight] = defaultdict(lambda: Weight(variance=EASE_VARIANCE))
        self._expense: defaultdict[Feature, Weight] = defaultdict(lambda: Weight(variance=EXPENSE_VARIANCE))
        self._knack: defaultdict[tuple[str, Feature], Weight] = defaultdict(lambda: Weight(variance=KNACK_VARIANCE))
        self._luck = {model: _Luck() for model in models}

    def toll(self, features: Sequence[Feature], spent: Mapping[str, float | None]) -> float:
        """Returns how dear these models' failures were beside their usual ones. An unknown or zero cost is left out."""
        scores = []
        for model, cost in spent.items():
            price = self.price.get(model)
            if cost and price and price.paid:
                usual = price.log_median + self._offset(map(self._expense.get, features))
                score = (math.log(cost) - usual) / price.spread - price.failure_shift
                scores.append(clamp(score, -MAX_TOLL, MAX_TOLL))
        return sum(scores) / (1 + TOLL_OVERLAP * (len(scores) - 1))

    def outlooks(self, features: Sequence[Feature] = (), toll: float = 0.0) -> dict[str, Outlook]:
        """Returns every model's outlook on a task with these features and this toll, in allowlist order."""
        ease = self._offset(map(self._ease.get, features))
        expense = self._offset(map(self._expense.get, features))
        outlooks = {}
        for model, weight in self.ability.items():
            ability, doubt = weight.at(self.now)
            ability += ease + self._knack_for(model, features)
            price = self.price[model]
            log_median = price.log_median + expense + TOLL_COST * toll * price.spread
            median = price.paid_share * math.exp(log_median) if price.known else None
            outlooks[model] = Outlook(model, ability, doubt, price, median)
        return outlooks

    def learn(self, seen: Observation) -> float:
        """Take in one attempt, and return the chance that it was right, or would have been with no cost limit."""
        self.now += 1
        self.untried.discard(seen.model)
        own = self.ability[seen.model].age(self.now)
        eases = [self._ease[feature].age(self.now) for feature in seen.features]
        knacks = [self._knack[seen.model, feature].age(self.now) for feature in seen.features]
        offsets = eases + knacks
        ability = own.mean
        doubt = own.variance
        for weight in offsets:
            ability += weight.mean
            doubt += weight.variance

        ease = sum([weight.mean for weight in eases])
        failed_overall = {other: self.ability[other].age(self.now).mean for other in seen.failed}
        failed_here = [failed_overall[other] + ease + self._knack_for(other, seen.features) for other in seen.failed]
        task = hardness_after(failed_here, seen.toll)
        chance = task.chance(ability)

        if seen.cut_off:
            outcome = self._learn_cost(seen, chance)
            solved = outcome.revise(chance)
        else:
            outcome = seen.likelihood
            solved = outcome.revise(clamp(chance, NEVER_ZERO, 1 - NEVER_ZERO))
            self._learn_cost(seen, solved)

        if offsets:
            evidence = evidence_of(outcome, task, ability=ability, doubt=doubt)
            for weight in offsets:
                weight.update(evidence)
        self._notice_change(seen.model, solved=solved, chance=chance)
        # Overall ability ignores the features, so that it stays an average over the tasks that the model gets.
        any_task = hardness_after(failed_overall.values(), seen.toll)
        own.update(evidence_of(outcome, any_task, ability=own.mean, doubt=own.variance))
        return solved

    def _offset(self, weights: Iterable[Weight | None]) -> float:
        """Returns the sum of the weights' present means. A feature that was never seen has no weight."""
        return sum([weight.at(self.now)[0] for weight in weights if weight])

    def _knack_for(self, model: str, features: Sequence[Feature]) -> float:
        return self._offset([self._knack.get((model, feature)) for feature in features])

    def _learn_cost(self, seen: Observation, chance: float) -> Likelihood:
        """Returns how likely the cost is for a success and for a failure. `chance` is as for `Price.learn`."""
        if seen.cost is None:
            return UNINFORMATIVE
        price = self.price[seen.model]
        outcome = UNINFORMATIVE
        if seen.cost > 0:
            offsets = [self._expense[feature].age(self.now) for feature in seen.features]
            expense = sum([weight.mean for weight in offsets])
            log_cost = math.log(seen.cost) - expense - TOLL_COST * seen.toll * price.spread
            lesson = price.learn(log_cost, chance=chance, cut_off=seen.cut_off)
            outcome = lesson.outcome
            slope, curvature = lesson.log_median
            for weight in offsets:
                weight.update(Evidence(slope, curvature / (1 + curvature * weight.variance)))
        price.count(seen.cost)
        return outcome

    def _notice_change(self, model: str, *, solved: float, chance: float) -> None:
        """Reopen a settled ability after a run that it cannot explain; fading alone would take hundreds of tasks."""
        luck = self._luck[model]
        luck.excess = LUCK_FADE * luck.excess + solved - chance
        luck.variance = LUCK_FADE**2 * luck.variance + chance * (1 - chance)
        if luck.excess * luck.excess > SURPRISE**2 * (luck.variance + EXTRA_LUCK_VARIANCE):
            own = self.ability[model]
            own.variance = max(own.variance, REOPENED_VARIANCE)
            luck.excess = 0.0


def evidence_of(outcome: Likelihood, task: Hardness, *, ability: float, doubt: float) -> Evidence:
    """Returns what an outcome on this task says about an ability whose variance is `doubt`."""
    variance = task.variance + doubt + 1
    scale = math.sqrt(variance)
    z = clamp((ability - task.mean) / scale, -FAR_TAIL, FAR_TAIL)
    likelihood = outcome.if_success * cdf(z) + outcome.if_failure * cdf(-z)
    shift = (outcome.if_success - outcome.if_failure) * pdf(z) / likelihood
    return Evidence(slope=shift / scale, curvature=max(shift * (shift + z), 0) / variance)
