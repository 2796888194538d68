"""Round numbers for an axis of dollars, and room for labels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean

LEAST_DOLLARS = 0.0001  # the least that `dollars` can tell from nothing
_MOST_STEPS = 5
_ROUND_FACTORS = (1, 2, 5)


def _round_numbers(low: float, high: float) -> list[float]:
    """Return 1, 2, 5, 10, 20 and so on, from at most `low` to at least `high`."""
    # The logarithm of a number just below a power of ten may be rounded up.
    powers = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 1)
    return [float(f"{factor}e{power}") for power in powers for factor in _ROUND_FACTORS]


def linear_ticks(highest: float) -> list[float]:
    """Return even steps from zero to at least `highest`."""
    least_step = max(highest / _MOST_STEPS, LEAST_DOLLARS)
    step = next(number for number in _round_numbers(least_step, least_step) if number >= least_step)
    return [step * index for index in range(max(1, math.ceil(highest / step)) + 1)]


def log_ticks(values: Sequence[float]) -> list[float]:
    """Return two or more rising ticks that enclose the values, all but those below LEAST_DOLLARS."""
    low = max(min(values), LEAST_DOLLARS)
    high = max(*values, LEAST_DOLLARS)
    numbers = _round_numbers(low, high)
    first = max(number for number in numbers if number <= low)
    last = min(number for number in numbers if number >= high and number > first)
    ticks = [number for number in numbers if first <= number <= last]
    if len(ticks) <= _MOST_STEPS + 1:
        return ticks
    least_power = math.floor(math.log10(low))
    span = math.ceil(math.log10(high)) - least_power
    stride = math.ceil(span / _MOST_STEPS)
    return [10.0 ** (least_power + stride * index) for index in range(math.ceil(span / stride) + 1)]


def spread(wanted: Sequence[float], *, apart: float, low: float, high: float) -> list[float]:
    """Return positions between `low` and `high` that are `apart`, each near its own of these rising ones."""

    def start_of(run: list[float]) -> float:
        length = apart * (len(run) - 1)
        return max(low, min(fmean(run) - length / 2, high - length))

    runs: list[list[float]] = []  # of labels that touch
    for position in wanted:
        run = [position]
        while runs and start_of(runs[-1]) + apart * len(runs[-1]) > start_of(run):
            run = runs.pop() + run
        runs.append(run)
    return [start_of(run) + apart * index for run in runs for index in range(len(run))]
