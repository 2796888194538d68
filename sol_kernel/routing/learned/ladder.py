"""Chooses a model for a task with no test, where a pass says little and most wrong work is kept.

Escalation cannot repair a cheap first attempt here, so the first choice has to be right. Each step down the allowlist
is taken to multiply the rate of failure. That costs much on hard work and little on easy work, so the router moves
down as the work proves easy.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sol_kernel.routing.learned.beliefs import Feature, Outlook
from sol_kernel.routing.learned.gaussian import HALF_LIFE, clamp
from sol_kernel.routing.learned.planning import typical_costs

# These are tuned on random allowlists; benchmarks/routing.py measures a change to them.
WORTH = 49.0  # a solved task's value, as a multiple of what moving down the list can save on it
RETRY_WORTH = 44.0  # its value after a failure, in typical attempts by the dearest model
CHEAPEST_SHARE = 0.95  # of the least cost, taken off the greatest; below 1, so that equal costs leave a value
STEP_SAVING = 1.3  # guessed ratio between the costs of neighbours in the allowlist
ALLOWANCE = 0.011  # the share of tasks that may be lost to cheaper models at an even balance
GAIN = 0.05  # each task lost beyond that raises the logarithm of the value by this much
MAX_DEBT = 5.0  # tasks, either way
PRIOR_FAILURE_RATE = 0.019  # of the strongest model
PRIOR_FAILURES = 0.36  # how many failures that assumption is worth
STEP_RISK = 0.47  # what the first step down adds to the logarithm of the failure rate
STEP_POWER = 0.22  # below 1, so that each further step adds less
MODEL_FAILURES = 3.0  # a model's own failures weigh as much as its place in the list once there are this many
FEATURE_FAILURES = 5.0  # likewise for a domain or a difficulty, against all work
OPTIMISM = 0.078  # standard deviations taken off a log failure rate, so that a little-known model gets tried
OPTIMISM_FAILURES = 1.5  # added to a model's failures, to bound that standard deviation
RETRY_POWER = 0.32  # a failure rate to this power is the rate on a task that another model has failed

ENOUGH = 5  # known results, before which the strongest model is used
_FADE = 0.5 ** (1 / HALF_LIFE)
_MAX_RISK = 0.99


@dataclass(slots=True)
class _Count:
    attempts: float = 0.0
    failures: float = 0.0
    exposure: float = 0.0  # the chances that there were to see a failure

    def fade(self) -> None:
        self.attempts *= _FADE
        self.failures *= _FADE
        self.exposure *= _FADE


class Ladder:
    """Failure rates of first attempts: one for the work, times one for the model, times one for each feature."""

    def __init__(self, models: Sequence[str]) -> None:
        self._handicap = {
            model: math.exp(STEP_RISK * math.pow(steps, STEP_POWER)) for steps, model in enumerate(reversed(models))
        }
        self._of_model = {model: _Count() for model in models}
        self._of_feature: defaultdict[Feature, _Count] = defaultdict(_Count)  # exposure is in expected failures
        self._known_results = 0

    @property
    def has_evidence(self) -> bool:
        return self._known_results >= ENOUGH

    def learn(self, model: str, features: Sequence[Feature], *, right: bool | None, leak: float) -> None:
        """Take in a first attempt. A pass that may be right or wrong counts for as much as its check would catch."""
        exposure = 1.0
        if right is None:
            exposure -= leak
        else:
            self._known_results += 1
        expected_failures = exposure * self._rates()[model]
        for count in self._of_model.values():
            count.fade()
        own = self._of_model[model]
        own.attempts += 1
        own.exposure += exposure * self._hardness(features)
        of_features = [self._of_feature[feature] for feature in features]
        for count in of_features:
            count.exposure += expected_failures
        if right is False:
            for count in own, *of_features:
                count.failures += 1

    def _risks(self, features: Sequence[Feature], failures: int) -> dict[str, float]:
        """Returns each model's chance of being wrong, on a task that so many other models have failed."""
        hardness = self._hardness(features)
        power = RETRY_POWER / failures if failures else 1.0
        return {model: math.pow(min(rate * hardness, _MAX_RISK), power) for model, rate in self._rates().items()}

    def pick(
        self,
        candidates: Sequence[str],
        features: Sequence[Feature],
        outlooks: Mapping[str, Outlook],
        *,
        failures: int,
        value: float | None,
        explore: bool,
    ) -> str | None:
        """Returns the candidate that loses least in cost and wrong work, or None if another try does not pay."""
        if not failures and not self.has_evidence:
            return candidates[-1]
        costs = _costs(outlooks)
        worth = value or self._worth(list(costs.values()), is_retry=failures > 0)
        risks = self._risks(features, failures)

        def loss(model: str) -> float:
            risk = risks[model]
            if explore and not failures:
                risk *= math.exp(-OPTIMISM / math.sqrt(self._of_model[model].failures + OPTIMISM_FAILURES))
            return risk * worth + costs[model]

        best = min(reversed(candidates), key=loss)
        return None if failures and loss(best) >= worth else best

    def _worth(self, costs: Sequence[float], *, is_retry: bool) -> float:
        """Returns a solved task's value in dollars. It rises as cheaper models lose more tasks than is allowed."""
        dearest = max(costs) or 1.0  # where every model is free, any value will do
        if is_retry:
            return RETRY_WORTH * dearest
        rates = self._rates()
        least = min(rates.values())
        debt = sum(count.attempts * (rates[model] - least - ALLOWANCE) for model, count in self._of_model.items())
        saving = dearest - CHEAPEST_SHARE * min(costs)
        return WORTH * saving * math.exp(GAIN * clamp(debt, -MAX_DEBT, MAX_DEBT))

    def _rates(self) -> dict[str, float]:
        """Returns each model's failure rate over all kinds of task."""
        failures = PRIOR_FAILURES
        exposure = PRIOR_FAILURES / PRIOR_FAILURE_RATE
        for model, count in self._of_model.items():
            # One poor model must not make the work look hard, so each has a bounded say.
            say = MODEL_FAILURES / (MODEL_FAILURES + count.failures)
            failures += say * count.failures
            exposure += say * count.exposure * self._handicap[model]
        rates = {}
        for model, count in self._of_model.items():
            expected = self._handicap[model] * failures / exposure
            rates[model] = (count.failures + MODEL_FAILURES) / (count.exposure + MODEL_FAILURES / expected)
        return rates

    def _hardness(self, features: Sequence[Feature]) -> float:
        """Returns what these features multiply a failure rate by."""
        counts = filter(None, map(self._of_feature.get, features))
        return math.prod((count.failures + FEATURE_FAILURES) / (count.exposure + FEATURE_FAILURES) for count in counts)


def _costs(outlooks: Mapping[str, Outlook]) -> dict[str, float]:
    """Returns each model's typical cost. An unknown one is taken to be a step below that of the next model."""
    costs = typical_costs(outlooks)
    above = None
    for model in reversed(list(outlooks)):
        if above and outlooks[model].median is None:
            costs[model] = above / STEP_SAVING
        above = costs[model]
    return costs
