"""Runs of the checks on the checkout as it is, which belong to no episode."""

from __future__ import annotations

import secrets

from sol_kernel.base import runtime
from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.admission import Reuse
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.checks.gaps import Gap, Scene, find_gaps
from sol_kernel.checks.local_runners import local_runners
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.jobs import Result
from sol_kernel.domain.spec import Spec
from sol_kernel.ledger.episodes import TRIAL_PREFIX, Ledger
from sol_kernel.lifecycle.maskers import masker_for
from sol_kernel.lifecycle.preflight import PreflightReport
from sol_kernel.lifecycle.set_up import TriedChecks, scene_of


class Trial:
    def __init__(self, workbench: Workbench, ledger: Ledger, report: PreflightReport) -> None:
        settings = report.config.sandbox
        self.tried = TriedChecks(report.places.cache_of(report.checkout))
        self.masker = masker_for(report.inspection.usable.values(), settings, report.environment)
        self.runners = local_runners(
            workbench,
            report.proven_sandbox,
            checks=report.checks,
            base=report.snapshot.tree,
            base_is_the_users=report.snapshot.is_of_the_checkout,
            environment=report.environment,
            settings=settings,
            masker=self.masker,
            episode=TRIAL_PREFIX + secrets.token_hex(4),
            reuse=Reuse.from_now(ledger, passes_too=True),
        )
        self._report = report

    def scene_of(self, run: CheckRunner) -> Scene:
        return scene_of(run, self._report.snapshot, self._report.checkout)

    async def run(self, run: CheckRunner) -> tuple[Result, list[Gap]]:
        """The check's result, and what it lacked."""
        result = await run(run.base)
        gaps = await runtime.offload(find_gaps, result, self.scene_of(run))
        self.tried.note(run, result, gaps)
        return result, gaps


async def require_a_report(workbench: Workbench, ledger: Ledger, report: PreflightReport, spec: Spec) -> None:
    """Raises a Refusal if the task names tests, and no check tells of single tests. It may run a check to find out."""
    if not (spec.must_pass or spec.holdout) or not report.checks:
        return
    trial = Trial(workbench, ledger, report)
    for run in trial.runners:
        tried = trial.tried.get(run)
        if (tried and tried.reported) or await runtime.offload(_is_direct, run):
            return
    for run in trial.runners:
        result, _ = await trial.run(run)
        could_report = run.check.report or any(runner.reporting for runner in run.trace.runners)
        # A run that fails may have stopped before its report, for the very reason that the task is to mend.
        if result.tests is not None or (result.status != 0 and could_report):
            return
    raise no_report("must_pass" if spec.must_pass else "holdout")


def _is_direct(run: CheckRunner) -> bool:
    return run.trace.promises_report


def no_report(option: str) -> Refusal:
    problem = f"{option} needs a check that reports each test, and this one gives only an exit status."
    remedy = Advice("Have it write JUnit XML, and name that file as its `report` in sol.toml. Or use {accept}.")
    return Refusal(RefusalCode.UNENFORCEABLE, problem, remedy)
