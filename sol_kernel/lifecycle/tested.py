"""Whether a task has a test of the user's to satisfy, as far as that is known before the work."""

from __future__ import annotations

import dataclasses

from sol_kernel.base import runtime
from sol_kernel.base.codes import Grade
from sol_kernel.checks.admission import Admission, Executor, Reuse
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain import events as ev
from sol_kernel.domain.jobs import Job, Result
from sol_kernel.domain.spec import Spec
from sol_kernel.judge.ruling import cannot_start
from sol_kernel.judge.runs import is_tolerable
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.lifecycle.preflight import PreflightReport
from sol_kernel.lifecycle.trial import Trial


class _FromTheRecord(Admission):
    """Answers with a job's latest result, or with an empty one. It starts nothing."""

    async def run(self, job: Job, executor: Executor, *, episode: str, reuse: Reuse, shared: bool) -> Result:
        checked = self._ledger.latest(ev.Checked, job.id)
        return checked.result if checked else Result()


async def is_tested(workbench: Workbench, ledger: Ledger, report: PreflightReport, spec: Spec) -> bool:
    """Whether the task names a test, or a recorded run of the base has a failure to fix. It runs no check."""
    required = spec.require or report.project.require
    if spec.accept or spec.holdout or spec.must_pass or required == Grade.CONFIRMED:
        return True
    for run in Trial(workbench, ledger, report).runners:
        base = await dataclasses.replace(run, admission=_FromTheRecord(ledger))(run.base)
        if _demands_a_fix(base, run, spec) and not await runtime.offload(_only_lints, run):
            return True
    return False


def _demands_a_fix(base: Result, run: CheckRunner, spec: Spec) -> bool:
    if not base.status or base.stopped or base.drifted or cannot_start(base, spec.owns):
        return False
    if not base.failing:  # the exit status is the only test
        return True
    return not all(is_tolerable(test, base, spec, run.check.known_failures) for test in base.failing)


def _only_lints(run: CheckRunner) -> bool:
    return run.only_lints
