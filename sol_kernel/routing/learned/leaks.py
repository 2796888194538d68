"""How much wrong work gets past the check, at each grade."""

from __future__ import annotations

from collections import Counter

from sol_kernel.base.codes import Grade

# Assumptions, which verdicts soon outweigh.
PRIOR_LEAK = {Grade.UNVERIFIED: 1.0, Grade.NOTHING_BROKE: 0.8, Grade.MODEL_TESTED: 0.6, Grade.CONFIRMED: 0.05}
PRIOR_WEIGHT = 10  # wrong attempts that the assumption is worth


class Leaks:
    """Counts passes, rejections and verdicts, either of tasks with a test or of those without one.

    A leak is the chance that wrong work passes, over the chance that right work does. At 0 a pass proves the work
    right, and at 1 it says nothing.
    """

    def __init__(self, usual: Grade) -> None:
        self.usual = usual  # the grade of a pass, unless another is given
        self._passes = 0
        self._rejections = 0
        self._right: Counter[Grade] = Counter()  # passes with a verdict
        self._wrong: Counter[Grade] = Counter()

    def count_rejection(self) -> None:
        self._rejections += 1

    def count_pass(self, grade: Grade, verdict: bool | None) -> None:
        self._passes += 1
        if verdict:
            self._right[grade] += 1
        elif verdict is not None:
            self._wrong[grade] += 1

    def overall(self) -> float:
        """Returns the share of wrong attempts that pass, at any grade."""
        return _blend(self.usual, passed=self._wrong.total(), out_of=self._wrong_among_reviewed())

    def at(self, grade: Grade) -> float:
        """Returns the leak of one grade."""
        right = self._right.total()
        share = self._right[grade] / right if right else 1.0
        return _blend(grade, passed=self._wrong[grade], out_of=share * self._wrong_among_reviewed())

    def _wrong_among_reviewed(self) -> float:
        """Every rejection is seen, but only some wrong passes are. So rejections are scaled down to match."""
        reviewed = self._right.total() + self._wrong.total()
        reviewed_share = reviewed / self._passes if self._passes else 0.0
        return self._wrong.total() + reviewed_share * self._rejections


def _blend(grade: Grade, *, passed: float, out_of: float) -> float:
    return min((passed + PRIOR_WEIGHT * PRIOR_LEAK[grade]) / (out_of + PRIOR_WEIGHT), 1.0)
