"""Chooses a model for a task with no test, where a pass says little and most wrong work is kept.

Escalation cannot repair a cheap first attempt here, so the first choice has to be right. A model's ability is a level
that all models share on this work, less a handicap for being cheaper, plus a part of its own. The same handicap loses
many tasks on hard work and few on easy work, so the router moves down as the work proves easy.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sol_kernel.routing.learned.beliefs import Feature, Observation, Outlook, evidence_of, hardness_after
from sol_kernel.routing.learned.gaussian import HALF_LIFE, Evidence, Weight
from sol_kernel.routing.learned.planning import typical_costs

# These are tuned on random allowlists; benchmarks/routing.py measures a change to them.
WORTH = 34.0  # a solved task's value, in typical attempts by the dearest model
RETRY_WORTH = 100.0  # its value after a failure; higher, since a retry compares two models at no risk
STEP_SAVING = 1.2  # guessed ratio between the costs of neighbours in the allowlist
LEVEL = 3.5  # the prior of the shared level; high, so that a few good results show easy work
LEVEL_VARIANCE = 0.55
OWN_VARIANCE = 0.48  # of a model's own part
EASE_VARIANCE = 0.9  # of what a domain or a difficulty adds to every model's ability
STEP_HANDICAP = 0.075  # for each place below the last in the allowlist
PRICE_HANDICAP = 0.97  # for a free model, and in proportion for one that saves less
OPTIMISM = 3.3  # standard deviations added to a model's own part at first, so that a little-known model gets tried
OPTIMISM_TASKS = 62  # after so many tasks the optimism has halved

ENOUGH = 5  # known results, before which the strongest model is used
_FADE = 0.5 ** (1 / HALF_LIFE)


@dataclass(slots=True)
class _Results:
    """What one model's own results say of its ability, as a Gaussian."""

    precision: float = 0.0
    weighted_mean: float = 0.0  # the mean times the precision

    def fade(self) -> None:
        self.precision *= _FADE
        self.weighted_mean *= _FADE

    def add(self, evidence: Evidence, *, ability: float, doubt: float) -> None:
        """Take in evidence that was weighed at this ability, whose variance was `doubt`."""
        unexplained = 1 - doubt * evidence.curvature
        self.precision += evidence.curvature / unexplained
        self.weighted_mean += (evidence.slope + ability * evidence.curvature) / unexplained

    @property
    def prior_share(self) -> float:
        """Returns how much of the ability is still taken from the shared level, from 1 down to 0."""
        return 1 / (1 + self.precision * OWN_VARIANCE)


class _Standing(NamedTuple):
    """One model on one kind of task."""

    ability: float
    doubt: float  # the variance of the ability
    own_doubt: float  # the part of that which is not about the shared level


class Ladder:
    """The abilities of the models on tasks with no test, each informed by the results of the others."""

    def __init__(self, models: Sequence[str]) -> None:
        self._results = {model: _Results() for model in models}
        self._ease: defaultdict[Feature, Weight] = defaultdict(lambda: Weight(variance=EASE_VARIANCE))
        self._now = 0  # first attempts so far
        self._known_results = 0

    @property
    def has_evidence(self) -> bool:
        return self._known_results >= ENOUGH

    def learn(self, seen: Observation, outlooks: Mapping[str, Outlook]) -> None:
        """Take in an attempt. A retry counts too: solving what another model failed says much about both."""
        if seen.right is not None:
            self._known_results += 1
        if not seen.failed:
            self._now += 1
            for results in self._results.values():
                results.fade()
        standings = self._standings(_costs(outlooks))
        ease, ease_doubt = self._ease_of(seen.features)
        task = hardness_after(standings[other].ability + ease for other in seen.failed)
        ability, doubt, _ = standings[seen.model]
        evidence = evidence_of(seen.likelihood, task, ability=ability + ease, doubt=doubt + ease_doubt)
        self._results[seen.model].add(evidence, ability=ability, doubt=doubt)
        for feature in seen.features:
            self._ease[feature].age(self._now).update(evidence)

    def pick(
        self,
        candidates: Sequence[str],
        features: Sequence[Feature],
        outlooks: Mapping[str, Outlook],
        *,
        failed: Sequence[str],
        value: float | None,
        explore: bool,
    ) -> str | None:
        """Returns the candidate that loses least in cost and wrong work, or None if another try does not pay."""
        if not failed and not self.has_evidence:
            return candidates[-1]
        costs = _costs(outlooks)
        dearest = max(costs.values()) or 1.0  # where every model is free, any value will do
        worth = value or dearest * (RETRY_WORTH if failed else WORTH)
        standings = self._standings(costs)
        ease, ease_doubt = self._ease_of(features)
        task = hardness_after(standings[other].ability + ease for other in failed if other in standings)
        optimism = self._optimism() if explore and not failed else 0.0

        def loss(model: str) -> float:
            ability, doubt, own_doubt = standings[model]
            chance = task.chance(ability + ease + optimism * math.sqrt(own_doubt), doubt + ease_doubt)
            return (1 - chance) * worth + costs[model]

        best = min(reversed(candidates), key=loss)
        return None if failed and loss(best) >= worth else best

    def _optimism(self) -> float:
        """Finding the best model pays most early on. Old results fade, so the search never ends altogether."""
        return OPTIMISM / (1 + min(self._now, HALF_LIFE) / OPTIMISM_TASKS)

    def _ease_of(self, features: Sequence[Feature]) -> tuple[float, float]:
        """Returns the mean and the variance of what these features add to every ability."""
        unseen = Weight(variance=EASE_VARIANCE)
        beliefs = [self._ease.get(feature, unseen).at(self._now) for feature in features]
        return sum(mean for mean, _ in beliefs), sum(variance for _, variance in beliefs)

    def _standings(self, costs: Mapping[str, float]) -> dict[str, _Standing]:
        """Returns each model's standing over all kinds of task."""
        handicaps = _handicaps(costs)
        precision = 1 / LEVEL_VARIANCE
        weighted_level = LEVEL / LEVEL_VARIANCE
        for model, results in self._results.items():
            # One poor model must not make the work look hard, so each has a bounded say.
            precision += results.prior_share * results.precision
            weighted_level += results.prior_share * (results.weighted_mean + results.precision * handicaps[model])
        level = weighted_level / precision
        standings = {}
        for model, results in self._results.items():
            share = results.prior_share
            own_doubt = share * OWN_VARIANCE
            ability = share * (level - handicaps[model]) + own_doubt * results.weighted_mean
            standings[model] = _Standing(ability=ability, doubt=own_doubt + share**2 / precision, own_doubt=own_doubt)
        return standings


def _handicaps(costs: Mapping[str, float]) -> dict[str, float]:
    """Returns how far below the shared level each model is expected to be, by its place and its price."""
    dearest = max(costs.values())
    handicaps = {}
    for steps, model in enumerate(reversed(list(costs))):
        saving = 1 - costs[model] / dearest if dearest else 0.0
        handicaps[model] = STEP_HANDICAP * steps + PRICE_HANDICAP * saving
    return handicaps


def _costs(outlooks: Mapping[str, Outlook]) -> dict[str, float]:
    """Returns each model's typical cost. An unknown one is taken to be a step below that of the next model."""
    costs = typical_costs(outlooks)
    above = None
    for model in reversed(list(outlooks)):
        if above and outlooks[model].median is None:
            costs[model] = above / STEP_SAVING
        above = costs[model]
    return costs
