"""Judges by tests, not by exit status."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from sol_kernel import globs
from sol_kernel.checks import Result, Status, Tests
from sol_kernel.evidence.findings import Finding, TestDelta
from sol_kernel.spec import Spec
from sol_kernel.vocabulary import Block, Degradation

_NO_RUNNER = re.compile(
    r"(?m)No module named '?pytest'?$|: error: unrecognized arguments|Missing script: |No rule to make"
)


@dataclass(frozen=True)
class Trial:
    """The runs of one check, and what is needed to read them."""

    spec: Spec
    base: Result
    work: Result
    originals: Result | None = None  # the new code, under the tests as they were
    rerun: Result | None = None
    changed: Collection[str] = ()
    known_failures: Collection[str] = ()
    must_report: bool = False
    sources: Mapping[str, str] = field(default_factory=dict)  # of allowed and held-out files, for ids that name no file
    guarded: Collection[str] = ()  # files that the run may not rewrite

    def belongs(self, test: str, files: Iterable[str]) -> bool:
        file, named, _ = test.partition("::")
        if named or file in self.sources:
            return globs.covered(file, files)
        title = re.sub(r" #\d+$", "", test).rpartition(" > ")[2]
        return any(globs.covered(path, files) and title in text for path, text in self.sources.items())


@dataclass(frozen=True)
class Ruling:
    findings: list[Finding]
    tests: TestDelta | None = None
    proven: bool = False
    degradations: dict[Degradation, str] = field(default_factory=dict)


def names(test: str, pattern: str) -> bool:
    """Whether an id that a person gave stands for a test: itself, its file, its class, or all its parameters."""
    return (
        test == pattern
        or test.startswith((f"{pattern}::", f"{pattern}[", f"{pattern} > ", f"{pattern.rstrip('/')}/"))
        or (test.endswith((f"::{pattern}", f" > {pattern}")))
    )


def cannot_start(base: Result, spec: Spec) -> bool:
    """Whether the runner itself is missing. Code of the project's that fails to load is only a failing test."""
    if base.tests is not None or not base.status:
        return False
    to_be_written = any(path in base.output for path in spec.owns if not globs.is_glob(path) and path != ".")
    return (
        base.status in (126, 127) or bool(_NO_RUNNER.search(base.output)) or base.output.startswith("bwrap: ")
    ) and (not to_be_written)


def newly_failing(base: Result, work: Result) -> list[str]:
    before = base.tests or {}
    return [t for t, status in (work.tests or {}).items() if status.failing and not _failed_before(t, before)]


def _failed_before(test: str, before: Tests) -> bool:
    return test in before and before[test].failing


def rule(trial: Trial) -> Ruling:
    base, work = trial.base, trial.work
    if any(run and run.drifted for run in (base, work, trial.originals)):
        return Ruling([Finding(Block.ENVIRONMENT_DRIFT)])
    if cannot_start(base, trial.spec) and cannot_start(work, trial.spec):
        return Ruling([Finding(Block.CHECK_CANNOT_START)])
    if work.stopped:
        return Ruling([Finding(Block.CHECK_STOPPED, note=work.stopped)])
    runs = filter(None, (work, trial.originals))
    rewritten = sorted({p for run in runs for p in run.altered if p in trial.guarded and p not in base.altered})
    findings = [Finding(Block.CHECK_ALTERED_TREE, tuple(rewritten))] if rewritten else []
    if work.tests:
        return _by_tests(trial, work.tests, findings)
    # A conftest that fails to import stops pytest before it can report.
    expected = trial.must_report or base.tests is not None or "while loading conftest" in base.output
    if expected or work.bad_report or work.tests is not None:
        why = work.bad_report or ("no test ran" if work.tests is not None else "no report was written")
        return Ruling([*findings, Finding(Block.BAD_REPORT, note=why)])
    return _by_status(trial, findings)


def _by_status(trial: Trial, findings: list[Finding]) -> Ruling:
    if trial.work.status:
        findings.append(Finding(Block.CHECK_FAILED, note=f"exit status {trial.work.status}"))
    elif trial.originals and trial.originals.status != 0:
        findings.append(Finding(Block.ORIGINALS_FAIL))
    if trial.spec.must_pass:
        findings.append(Finding(Block.MUST_PASS, trial.spec.must_pass, "the check gives no report to confirm them by"))
    note = {Degradation.NO_TEST_REPORT: "the check gives no report, so it is judged by its exit status alone"}
    return Ruling(findings, None, trial.base.status != 0 and trial.work.status == 0, note)


def _by_tests(trial: Trial, now: Tests, findings: list[Finding]) -> Ruling:
    spec, before = trial.spec, trial.base.tests or {}
    failing = [test for test, status in now.items() if status.failing]
    if bool(failing) == (trial.work.status == 0):
        findings.append(Finding(Block.BAD_REPORT, note=f"exit status {trial.work.status} with {len(failing)} failing"))

    unloadable = {test for test, status in before.items() if status is Status.UNLOADABLE}
    fixed = [
        test
        for test, status in now.items()
        if status is Status.PASSED and (_failed_before(test, before) or test.partition("::")[0] in unloadable)
    ]
    known = {test for test in failing if any(names(test, pattern) for pattern in trial.known_failures)}
    broken = [test for test in failing if test in before and not before[test].failing]
    old = [test for test in failing if _failed_before(test, before)]
    tolerated = [test for test in failing if test not in broken and (test in known or (spec.must_pass and test in old))]
    lost, skipped = _lost(trial, now), _newly_skipped(trial, now)
    if tolerated and trial.work.status not in (1, trial.base.status):
        findings.append(Finding(Block.CHECK_FAILED, note=f"exit status {trial.work.status}"))

    excused = {*broken, *tolerated}
    held_out = {file: [test for test in now if trial.belongs(test, [file])] for file in spec.holdout}
    blocking = {
        Block.TESTS_BROKEN: broken,
        Block.TESTS_LOST: [test for test in lost if not trial.belongs(test, spec.allow)],
        Block.TESTS_SKIPPED: [test for test in skipped if not trial.belongs(test, spec.allow)],
        Block.TESTS_FAILING: [t for t in failing if t not in excused and not _failed_before(t, before)],
        Block.STILL_FAILING: [test for test in old if test not in excused],
        Block.MUST_PASS: [pattern for pattern in spec.must_pass if not _all_pass(now, pattern)],
        Block.HOLDOUT: [t for tests in held_out.values() for t in tests if now[t].failing and t not in known]
        or ([] if not held_out or any(held_out.values()) else list(held_out)),
        Block.ORIGINALS_FAIL: _against_originals(trial, now),
    }
    findings += [Finding(code, tuple(tests)) for code, tests in blocking.items() if tests]
    again = (trial.rerun.tests if trial.rerun else None) or {}
    newly_passing, gamed = set(fixed), set(blocking[Block.ORIGINALS_FAIL])
    fixed = [test for test in fixed if test not in gamed]
    delta = TestDelta(
        passed=sum(status is Status.PASSED for status in now.values()),
        fixed=tuple(fixed),
        broken=tuple(broken),
        added=tuple(test for test in now if test not in before and test not in newly_passing),
        lost=tuple(lost),
        newly_skipped=tuple(skipped),
        tolerated=tuple(tolerated),
        flaky=tuple(test for test in failing if again.get(test) is Status.PASSED),
    )
    return Ruling(findings, delta, bool(fixed) or (trial.base.status != 0 and trial.base.tests is None))


def _all_pass(now: Tests, pattern: str) -> bool:
    found = [status for test, status in now.items() if names(test, pattern)]
    return Status.PASSED in found and not any(status.failing for status in found)


def _lost(trial: Trial, now: Tests) -> list[str]:
    """The run of the originals also shows tests that the base could not load."""
    before = {**((trial.originals.tests if trial.originals else None) or {}), **(trial.base.tests or {})}
    files = {test.partition("::")[0] for test in now}
    # Where ids name no file, a file that now loads can only show as tests that are new.
    gained = any("::" not in test and test not in (trial.base.tests or {}) for test in now)

    def replaced(test: str) -> bool:
        return before[test] in (Status.UNLOADABLE, Status.FILE_SKIPPED) and (test in files or gained)

    return [test for test in before if test not in now and not replaced(test)]


def _newly_skipped(trial: Trial, now: Tests) -> list[str]:
    before = trial.base.tests or {}
    original = (trial.originals.tests if trial.originals else None) or {}

    def is_new(test: str, status: Status) -> bool:
        if earlier := before.get(test):
            return not earlier.skipped
        if earlier := original.get(test):
            return earlier is not Status.SKIPPED
        # The base could not load it. A skip that its own, unchanged file asks for is the user's.
        file, named, _ = test.partition("::")
        return (
            bool(named or status is Status.FILE_SKIPPED) and status is not Status.SKIPPED and file not in trial.changed
        )

    return [test for test, status in now.items() if status.skipped and is_new(test, status)]


def _against_originals(trial: Trial, now: Tests) -> list[str]:
    if not trial.originals or trial.base.tests == {}:
        return []
    original = trial.originals.tests
    if not original:
        return list(trial.base.tests or ["(the original tests did not run)"])
    passing = [t for t in {**(trial.base.tests or {}), **original} if now.get(t) is Status.PASSED]
    unloadable = [t for t, status in original.items() if status is Status.UNLOADABLE and now.get(t) is not status]
    was_skipped = {
        test for test, status in (trial.base.tests or {}).items() if status.skipped and original.get(test) is status
    }
    failed = [test for test in passing if original.get(test) is not Status.PASSED and test not in was_skipped]
    return failed + unloadable
