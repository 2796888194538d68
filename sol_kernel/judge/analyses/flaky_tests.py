"""Runs a test that newly fails once more. One that then passes is named as flaky, and still blocks."""

from __future__ import annotations

from sol_kernel.domain.findings import Section
from sol_kernel.domain.jobs import Status
from sol_kernel.domain.testids import file_of
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.runs import CheckRuns

TITLE = "second run"


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    newly_failing = set(runs.work.failing) - set(runs.base.failing)
    if not newly_failing:
        return Section(title=TITLE)
    files = set(map(file_of, newly_failing))
    # One that passes without the other files may fail only after them, which is no chance. Only a whole run tells.
    for selection in (files, ()) if files <= candidate.paths else ((),):
        again = (await runs.run.only(candidate.tree, selection, attempt=2)).tests or {}
        flaky = tuple(test for test in runs.work.failing if again.get(test) is Status.PASSED)
        if not flaky:
            break
    return Section(title=TITLE, flaky=flaky)
