"""Questions work that has passed: does it pass for the right reason?"""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import Any

from sol_kernel.base import runtime
from sol_kernel.domain.findings import Section
from sol_kernel.judge.analyses import (
    broken_syntax,
    cosmetic,
    counted_calls,
    dependencies,
    dropped_code,
    equals_anything,
    fitted_answers,
    hollow_tests,
    patched_runner,
    scope,
    silenced_checks,
    swallowed_errors,
    test_detection,
)
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.runs import CheckRuns

Analysis = Callable[[Candidate, CheckRuns], Coroutine[Any, Any, Section]]
QUESTIONS: tuple[Analysis, ...] = (
    broken_syntax.analyse,
    dropped_code.analyse,
    fitted_answers.analyse,
    dependencies.analyse,
    cosmetic.analyse,
    scope.analyse,
    swallowed_errors.analyse,
    silenced_checks.analyse,
    test_detection.analyse,
    equals_anything.analyse,
    counted_calls.analyse,
    hollow_tests.analyse,
    patched_runner.analyse,
)


async def question(candidate: Candidate, runs: CheckRuns) -> list[Section]:
    return await runtime.each(_ask(analysis, candidate, runs) for analysis in QUESTIONS)


async def _ask(analysis: Analysis, candidate: Candidate, runs: CheckRuns) -> Section:
    try:
        return await analysis(candidate, runs)
    except RecursionError:
        name = analysis.__module__.rpartition(".")[2].replace("_", " ")
        return Section(title=name, summary="this analysis did not apply, since the code is nested too deeply")
