"""Reads the runs of a check, and says what stands against the change. It goes by tests, not by exit status."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from sol_kernel.base import globs
from sol_kernel.base.codes import Blocker, Degradation
from sol_kernel.checks import tallies
from sol_kernel.checks.runners import RUNNERS, any_of
from sol_kernel.domain.filekinds import is_code
from sol_kernel.domain.findings import Finding, Section, TestDelta
from sol_kernel.domain.jobs import Result, Status
from sol_kernel.judge.comparison import TestComparison
from sol_kernel.judge.runs import CheckRuns

_CANNOT_EXECUTE = (126, 127)  # exit statuses of a shell


@dataclass(frozen=True, kw_only=True)
class Ruling:
    findings: tuple[Finding, ...]
    tests: TestDelta | None = None
    proven: bool = False  # something that failed without the change now passes
    degradations: dict[Degradation, str] = field(default_factory=dict)
    sections: Sequence[Section] = ()  # empty where the runs are unfit to be analysed


def cannot_start(base: Result, owns: Sequence[str] = ()) -> bool:
    """Whether the runner itself is missing. Code of the project's that fails to load is only a failing test."""
    if base.tests is not None or not base.status:
        return False
    owned_files = (path for path in owns if not globs.is_glob(path) and path != ".")
    if any(path in base.output for path in owned_files):  # the task may be to write what is missing
        return False
    signs = any_of(runner.printed.cannot_start for runner in RUNNERS)
    return base.setup_failed or base.status in _CANNOT_EXECUTE or bool(signs.search(base.output))


def rule(runs: CheckRuns, sections: Sequence[Section]) -> Ruling:
    if not runs.has_check:
        return Ruling(
            findings=tuple(finding for section in sections for finding in section.findings), sections=sections
        )
    originals = next((section.users_tests for section in sections if section.users_tests), None)
    if broken := _why_no_result(runs, originals):
        return Ruling(findings=(broken,))
    findings = _judge_rewritten_files(runs, originals)
    if runs.work.tests:
        return _rule_by_tests(runs, sections, originals, findings)
    if problem := _report_problem(runs):
        return Ruling(findings=(*findings, Finding(code=Blocker.BAD_REPORT, note=problem)))
    return _rule_by_exit_status(runs, sections, findings)


def _why_no_result(runs: CheckRuns, originals: Result | None) -> Finding | None:
    if any(run and run.drifted for run in (runs.base, runs.work, runs.onward, originals)):
        return Finding(code=Blocker.ENVIRONMENT_DRIFT)
    if cannot_start(runs.base, runs.spec.owns) and cannot_start(runs.work, runs.spec.owns):
        return Finding(code=Blocker.CHECK_CANNOT_START)
    if runs.work.stopped:
        return Finding(code=Blocker.CHECK_STOPPED, note=runs.work.stopped)
    return None


def _judge_rewritten_files(runs: CheckRuns, originals: Result | None) -> list[Finding]:
    def is_guarded(path: str) -> bool:
        if path in runs.base.altered or globs.covered(path, runs.spec.allow):
            return False
        return path in runs.changed or is_code(path) or runs.test_files.holds(path)

    written = {*runs.work.altered, *(originals.altered if originals else ())}
    rewritten = sorted(filter(is_guarded, written))
    return [Finding(code=Blocker.CHECK_ALTERED_TREE, subjects=tuple(rewritten))] if rewritten else []


def _report_problem(runs: CheckRuns) -> str | None:
    """Why the work's run should have named its tests. None if this check gives no report."""
    if runs.work.bad_report:
        return runs.work.bad_report
    if runs.work.tests is not None:
        return "no test ran"
    stopped_early = any_of(runner.printed.stopped_before_report for runner in RUNNERS)
    base_reports = runs.base.tests is not None or stopped_early.search(runs.base.output)
    if runs.run.trace.direct or runs.run.check.report or base_reports:
        return "no report was written"
    return None


def _rule_by_exit_status(runs: CheckRuns, sections: Sequence[Section], findings: list[Finding]) -> Ruling:
    work = runs.work
    of_analyses = [finding for section in sections for finding in section.findings]
    if work.status:
        findings.append(Finding(code=Blocker.CHECK_FAILED, note=f"exit status {work.status}"))
    findings += of_analyses
    if not work.status and not of_analyses and _count_fell(runs):
        findings.append(Finding(code=Blocker.TESTS_LOST, note="by the runner's own count"))
    for code, wanted in ((Blocker.MUST_PASS, runs.spec.must_pass), (Blocker.HOLDOUT, runs.spec.holdout)):
        if wanted:
            findings.append(Finding(code=code, subjects=wanted, note="the check gives no report to confirm them by"))
    if not findings and tallies.none_ran(work.output):
        findings.append(Finding(code=Blocker.NOTHING_PASSED, note="by the runner's own count"))
    if not findings and tallies.were_printed(work.output):
        findings += _judge_stopped_base(runs)
    why = "the check gives no report, so it is judged by its exit status"
    if skips := tallies.skipped(work.output):
        why += f"; {skips} skipped, by the runner's own count"
    return Ruling(
        findings=tuple(findings),
        proven=bool(runs.base.status) and work.status == 0,
        degradations={Degradation.NO_TEST_REPORT: why, **_base_degradation(runs)},
        sections=sections,
    )


def _count_fell(runs: CheckRuns) -> bool:
    ran = tallies.ran(runs.work.output)
    may_drop_some = any(globs.covered(path, runs.spec.allow) for path in runs.changed)
    if ran and may_drop_some:
        return False
    return ran < tallies.ran(runs.base.output)


def _rule_by_tests(
    runs: CheckRuns, sections: Sequence[Section], originals: Result | None, findings: list[Finding]
) -> Ruling:
    comparison = TestComparison(runs, originals)
    only_tolerated_fail = bool(comparison.tolerated) and not comparison.not_tolerated
    findings += _judge_exit_status(runs, only_tolerated_fail=only_tolerated_fail)
    findings += comparison.findings()
    findings += [finding for section in sections for finding in section.findings]
    findings = findings or _judge_what_never_ran(runs) or _judge_stopped_base(runs)
    delta = comparison.delta(
        discredited={test for section in sections for test in section.discredited},
        flaky=tuple(test for section in sections for test in section.flaky),
    )
    degradations = _base_degradation(runs)
    if comparison.tolerated and not runs.run.trace.direct and not runs.onward:
        degradations[Degradation.LATER_STEPS] = "a tolerated failure may have stopped the check before its later steps"
    base_could_not_report = bool(runs.base.status) and runs.base.tests is None
    return Ruling(
        findings=tuple(findings),
        tests=delta,
        proven=bool(delta.fixed) or (base_could_not_report and delta.passed > 0),
        degradations=degradations,
        sections=sections,
    )


def _judge_exit_status(runs: CheckRuns, *, only_tolerated_fail: bool) -> list[Finding]:
    """The exit status must agree with the report."""
    status = runs.work.status
    failing = runs.work.failing
    tests_say_failure = bool(failing)
    status_says_failure = status != 0
    if tests_say_failure != status_says_failure:
        return [Finding(code=Blocker.BAD_REPORT, note=f"exit status {status} with {len(failing)} failing")]
    if only_tolerated_fail and runs.onward and runs.onward.status != 0:
        note = f"exit status {runs.onward.status} without the tolerated tests"
        return [Finding(code=Blocker.CHECK_FAILED, note=note)]
    if only_tolerated_fail and status not in (1, runs.base.status):
        return [Finding(code=Blocker.CHECK_FAILED, note=f"exit status {status}")]
    return []


def _judge_what_never_ran(runs: CheckRuns) -> list[Finding]:
    """A run in which nothing fails may still have tested nothing."""
    if Status.PASSED not in (runs.work.tests or {}).values():
        return [Finding(code=Blocker.NOTHING_PASSED)]
    unread = sorted(path for path in runs.not_run if not runs.spec.allows_by_name(path))
    return [Finding(code=Blocker.CHANGE_NOT_RUN, subjects=tuple(unread))] if unread else []


def _judge_stopped_base(runs: CheckRuns) -> list[Finding]:
    """Without the base's tests, nothing shows that one is gone."""
    if not runs.base.stopped or runs.base_listing or all(map(runs.spec.allows_by_name, runs.changed)):
        return []
    return [Finding(code=Blocker.BASE_STOPPED, note=runs.base.stopped)]


def _base_degradation(runs: CheckRuns) -> dict[Degradation, str]:
    if not runs.base.stopped:
        return {}
    why = f"without the change, the check was stopped at the {runs.base.stopped}, so no result can be compared"
    return {Degradation.BASE_UNFINISHED: why}
