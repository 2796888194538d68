from __future__ import annotations

from sol_kernel.domain.findings import Section
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.runs import CheckRuns


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    return Section(title="fitted answers")
