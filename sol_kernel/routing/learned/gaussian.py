"""The normal distribution, and a belief about one number that has that shape."""

from __future__ import annotations

import math
from typing import NamedTuple

HALF_LIFE = 1000  # in attempts by any model, so that a model out of use becomes worth another look
FAR_TAIL = 20  # standard deviations, beyond which the density and the tail underflow

_ONE_OVER_ROOT_TWO = 0.7071067811865476
_ONE_OVER_ROOT_TWO_PI = 0.3989422804014327


def cdf(z: float) -> float:
    return 0.5 * math.erfc(-z * _ONE_OVER_ROOT_TWO)


def pdf(z: float) -> float:
    return _ONE_OVER_ROOT_TWO_PI * math.exp(-z * z / 2)


def tail_mean(z: float) -> float:
    """Returns the mean of a standard normal, given that it exceeds `z`."""
    if z > FAR_TAIL:
        return z + 1 / z
    return pdf(z) / cdf(-z)


def clamp(number: float, lowest: float, highest: float) -> float:
    return min(max(number, lowest), highest)


class Evidence(NamedTuple):
    """What one observation says about a number: the first two derivatives of its log likelihood."""

    slope: float
    curvature: float  # negated, so that it is positive


class Weight:
    """A Gaussian belief about one number, which drifts back to its prior as its evidence ages."""

    __slots__ = ("mean", "prior_mean", "prior_variance", "time", "variance")

    def __init__(self, *, mean: float = 0.0, variance: float) -> None:
        self.mean = self.prior_mean = mean
        self.variance = self.prior_variance = variance
        self.time = 0

    def at(self, now: int) -> tuple[float, float]:
        """Returns the mean and the variance at time `now`."""
        if now == self.time:
            return self.mean, self.variance
        kept = 0.5 ** ((now - self.time) / HALF_LIFE)
        learned_precision = kept / self.variance
        prior_precision = (1 - kept) / self.prior_variance
        precision = learned_precision + prior_precision
        mean = (learned_precision * self.mean + prior_precision * self.prior_mean) / precision
        return mean, 1 / precision

    def age(self, now: int) -> Weight:
        """Bring the belief up to time `now`, and return it."""
        self.mean, self.variance = self.at(now)
        self.time = now
        return self

    def update(self, evidence: Evidence) -> None:
        self.mean += self.variance * evidence.slope
        self.variance *= 1 - self.variance * evidence.curvature
