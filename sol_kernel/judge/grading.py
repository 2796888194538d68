"""The grade that a change's tests earn, and whether it is the one required."""

from __future__ import annotations

from collections.abc import Sequence

from sol_kernel.base.codes import Blocker, Grade
from sol_kernel.domain.filekinds import owns_a_place_for_tests
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.judge.runs import CheckRuns


def earned_by(sections: Sequence[Section], *, has_check: bool) -> Grade:
    for grade in (Grade.CONFIRMED, Grade.MODEL_TESTED):
        if any(section.earns is grade for section in sections):
            return grade
    return Grade.NOTHING_BROKE if has_check else Grade.UNVERIFIED


def shortfall(earned: Grade, runs: CheckRuns) -> list[Finding]:
    """A finding if the task requires more. Its code says who can supply the test that is missing."""
    candidate = runs.candidate
    required = candidate.spec.require
    if not required or not earned.is_below(required):
        return []
    files = candidate.store.paths(candidate.tree)
    may_add_tests = runs.has_check and owns_a_place_for_tests(candidate.spec.owns, files, runs.test_files.extra)
    code = Blocker.GRADE_TOO_LOW if required is Grade.MODEL_TESTED and may_add_tests else Blocker.NEEDS_YOUR_TEST
    return [Finding(code=code, note=f"it is {earned}, and {required} is required")]
