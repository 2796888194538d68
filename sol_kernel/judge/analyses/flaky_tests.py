"""Runs the check once more if a test newly fails. One that then passes is named as flaky, and still blocks."""

from __future__ import annotations

from sol_kernel.domain.findings import Section
from sol_kernel.domain.jobs import Status
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.runs import CheckRuns

TITLE = "second run"


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    if set(runs.work.failing) <= set(runs.base.failing):
        return Section(title=TITLE)
    rerun = await runs.run(candidate.tree, attempt=2)
    again = rerun.tests or {}
    return Section(title=TITLE, flaky=tuple(test for test in runs.work.failing if again.get(test) is Status.PASSED))
