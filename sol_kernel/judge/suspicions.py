"""Questions work that has passed: does it pass for the right reason?"""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import Any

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
# With several checks, these are asked once.
OF_THE_DIFF: tuple[Analysis, ...] = (
    broken_syntax.analyse,
    dropped_code.analyse,
    dependencies.analyse,
    cosmetic.analyse,
    scope.analyse,
)
# These are asked of each check that tests the changed code.
OF_THE_TESTS: tuple[Analysis, ...] = (
    fitted_answers.analyse,
    swallowed_errors.analyse,
    test_detection.analyse,
    equals_anything.analyse,
    counted_calls.analyse,
    hollow_tests.analyse,
    patched_runner.analyse,
)
OF_ANY_CHECK: tuple[Analysis, ...] = (silenced_checks.analyse,)


async def ask(analysis: Analysis, candidate: Candidate, runs: CheckRuns) -> Section:
    try:
        return await analysis(candidate, runs)
    except RecursionError:
        name = analysis.__module__.rpartition(".")[2].replace("_", " ")
        return Section(title=name, summary="this analysis did not apply, since the code is nested too deeply")
