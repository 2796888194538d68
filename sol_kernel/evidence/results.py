"""Judges by tests, not by exit status."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from sol_kernel import globs
from sol_kernel.checks import Result, Status, Tests
from sol_kernel.evidence import tallies
from sol_kernel.evidence.findings import Finding, TestDelta
from sol_kernel.evidence.protected import is_test_module
from sol_kernel.evidence.testids import expects_failure, file_of, names, plain
from sol_kernel.spec import Spec
from sol_kernel.vocabulary import Block, Degradation

_NO_RUNNER = re.compile(
    r"(?m)No module named '?pytest'?$|unrecognized arguments: .*\n +inifile:|Missing script: |No rule to make|\Abwrap: "
)


@dataclass(frozen=True)
class Trial:
    """The runs of one check, and what is needed to read them."""

    spec: Spec
    base: Result
    work: Result
    source: Callable[[str], str]  # a file's text at the base
    originals: Result | None = None  # the new code, under the tests as they were
    rerun: Result | None = None
    onward: Result | None = None  # the work again, without its tolerated failures, so that a wrapper goes on
    changed: Collection[str] = ()
    known_failures: Collection[str] = ()
    direct: bool = False  # no wrapper stands before the runner
    must_report: bool = False
    guarded: Collection[str] = ()  # files that the run may not rewrite
    base_listing: Collection[str] = ()  # the base's tests, where its own run did not come to an end
    not_run: Collection[str] = ()  # changed files whose tests were all skipped, or could not load

    def was_read(self, path: str) -> bool:
        """Whether the orchestrator has vouched for a file, by allowing it by its name."""
        return any(globs.singles_out(path, pattern) for pattern in self.spec.allow)

    def belongs(self, test: str, files: Iterable[str]) -> bool:
        """Where an id names no file, a file that spells its title is taken for its own."""
        if "::" in test or self.source(test):
            return globs.covered(file_of(test), files)
        title = plain(test).rpartition(" > ")[2]
        return any(globs.covered(p, files) and title in self.source(p) for p in (*self.changed, *self.spec.holdout))


@dataclass(frozen=True)
class Ruling:
    findings: list[Finding]
    tests: TestDelta | None = None
    proven: bool = False
    degradations: dict[Degradation, str] = field(default_factory=dict)


def cannot_start(base: Result, spec: Spec) -> bool:
    """Whether the runner itself is missing. Code of the project's that fails to load is only a failing test."""
    if base.tests is not None or not base.status:
        return False
    to_be_written = any(path in base.output for path in spec.owns if not globs.is_glob(path) and path != ".")
    return not to_be_written and (base.status in (126, 127) or bool(_NO_RUNNER.search(base.output)))


def is_tolerable(test: str, base: Result, spec: Spec, known_failures: Iterable[str]) -> bool:
    earlier = (base.tests or {}).get(test)
    if earlier and not earlier.failing:
        return False
    return bool(earlier and spec.must_pass) or any(names(test, pattern) for pattern in known_failures)


def rule(trial: Trial) -> Ruling:
    base, work = trial.base, trial.work
    if any(run and run.drifted for run in (base, work, trial.originals, trial.onward)):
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
    expected = trial.direct or trial.must_report or base.tests is not None or "while loading conftest" in base.output
    if expected or work.bad_report or work.tests is not None:
        why = work.bad_report or ("no test ran" if work.tests is not None else "no report was written")
        return Ruling([*findings, Finding(Block.BAD_REPORT, note=why)])
    return _by_status(trial, findings)


def _by_status(trial: Trial, findings: list[Finding]) -> Ruling:
    spec, work = trial.spec, trial.work
    may_drop_tests = any(globs.covered(path, spec.allow) for path in trial.changed)
    if work.status:
        findings.append(Finding(Block.CHECK_FAILED, note=f"exit status {work.status}"))
    elif trial.originals and trial.originals.status != 0:
        findings.append(Finding(Block.ORIGINALS_FAIL))
    elif (ran := tallies.ran(work.output)) < tallies.ran(trial.base.output) and not (ran and may_drop_tests):
        findings.append(Finding(Block.TESTS_LOST, note="by the runner's own count"))
    for code, wanted in ((Block.MUST_PASS, spec.must_pass), (Block.HOLDOUT, spec.holdout)):
        if wanted:
            findings.append(Finding(code, wanted, "the check gives no report to confirm them by"))
    if not findings and tallies.none_ran(work.output):
        findings.append(Finding(Block.NOTHING_PASSED, note="by the runner's own count"))
    if not findings and tallies.were_printed(work.output):
        findings += _of_a_stopped_base(trial)
    note = "the check gives no report, so it is judged by its exit status"
    if skips := tallies.skipped(work.output):
        note += f"; {skips} skipped, by the runner's own count"
    proven = bool(trial.base.status) and work.status == 0
    return Ruling(findings, None, proven, {Degradation.NO_TEST_REPORT: note, **_base_degradation(trial)})


def _of_a_stopped_base(trial: Trial) -> list[Finding]:
    """Without the base's tests, nothing shows that one is gone."""
    if not trial.base.stopped or trial.base_listing or all(map(trial.was_read, trial.changed)):
        return []
    return [Finding(Block.BASE_STOPPED, note=trial.base.stopped)]


def _base_degradation(trial: Trial) -> dict[Degradation, str]:
    if not trial.base.stopped:
        return {}
    why = f"without the change, the check was stopped at the {trial.base.stopped}, so no result can be compared"
    return {Degradation.BASE_UNFINISHED: why}


def _of_what_never_ran(trial: Trial, now: Tests) -> list[Finding]:
    """A run in which nothing fails may still have tested nothing."""
    if Status.PASSED not in now.values():
        return [Finding(Block.NOTHING_PASSED)]
    unread = sorted(path for path in trial.not_run if not trial.was_read(path))
    return [Finding(Block.CHANGE_NOT_RUN, tuple(unread))] if unread else []


def _by_tests(trial: Trial, now: Tests, findings: list[Finding]) -> Ruling:
    spec, before, failing = trial.spec, trial.base.tests or {}, trial.work.failing
    tolerated = {test: None for test in failing if is_tolerable(test, trial.base, spec, trial.known_failures)}
    standing = [test for test in failing if test not in tolerated]
    lost, skipped, gamed = _lost(trial, now), _newly_skipped(trial, now), _against_originals(trial, now)
    blocking = {
        Block.TESTS_BROKEN: [test for test in standing if test in before and not before[test].failing],
        Block.TESTS_LOST: [test for test in lost if not trial.belongs(test, spec.allow)],
        Block.TESTS_SKIPPED: [test for test in skipped if not trial.belongs(test, spec.allow)],
        Block.TESTS_FAILING: [test for test in standing if test not in before],
        Block.STILL_FAILING: [test for test in standing if test in before and before[test].failing],
        Block.MUST_PASS: [p for p in spec.must_pass if not _pass({t: s for t, s in now.items() if names(t, p)})],
        Block.HOLDOUT: _holdout(trial, now),
        Block.ORIGINALS_FAIL: gamed,
    }
    findings += _of_the_status(trial, bool(tolerated) and not standing)
    findings += [Finding(code, tuple(tests)) for code, tests in blocking.items() if tests]
    findings = findings or _of_what_never_ran(trial, now) or _of_a_stopped_base(trial)

    def was_failing(test: str) -> bool:
        return before.get(test) in (Status.FAILED, Status.XFAILED) or before.get(file_of(test)) is Status.UNLOADABLE

    passed = [test for test, status in now.items() if status is Status.PASSED]
    fixed = tuple(sorted({test for test in passed if was_failing(test)}.difference(gamed)))
    again = (trial.rerun.tests if trial.rerun else None) or {}
    known_before = {*before, *trial.base_listing}
    delta = TestDelta(
        passed=len(passed),
        fixed=fixed,
        broken=tuple(blocking[Block.TESTS_BROKEN]),
        added=tuple(test for test in now if test not in known_before and not was_failing(test)),
        lost=tuple(lost),
        newly_skipped=tuple(skipped),
        tolerated=tuple(tolerated),
        flaky=tuple(test for test in failing if again.get(test) is Status.PASSED),
        skipped=sum(1 for status in now.values() if status.skipped),
        unloadable=sum(1 for status in now.values() if status is Status.UNLOADABLE),
    )
    unseen = {Degradation.LATER_STEPS: "a tolerated failure may have stopped the check before its later steps"}
    blind = tolerated and not (trial.direct or trial.onward)
    proven = bool(fixed) or (bool(trial.base.status) and trial.base.tests is None and bool(passed))
    return Ruling(findings, delta, proven, (unseen if blind else {}) | _base_degradation(trial))


def _of_the_status(trial: Trial, only_tolerated_fail: bool) -> list[Finding]:
    status, failing = trial.work.status, trial.work.failing
    if bool(failing) == (status == 0):
        return [Finding(Block.BAD_REPORT, note=f"exit status {status} with {len(failing)} failing")]
    if only_tolerated_fail and trial.onward and trial.onward.status != 0:
        return [Finding(Block.CHECK_FAILED, note=f"exit status {trial.onward.status} without the tolerated tests")]
    if only_tolerated_fail and status not in (1, trial.base.status):
        return [Finding(Block.CHECK_FAILED, note=f"exit status {status}")]
    return []


def _pass(tests: Tests) -> bool:
    return Status.PASSED in tests.values() and not any(status.failing for status in tests.values())


def _holdout(trial: Trial, now: Tests) -> list[str]:
    """Held-out files that failed, or proved nothing. Helpers and data have no tests of their own."""
    counted = {t: s for t, s in now.items() if not any(names(t, pattern) for pattern in trial.known_failures)}
    held = {file: {t: s for t, s in counted.items() if trial.belongs(t, [file])} for file in trial.spec.holdout}
    if not any(held.values()):
        return list(held)
    return [file for file, tests in held.items() if (tests or is_test_module(file)) and not _pass(tests)]


def _lost(trial: Trial, now: Tests) -> list[str]:
    """The run of the originals also shows tests that the base could not load."""
    base = trial.base.tests or {}
    before = {**((trial.originals.tests if trial.originals else None) or {}), **base}
    files = set(map(file_of, now))
    # Where ids name no file, a file that now loads can only show as tests that are new.
    gained = any("::" not in test and test not in base for test in now)
    had, has = (Counter(plain(test) for test in tests if "[" in test) for tests in (base or before, now))

    def replaced(test: str) -> bool:
        if before[test] in (Status.UNLOADABLE, Status.FILE_SKIPPED):
            return test in files or gained
        # Parameters can come from the code. A passing case may get a new label; a failing one may not.
        return before[test] is Status.PASSED and 0 < had[plain(test)] <= has[plain(test)]

    lost = [test for test in before if test not in now and not replaced(test)]
    # A test that was only listed may have been failing, so it may not change its label either.
    lost += [test for test in trial.base_listing if test not in now and test not in files]
    return list(dict.fromkeys(lost))


def _newly_skipped(trial: Trial, now: Tests) -> list[str]:
    before = trial.base.tests or {}
    original = (trial.originals.tests if trial.originals else None) or {}

    def own_wish(test: str, status: Status) -> bool:
        return status is Status.SKIPPED or (
            status is Status.XFAILED and expects_failure(test, trial.source(file_of(test)))
        )

    def is_new(test: str, status: Status) -> bool:
        if earlier := before.get(test):
            return not earlier.skipped
        # The base did not reach it, so a skip is fine only if its file, as the user wrote it, asks for one.
        if earlier := original.get(test):
            return not own_wish(test, earlier)
        has_file = "::" in test or status is Status.FILE_SKIPPED
        return has_file and file_of(test) not in trial.changed and not own_wish(test, status)

    return [test for test, status in now.items() if status.skipped and is_new(test, status)]


def _against_originals(trial: Trial, now: Tests) -> list[str]:
    before = trial.base.tests
    if not trial.originals or before == {}:
        return []
    if not (original := trial.originals.tests):
        return list(before or ["(the original tests did not run)"])

    def passed_as_it_was(test: str) -> bool:
        outgrew_its_mark = original.get(test) is Status.XPASSED and (before or {}).get(test) is Status.XFAILED
        return original.get(test) is Status.PASSED or outgrew_its_mark

    passing = [test for test in {**(before or {}), **original} if now.get(test) is Status.PASSED]
    unloadable = [t for t, status in original.items() if status is Status.UNLOADABLE and now.get(t) is not status]
    return [test for test in passing if not passed_as_it_was(test)] + unloadable
