"""The grade of a judged change."""

from __future__ import annotations

from sol_kernel.base import globs
from sol_kernel.base.codes import Grade
from sol_kernel.domain.findings import Judgement
from sol_kernel.domain.spec import Spec
from sol_kernel.domain.testids import file_of


def grade_of(judgement: Judgement, spec: Spec) -> Grade:
    if not judgement.is_clean:
        return Grade.BLOCKED
    return judgement.earned or _earned_on_record(judgement, spec)


def _earned_on_record(judgement: Judgement, spec: Spec) -> Grade:
    """For a judgement that was stored without a grade. Its new tests never ran on the base, so they earn nothing."""
    if not judgement.ran:
        return Grade.UNVERIFIED
    if not judgement.proven:
        return Grade.NOTHING_BROKE
    # Every other test ran as the user wrote it, too.
    altered = [path for path in judgement.files if globs.covered(path, spec.allow)]
    if not altered:
        return Grade.CONFIRMED
    fixed = judgement.tests.fixed if judgement.tests else ()
    has_an_unaltered_one = any("::" in test and file_of(test) not in altered for test in fixed)
    return Grade.CONFIRMED if has_an_unaltered_one else Grade.NOTHING_BROKE
