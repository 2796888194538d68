"""What became of the work of each grade: the test of whether a grade can be believed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sol_kernel.base.codes import CloseReason, Grade, Outcome
from sol_kernel.domain.summary import Summary

# Work that was cancelled, timed out or lost a race was never turned down.
_REASONS_OF_REJECTION = (CloseReason.VERDICT, CloseReason.SUPERSEDED)


@dataclass(frozen=True, kw_only=True)
class Fate:
    grade: Grade
    episodes: int  # whose latest round has this grade
    kept: int  # shipped, and not undone
    undone: int
    rejected: int  # closed by another verdict, corrected, edited by hand, or handed to another model

    @property
    def decided(self) -> int:
        return self.kept + self.undone + self.rejected


def fates(rows: Sequence[Summary]) -> list[Fate]:
    """Return the fate of each grade that was given, best first.

    An episode's work also counts under the grades that it had when first sent back clean, and first edited by hand.
    """
    episodes = Counter(row.grade for row in rows)
    kept = Counter(row.grade for row in rows if row.outcome == Outcome.SHIP and not row.undone)
    undone = Counter(row.grade for row in rows if row.undone)
    rejected = Counter(row.grade for row in rows if row.reason in _REASONS_OF_REJECTION and row.outcome != Outcome.SHIP)
    rejected.update(row.corrected_grade for row in rows if row.corrected_grade)
    rejected.update(row.edited_grade for row in rows if row.edited_grade)
    return [
        Fate(grade=grade, episodes=episodes[grade], kept=kept[grade], undone=undone[grade], rejected=rejected[grade])
        for grade in reversed(Grade)
        if episodes[grade] or rejected[grade]
    ]
