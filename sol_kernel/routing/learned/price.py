"""What one model's attempts cost."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from sol_kernel.routing.learned.gaussian import Evidence, cdf, clamp, tail_mean

COST_FADE = 0.5 ** (1 / 200)  # per attempt by the same model
MIN_COSTS = 8  # costs to see before trusting their spread enough to limit an attempt
NEVER_ZERO = 1e-12  # added to a chance that is divided by

_FORGOTTEN = 0.01  # a faded count of costs below which the next one starts afresh
_MAX_DOUBT = 1.0
_MAX_SHIFT_DOUBT = 0.04
_MAX_ERROR = 3  # standard deviations; a wilder cost counts as this
_DRIFT_FADE = 0.8
_NEW_PRICE_DRIFT = 7.5
_MIN_SPREAD = 0.2  # a spread near zero would put limits right at the usual cost
_MAX_SPREAD = 2.0


class Likelihood(NamedTuple):
    """How likely an observation is if the attempt would have succeeded, and if it would have failed."""

    if_success: float
    if_failure: float

    def revise(self, chance: float) -> float:
        """Returns the chance of success after the observation, given the chance before it."""
        return chance * self.if_success / (chance * self.if_success + (1 - chance) * self.if_failure)


UNINFORMATIVE = Likelihood(if_success=0.5, if_failure=0.5)
SUCCEEDED = Likelihood(if_success=1.0, if_failure=0.0)
FAILED = Likelihood(if_success=0.0, if_failure=1.0)


class CostLesson(NamedTuple):
    """What one cost says about the attempt's outcome, and about the logarithm of the median cost."""

    outcome: Likelihood
    log_median: Evidence


@dataclass(slots=True)
class Price:
    """One model's cost per attempt: zero, or else log-normal, with failures shifted from successes."""

    log_median: float = 0.0  # of a success
    doubt: float = 0.0  # variance of log_median
    spread: float = 0.7
    failure_shift: float = 0.5  # in units of spread
    shift_doubt: float = _MAX_SHIFT_DOUBT
    drift: float = 0.0  # recent errors in log_median, in standard deviations
    paid: float = 0.0  # faded count of costs above zero
    known: float = 0.0  # faded count of all known costs

    @property
    def paid_share(self) -> float:
        return self.paid / self.known

    def mean(self, chance: float) -> float:
        """Returns the expected cost of an unlimited attempt, as a multiple of a success's median cost."""
        return math.exp(self.spread**2 / 2) * (chance + (1 - chance) * math.exp(self.failure_shift * self.spread))

    def count(self, cost: float) -> None:
        self.known = self.known * COST_FADE + 1
        self.paid *= COST_FADE
        if cost > 0:
            self.paid += 1

    def learn(self, log_cost: float, *, chance: float, cut_off: bool) -> CostLesson:
        """Take in a cost above zero, which is only a lower bound if the attempt was `cut_off`.

        `chance` is how likely it is that the attempt was right. For one that was cut off, it is the chance beforehand.
        """
        spread = self.spread
        if self.paid < _FORGOTTEN:
            self.log_median = log_cost - (1 - chance) * self.failure_shift * spread
            self.doubt = spread**2
            return CostLesson(outcome=UNINFORMATIVE, log_median=Evidence(slope=0.0, curvature=0.0))
        self.doubt = min(self.doubt / COST_FADE, _MAX_DOUBT)
        variance = spread**2 + self.doubt
        scale = math.sqrt(variance)
        z_success = (log_cost - self.log_median) / scale
        z_failure = z_success - self.failure_shift * spread / scale

        # An error is how far the full cost lies above the usual one, in standard deviations.
        if cut_off:
            outcome = Likelihood(if_success=cdf(-z_success) + NEVER_ZERO, if_failure=cdf(-z_failure) + NEVER_ZERO)
            chance = outcome.revise(chance)
            success_error = tail_mean(z_success)
            failure_error = tail_mean(z_failure)
            success_information = chance * success_error * (success_error - z_success)
            failure_information = (1 - chance) * failure_error * (failure_error - z_failure)
            information = min(success_information + failure_information, 1.0)
            squared_error = 1 + chance * z_success * success_error + (1 - chance) * z_failure * failure_error
        else:
            outcome = UNINFORMATIVE
            success_error = z_success
            failure_error = z_failure
            information = 1.0
            squared_error = chance * success_error**2 + (1 - chance) * failure_error**2

        slope = (chance * success_error + (1 - chance) * failure_error) / scale
        curvature = information / variance
        self.log_median += self.doubt * slope
        self.doubt *= 1 - self.doubt * curvature
        self.failure_shift += self.shift_doubt * (1 - chance) * failure_error * spread / scale
        self.shift_doubt = min(self.shift_doubt / COST_FADE, _MAX_SHIFT_DOUBT)
        self.shift_doubt *= 1 - self.shift_doubt * (1 - chance) * curvature * spread**2
        self._notice_new_price(slope * scale)
        self._learn_spread(squared_error)
        return CostLesson(outcome=outcome, log_median=Evidence(slope=slope, curvature=curvature))

    def _notice_new_price(self, error: float) -> None:
        """A run of errors on one side is a new price, and must not be learned as a wider spread."""
        self.drift = _DRIFT_FADE * self.drift + clamp(error, -_MAX_ERROR, _MAX_ERROR)
        if abs(self.drift) > _NEW_PRICE_DRIFT:
            self.doubt = _MAX_DOUBT
            self.drift = 0.0

    def _learn_spread(self, squared_error: float) -> None:
        excess = min(squared_error, _MAX_ERROR**2) - 1  # one wild cost must not set the spread
        spread = self.spread * math.sqrt(1 + excess / (self.paid + MIN_COSTS))
        self.spread = clamp(spread, _MIN_SPREAD, _MAX_SPREAD)
