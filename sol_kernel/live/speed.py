"""How much faster the new code is, from rounds in which both were timed by the host."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

FINEST_SECONDS = 0.0004  # a call is timed through a pipe, so nothing shorter can be told apart
_FEWEST_ROUNDS = 2
_MOST_ROUNDS = 5
_CLEAR_MARGIN = 1.5  # a ratio this far from the target needs no more rounds
_NOISE_SHARE = 0.25
_NOISE_SECONDS = 0.005


@dataclass(frozen=True, kw_only=True)
class Timing:
    """One process, which called the code once on each input."""

    seconds: float  # in the calls
    around: float  # loading the code and the inputs, and writing the results
    peak_bytes: int


@dataclass(frozen=True, kw_only=True)
class Speed:
    old: Sequence[Timing]
    new: Sequence[Timing]

    @property
    def moved_out(self) -> float:
        """The time that the new code adds around its calls, as by working at import, or by reporting too early."""
        usual = min(timing.around for timing in self.old)
        added = min(timing.around for timing in self.new) - usual
        return added if added > _NOISE_SECONDS + _NOISE_SHARE * usual else 0

    @property
    def ratios(self) -> list[float]:
        moved_out = self.moved_out
        return [old.seconds / (new.seconds + moved_out) for old, new in zip(self.old, self.new, strict=True)]

    @property
    def ratio(self) -> float:
        return statistics.median_low(self.ratios)

    def settles(self, target: float) -> bool:
        """Whether another round could not be expected to change the verdict."""
        if not _FEWEST_ROUNDS <= len(self.old) < _MOST_ROUNDS:
            return len(self.old) >= _MOST_ROUNDS
        is_clearly_slower = max(self.ratios) * _CLEAR_MARGIN < target and not self.moved_out
        return is_clearly_slower or min(self.ratios) > target * _CLEAR_MARGIN

    def __str__(self) -> str:
        old = _duration(statistics.median(timing.seconds for timing in self.old))
        new = _duration(statistics.median(timing.seconds for timing in self.new) + self.moved_out)
        spread = f"{_times(min(self.ratios))} to {_times(max(self.ratios))} in {len(self.old)} rounds"
        text = f"{_times(self.ratio)} times as fast ({spread}): {old} before, {new} now"
        if self.moved_out:
            text += f", of which {_duration(self.moved_out)} is added outside the calls"
        return text

    @property
    def memory(self) -> str:
        old, new = (max(timing.peak_bytes for timing in side) / 1e6 for side in (self.old, self.new))
        return f"{old:,.0f} MB before, {new:,.0f} MB now, as each process reports its own"


def _times(ratio: float) -> str:
    return f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"


def _duration(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
