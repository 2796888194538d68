"""Corrects the results of the two runs by what the guest code saw, and a JUnit report cannot say."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec.structs import replace

from sol_kernel.domain.jobs import Result, Status
from sol_kernel.domain.testids import file_of

_CUT_SHORT = "the run was cut short while it loaded or ran its tests"


def unless_cut_short(result: Result) -> Result:
    """The result, without its tests if a process left in the middle of them. Its exit status then means nothing."""
    unfinished = set(result.observed.get("steps begun", ())) - set(result.observed.get("steps ended", ()))
    if not unfinished or result.stopped:
        return result
    return replace(result, tests=None, bad_report=_CUT_SHORT)


def without_gatherers(base: Result, work: Result) -> Result:
    """The base, without each file that did not load there, and that now only gathers the tests of other files."""
    if not base.tests or not work.tests:
        return base
    gatherers = set(work.observed.get("files with tests", ())) - set(map(file_of, work.tests))
    return replace(base, tests={test: status for test, status in base.tests.items() if test not in gatherers})


@dataclass(kw_only=True)
class _Subtests:
    """The labels of one test's subtests."""

    passed: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # by the test's own file
    diverted: list[str] = field(default_factory=list)

    @property
    def ran(self) -> set[str]:
        return {*self.passed, *self.failed}

    @property
    def not_run(self) -> list[str]:
        return [*self.skipped, *self.diverted]


def with_new_subtest_skips(base: Result, work: Result) -> Result:
    """The work's result, in which a test that passed counts as skipped if one of its subtests is newly skipped."""
    if not work.tests:
        return work
    before = _subtests_in(base)
    tests = dict(work.tests)
    for test, now in _subtests_in(work).items():
        if tests.get(test) is Status.PASSED and _skips_more(now, before[test], (base.tests or {}).get(test)):
            tests[test] = Status.DIVERTED if now.diverted else Status.SKIPPED
    return replace(work, tests=tests)


def _subtests_in(result: Result) -> dict[str, _Subtests]:
    found: dict[str, _Subtests] = defaultdict(_Subtests)
    for status in vars(_Subtests()):
        for row in result.observed.get(f"subtests {status}", ()):
            test, _, numbered = row.partition("\t")
            vars(found[test])[status].append(numbered.partition("\t")[2])
    return found


def _skips_more(now: _Subtests, before: _Subtests, on_base: Status | None) -> bool:
    if on_base is None:
        return bool(now.diverted or (now.skipped and not now.ran))
    if before.ran.difference(before.not_run).intersection(now.not_run):
        return True
    # Labels may differ from run to run, so count as well. A test that failed outside any subtest left some unreached.
    may_have_stopped = on_base is not Status.PASSED and not before.failed
    reached = {*before.ran, *before.not_run}
    own = [label for label in now.skipped if label in reached or not may_have_stopped]
    return len(own) + len(now.diverted) > len(before.not_run)
