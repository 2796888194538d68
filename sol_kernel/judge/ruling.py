"""Reads the runs of a check, and says what stands against the change. It goes by tests, not by exit status."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from sol_kernel.base import globs
from sol_kernel.base.codes import Blocker, Degradation
from sol_kernel.checks import tallies
from sol_kernel.checks.runners import RUNNERS, any_of
from sol_kernel.domain.filekinds import is_code, is_test_module
from sol_kernel.domain.findings import Finding, Section, TestDelta
from sol_kernel.domain.jobs import Result, Status
from sol_kernel.domain.testids import names
from sol_kernel.judge.comparison import TestComparison
from sol_kernel.judge.complaints import compare_complaints
from sol_kernel.judge.runs import CheckRuns

_CANNOT_EXECUTE = (126, 127)  # exit statuses of a shell


@dataclass(frozen=True, kw_only=True)
class Ruling:
    findings: tuple[Finding, ...]
    tests: TestDelta | None = None
    degradations: dict[Degradation, str] = field(default_factory=dict)
    summary: str = ""  # of a linter's complaints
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


def rule(runs: CheckRuns, sections: Sequence[Section], others: Sequence[CheckRuns] = ()) -> Ruling:
    """`others` are the runs of the task's other checks, which may hold the tests that the task names."""
    if not runs.has_check:
        return Ruling(
            findings=tuple(finding for section in sections for finding in section.findings), sections=sections
        )
    originals = next((section.users_tests for section in sections if section.users_tests), None)
    if broken := _why_no_result(runs, originals):
        return Ruling(findings=(broken,))
    findings = _judge_rewritten_files(runs, originals)
    if runs.work.tests:
        return _rule_by_tests(runs, sections, originals, findings, others)
    if problem := _report_problem(runs):
        return Ruling(findings=(*findings, problem))
    return _rule_by_exit_status(runs, sections, findings, others)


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


def _report_problem(runs: CheckRuns) -> Finding | None:
    """Why the work's run should have named its tests. None if this check gives no report."""
    if runs.work.bad_report:
        return Finding(code=Blocker.BAD_REPORT, note=runs.work.bad_report)
    if runs.work.tests is not None:
        return Finding(code=Blocker.BAD_REPORT, note="no test ran")
    stopped_early = any_of(runner.printed.stopped_before_report for runner in RUNNERS)
    base_reports = runs.base.tests is not None or stopped_early.search(runs.base.output)
    if not (runs.run.trace.promises_report or runs.run.check.report or base_reports):
        return None
    if runs.work.status and not runs.run.trace.promises_report:  # as where a script lints first
        return Finding(code=Blocker.CHECK_FAILED, note=f"exit status {runs.work.status} before any test was reported")
    return Finding(code=Blocker.BAD_REPORT, note="no report was written")


def _rule_by_exit_status(
    runs: CheckRuns, sections: Sequence[Section], findings: list[Finding], others: Sequence[CheckRuns]
) -> Ruling:
    work = runs.work
    of_analyses = [finding for section in sections for finding in section.findings]
    complaints = compare_complaints(runs)
    if complaints:
        findings += complaints.findings
    elif work.status:
        findings.append(Finding(code=Blocker.CHECK_FAILED, note=f"exit status {work.status}"))
    findings += of_analyses
    if not work.status and not of_analyses and _count_fell(runs):
        findings.append(Finding(code=Blocker.TESTS_LOST, note="by the runner's own count"))
    for code, wanted in ((Blocker.MUST_PASS, runs.spec.must_pass), (Blocker.HOLDOUT, runs.spec.holdout)):
        if wanted and not any(other.work.tests for other in others):
            findings.append(Finding(code=code, subjects=wanted, note="the check gives no report to confirm them by"))
    if not findings and tallies.none_ran(work.output):
        findings.append(Finding(code=Blocker.NOTHING_PASSED, note="by the runner's own count"))
    if not findings and tallies.were_printed(work.output):
        findings += _judge_stopped_base(runs)
    degradations = _base_degradation(runs)
    if complaints and not complaints.findings:
        why = "the check still fails, with no new complaint"
        may_have_steps = len(runs.run.trace.calls) != 1 or runs.run.trace.scripts
        degradations[Degradation.OLD_COMPLAINTS] = f"{why}; any later step did not run" if may_have_steps else why
    elif not complaints and not (runs.run.only_lints and others):
        why = "the check gives no report, so it is judged by its exit status"
        if skips := tallies.skipped(work.output):
            why += f"; {skips} skipped, by the runner's own count"
        degradations[Degradation.NO_TEST_REPORT] = why
    return Ruling(
        findings=tuple(findings),
        degradations=degradations,
        summary=complaints.summary if complaints else "",
        sections=sections,
    )


def _count_fell(runs: CheckRuns) -> bool:
    ran = tallies.ran(runs.work.output)
    may_drop_some = any(globs.covered(path, runs.spec.allow) for path in runs.changed)
    if ran and may_drop_some:
        return False
    return ran < tallies.ran(runs.base.output)


def _rule_by_tests(
    runs: CheckRuns,
    sections: Sequence[Section],
    originals: Result | None,
    findings: list[Finding],
    others: Sequence[CheckRuns],
) -> Ruling:
    comparison = TestComparison(runs, originals)
    only_tolerated_fail = bool(comparison.tolerated) and not comparison.not_tolerated
    findings += _judge_exit_status(runs, only_tolerated_fail=only_tolerated_fail)
    findings += _left_to_this_check(comparison.findings(), runs, others)
    findings += [finding for section in sections for finding in section.findings]
    findings = findings or _judge_what_never_ran(runs) or _judge_stopped_base(runs)
    delta = comparison.delta(
        discredited={test for section in sections for test in section.discredited},
        flaky=tuple(test for section in sections for test in section.flaky),
    )
    degradations = _base_degradation(runs)
    if comparison.tolerated and not runs.run.trace.direct and not runs.onward:
        degradations[Degradation.LATER_STEPS] = "a tolerated failure may have stopped the check before its later steps"
    return Ruling(findings=tuple(findings), tests=delta, degradations=degradations, sections=sections)


def _left_to_this_check(findings: Sequence[Finding], runs: CheckRuns, others: Sequence[CheckRuns]) -> Iterator[Finding]:
    """The findings, without the `must_pass` tests and the holdouts that only another check runs."""

    def has(one: CheckRuns, code: Blocker, subject: str) -> bool:
        tests = one.work.tests or ()
        if code is Blocker.MUST_PASS:
            return any(names(test, subject) for test in tests)
        files = [subject] if is_test_module(subject) else one.spec.holdout  # data stands with the tests that read it
        return any(one.belongs(test, files) for test in tests)

    def is_elsewhere(code: Blocker, subject: str) -> bool:
        return not has(runs, code, subject) and any(has(other, code, subject) for other in others)

    for finding in findings:
        if finding.code not in (Blocker.MUST_PASS, Blocker.HOLDOUT):
            yield finding
        elif subjects := tuple(subject for subject in finding.subjects if not is_elsewhere(finding.code, subject)):
            yield replace(finding, subjects=subjects)


def _judge_exit_status(runs: CheckRuns, *, only_tolerated_fail: bool) -> list[Finding]:
    """The exit status must agree with the report."""
    status = runs.work.status
    failing = runs.work.failing
    if failing and status == 0:
        return [Finding(code=Blocker.BAD_REPORT, note=f"exit status {status} with {len(failing)} failing")]
    if not failing and status != 0:
        note = f"exit status {status} with no failing test, as from a linter, a coverage threshold or an early exit"
        return [Finding(code=Blocker.CHECK_FAILED, note=note)]
    if only_tolerated_fail and runs.work.bad_report:  # the failure may have hidden other tests
        return [Finding(code=Blocker.BAD_REPORT, note=runs.work.bad_report)]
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
