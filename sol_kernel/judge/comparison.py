"""Compares each test's result with the change against its result without it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from sol_kernel.base import globs
from sol_kernel.base.codes import Blocker
from sol_kernel.domain.filekinds import is_test_module
from sol_kernel.domain.findings import Finding, TestDelta
from sol_kernel.domain.jobs import Result, Status, Tests
from sol_kernel.domain.testids import expects_failure, file_of, named_by, names, plain
from sol_kernel.judge.identities import may_be_relabelled
from sol_kernel.judge.runs import CheckRuns, is_tolerable


class TestComparison:
    __test__ = False

    def __init__(self, runs: CheckRuns, originals: Result | None) -> None:
        """`originals` is a run of the change under the user's own tests. It shows those the base could not load."""
        self._runs = runs
        self._before = runs.base.tests or {}
        self._files_before = set(map(file_of, self._before))
        self._now = runs.work.tests or {}
        self._original = (originals.tests if originals else None) or {}
        self._former = runs.identities.former
        self._known_failures = runs.run.check.known_failures
        self.tolerated: list[str] = []
        self.not_tolerated: list[str] = []
        for test in runs.work.failing:
            if self._is_tolerable(test):
                self.tolerated.append(test)
            else:
                self.not_tolerated.append(test)
        self._broken = list(filter(self._held_before, self.not_tolerated))
        self._lost = self._find_lost()
        self._newly_skipped = [test for test, status in self._now.items() if self._is_newly_skipped(test, status)]

    def findings(self) -> list[Finding]:
        before = self._before
        broken = set(self._broken)
        blocking = {
            Blocker.TESTS_BROKEN: self._broken,
            Blocker.TESTS_LOST: self._not_allowed(self._lost),
            Blocker.TESTS_SKIPPED: self._not_allowed(self._newly_skipped),
            Blocker.TESTS_FAILING: [test for test in self.not_tolerated if test not in before and test not in broken],
            Blocker.STILL_FAILING: [test for test in self.not_tolerated if test in before and before[test].failing],
            Blocker.MUST_PASS: self._unmet_must_pass(),
            Blocker.HOLDOUT: self._failed_holdouts(),
        }
        return [Finding(code=code, subjects=tuple(tests)) for code, tests in blocking.items() if tests]

    def delta(self, *, discredited: Collection[str], flaky: tuple[str, ...]) -> TestDelta:
        passed = [test for test, status in self._now.items() if status is Status.PASSED]
        known_before = {*self._before, *self._runs.base_listing, *self._files_before}
        return TestDelta(
            passed=len(passed),
            fixed=tuple(sorted(test for test in passed if self._was_failing(test) and test not in discredited)),
            broken=tuple(self._broken),
            added=tuple(test for test in self._now if test not in known_before and not self._was_failing(test)),
            lost=tuple(self._lost),
            newly_skipped=tuple(self._newly_skipped),
            tolerated=tuple(self.tolerated),
            flaky=flaky,
            moved=len(self._runs.identities.moved & self._now.keys()),
            skipped=sum(1 for status in self._now.values() if status.skipped),
            unloadable=sum(1 for status in self._now.values() if status is Status.UNLOADABLE),
        )

    def _is_tolerable(self, test: str) -> bool:
        runs = self._runs
        if is_tolerable(test, runs.base, runs.spec, self._known_failures):
            return True
        former = self._former.get(test)
        return bool(former and is_tolerable(former, runs.identities.base, runs.spec, self._known_failures))

    def _ids_of(self, test: str) -> set[str]:
        """The task may name a test as it is now, or as it was."""
        return {test, self._former.get(test, test)}

    def _held_before(self, test: str) -> bool:
        """Whether the base has the test, and it does not fail there. For a whole file, whether that loaded."""
        if test in self._before:
            return not self._before[test].failing
        return test in self._files_before

    def _not_allowed(self, tests: list[str]) -> list[str]:
        if not tests:
            return []
        renames = self._runs.identities.renames
        allow = self._runs.spec.allow
        allowed = [*allow, *(old for old, new in renames.files.items() if globs.covered(new, allow))]
        return [test for test in tests if not any(self._runs.belongs(name, allowed) for name in self._ids_of(test))]

    def _was_failing(self, test: str) -> bool:
        if self._before.get(test) in (Status.FAILED, Status.XFAILED):
            return True
        return self._before.get(file_of(test)) is Status.UNLOADABLE

    def _unmet_must_pass(self) -> list[str]:
        must_pass = self._runs.spec.must_pass
        if not must_pass:
            return []
        is_demanded = named_by(must_pass)
        demanded = [test for test in self._now if any(map(is_demanded, self._ids_of(test)))]

        def results(pattern: str) -> list[Status]:
            named = (test for test in demanded if any(names(name, pattern) for name in self._ids_of(test)))
            return [self._now[test] for test in named]

        return [pattern for pattern in must_pass if not _all_pass(results(pattern))]

    def _failed_holdouts(self) -> list[str]:
        """Held-out files that failed, or proved nothing. Helpers and data have no tests of their own."""
        if not self._runs.spec.holdout:
            return []
        is_known = named_by(self._known_failures)
        counting = [test for test in self._now if not is_known(test)]
        results = {
            file: [self._now[test] for test in counting if self._runs.belongs(test, [file])]
            for file in self._runs.spec.holdout
        }
        if not any(results.values()):
            return list(results)
        with_tests = (file for file, statuses in results.items() if statuses or is_test_module(file))
        return [file for file in with_tests if not _all_pass(results[file])]

    def _find_lost(self) -> list[str]:
        now = self._now
        known = {**self._original, **self._before}
        if known.keys() <= now.keys() and not self._runs.base_listing:
            return []
        files_now = set(map(file_of, now))
        # Where ids name no file, a file that now loads can only show as tests that are new.
        gained_tests = any("::" not in test and test not in self._before for test in now)
        cases_before = _cases_of_each_test(self._before or known)
        cases_now = _cases_of_each_test(now)
        run_before = _cases_of_each_test(_not_skipped(self._before or known))
        run_now = _cases_of_each_test(_not_skipped(now))

        def was_replaced(test: str) -> bool:
            if known[test] in (Status.UNLOADABLE, Status.FILE_SKIPPED):
                return test in files_now or gained_tests
            # Parameters can come from the code. A passing or skipped case may get a new label; a failing one may not.
            whole = plain(test)
            keeps_its_cases = 0 < cases_before[whole] <= cases_now[whole] and run_before[whole] <= run_now[whole]
            return may_be_relabelled(known[test]) and keeps_its_cases

        lost = [test for test in known if test not in now and not was_replaced(test)]
        # A test that was only listed may have been failing, so it may not change its label either.
        lost += [test for test in self._runs.base_listing if test not in now and test not in files_now]
        return list(dict.fromkeys(lost))

    def _is_newly_skipped(self, test: str, status: Status) -> bool:
        if not status.skipped:
            return False
        if test in self._before:
            return not self._before[test].skipped
        # The base did not reach it, so a skip is fine only if its file, as the user wrote it, asks for one.
        if test in self._original:
            return not self._asks_to_be_skipped(test, self._original[test])
        has_file = "::" in test or status is Status.FILE_SKIPPED
        return has_file and file_of(test) not in self._runs.changed and not self._asks_to_be_skipped(test, status)

    def _asks_to_be_skipped(self, test: str, status: Status) -> bool:
        if status is Status.XFAILED:
            return expects_failure(test, self._runs.base_text(self._runs.identities.former_file(test)))
        return status is Status.SKIPPED


def _all_pass(statuses: Collection[Status]) -> bool:
    """Whether at least one passed, and none failed."""
    return Status.PASSED in statuses and not any(status.failing for status in statuses)


def _not_skipped(tests: Tests) -> Tests:
    return {test: status for test, status in tests.items() if not status.skipped}


def _cases_of_each_test(tests: Tests) -> Counter[str]:
    return Counter(plain(test) for test in tests if "[" in test)
