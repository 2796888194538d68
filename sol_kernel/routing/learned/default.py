"""The operator's default model, and the evidence that it takes to leave it."""

from __future__ import annotations

from dataclasses import dataclass

ENOUGH = 5  # known results of the default, before which it stands
ENOUGH_WITHOUT_A_TEST = 10  # to try a cheaper model where its mistakes would be kept
MIN_FAILURES = 3
MIN_FAILURE_RATE = 0.1


@dataclass(slots=True)
class _Results:
    total: int = 0
    wrong: int = 0

    def add(self, *, right: bool) -> None:
        self.total += 1
        if not right:
            self.wrong += 1


class Default:
    def __init__(self, model: str) -> None:
        self.model = model
        self._all = _Results()
        self._untested = _Results()

    def count(self, *, right: bool, tested: bool) -> None:
        """Take in one of its first attempts, whose result is known."""
        self._all.add(right=right)
        if not tested:
            self._untested.add(right=right)

    @property
    def finds_the_work_easy(self) -> bool:
        """Whether it has done enough tasks with no test, and has seldom failed one."""
        results = self._untested
        return results.total >= ENOUGH_WITHOUT_A_TEST and results.wrong < MIN_FAILURE_RATE * results.total

    def reason_to_leave(self, *, tested: bool, for_cheaper: bool) -> str | None:
        """Returns the evidence for using another model, in words, or None if there is too little."""
        results = self._untested if for_cheaper and not tested else self._all
        if results.total < ENOUGH:
            return None
        if results.wrong >= max(MIN_FAILURES, MIN_FAILURE_RATE * results.total):
            return f"the default failed {results.wrong} of {results.total} tasks"
        if not for_cheaper:
            return None
        solved = f"the default solved {results.total - results.wrong} of {results.total} tasks"
        if tested:
            return f"{solved}, and the test lets a cheaper model go first"
        return f"{solved}, so the work looks easy" if results.total >= ENOUGH_WITHOUT_A_TEST else None
