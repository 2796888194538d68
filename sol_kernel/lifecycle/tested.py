"""Whether a task has a test of the user's to satisfy, as far as that can be known before the work."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from sol_kernel.base import runtime
from sol_kernel.base.codes import Grade
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.domain.jobs import Result
from sol_kernel.domain.spec import Spec
from sol_kernel.judge.ruling import cannot_start
from sol_kernel.judge.runs import is_tolerable
from sol_kernel.lifecycle.set_up import QUICK_SECONDS
from sol_kernel.lifecycle.trial import Trial


async def is_tested(trial: Trial, spec: Spec, *, required: str | None, may_run: bool) -> bool:
    """Whether the task names a test, or the base has a failure to fix.

    With `may_run`, a quick check runs now if no run of these files is on record, as when a test was just written.
    """
    if spec.live or spec.accept or spec.holdout or spec.must_pass or required == Grade.CONFIRMED:
        return True

    async def demands_a_fix(run: CheckRunner) -> bool:
        base = run.last_on_the_base()
        if base is None and not may_run:
            return False
        if await runtime.offload(lambda: run.only_lints):
            return False
        base = base or await _quick_run(trial, run)
        return base is not None and _has_a_failure_to_fix(base, run, spec)

    return any(await runtime.each(map(demands_a_fix, trial.runners)))


async def _quick_run(trial: Trial, run: CheckRunner) -> Result | None:
    tried = trial.tried.get(run)
    if tried and not tried.is_quick:
        return None
    with suppress(TimeoutError):
        async with asyncio.timeout(QUICK_SECONDS):
            result, _ = await trial.run(run)
            return result
    return None


def _has_a_failure_to_fix(base: Result, run: CheckRunner, spec: Spec) -> bool:
    if not base.status or base.stopped or base.drifted or cannot_start(base, spec.owns):
        return False
    if not base.failing:  # the exit status is the only test
        return True
    return not all(is_tolerable(test, base, spec, run.check.known_failures) for test in base.failing)
