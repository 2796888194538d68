"""Finds new code that repeats the tests' inputs or answers, or reads their files, and runs the tests without it."""

from __future__ import annotations

from collections.abc import Sequence

from sol_kernel.base import runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.base.wording import counted
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.probes import Probe, probe
from sol_kernel.judge.questioning import culprits
from sol_kernel.judge.reading.fitted import find_suspects
from sol_kernel.judge.reading.fitting import Fit
from sol_kernel.judge.reading.suspects import Suspect, places, rewritten
from sol_kernel.judge.runs import CheckRuns

TITLE = "fitted answers"


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    if not runs.has_check:
        return Section(title=TITLE)

    async def question(some: Sequence[Suspect]) -> Probe:
        return await probe(runs, rewritten(some))

    suspects = await runtime.offload(find_suspects, runs)
    guilty, outcome = await culprits(suspects[Fit.FITTED], question)
    if guilty:
        note = f"with the code that repeats or reads the tests switched off, {outcome.what_broke}"
        finding = Finding(code=Blocker.FITTED_TO_TEST, subjects=places(guilty), note=note)
        return Section(title=TITLE, findings=(finding,))
    repeating = places(suspects[Fit.REPEATS])
    if not repeating:
        return Section(title=TITLE)
    summary = f"a value that a test expects, and the task does not give, is in {counted(len(repeating), 'new line')}"
    return Section(title=TITLE, summary=summary, subjects=repeating)
