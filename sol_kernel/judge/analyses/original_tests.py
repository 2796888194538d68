"""Runs the new code under the tests as they were, in case it passes only because it changed them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from sol_kernel.base import globs, runtime
from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import Blocker
from sol_kernel.checks.runners import pytest
from sol_kernel.domain.filekinds import is_code
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.domain.jobs import Errand, Result, Status, Tests
from sol_kernel.domain.testids import file_of, plain
from sol_kernel.judge import own_tests
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.probes import run_limited, selection_of
from sol_kernel.judge.restoring import moved_source, with_files_restored
from sol_kernel.judge.runs import CheckRuns

TITLE = "original tests"
_REMEDY_AFTER_A_MOVE = Advice(
    "It moves source, and its edits to the tests do more than follow the new names. "
    "Read them; {amend_allow} with the test files or their folder accepts them at no cost. Or use {correct}."
)


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    restored = await runtime.offload(_to_restore, candidate, runs)
    if not restored or runs.work.stopped:
        return Section(title=TITLE)
    tree = await runtime.offload(with_files_restored, runs, restored)
    narrowly = _of_isolated_files if runs.run.trace.isolates_its_tests else _of_watched_files
    if partial := await narrowly(runs, tree):
        return Section(title=TITLE, output=partial.output, users_tests=partial)
    originals, _ = await runs.run.every_step(tree)
    originals = await runs.identities.relabelled(originals)
    if runs.work.tests:
        gamed = _pass_only_as_changed(runs.base.tests, runs.work.tests, originals.tests)
        fails = bool(gamed)
    else:
        gamed = []
        fails = runs.work.status == 0 and originals.status != 0
    return Section(
        title=TITLE,
        findings=(_finding(runs, gamed),) if fails else (),
        output=originals.output,
        discredited=tuple(gamed),
        users_tests=originals,
    )


async def _of_isolated_files(runs: CheckRuns, tree: str) -> Result | None:
    """Like `_of_watched_files`, for a tool under which one test file leaves no state to another."""
    files = await runtime.offload(own_tests.isolated_files, runs)
    selection = selection_of(runs, files)
    if not selection or not runs.work.tests or not own_tests.others_fare_as_before(runs, files):
        return None
    # Go runs each file with the rest of its package.
    alongside = {file for file in runs.test_files.collected if runs.run.is_selected(file, selection)}
    return await _if_they_pass(runs, files | alongside, await run_limited(runs, tree, selection))


async def _of_watched_files(runs: CheckRuns, tree: str) -> Result | None:
    """A run of the original test files alone, if they pass, and the whole check could show nothing more.

    Any other test ran unchanged in the work's own run. That counts unless the edits to the tests left something behind
    for it, so both versions of them are watched. None means that the whole check must decide.
    """
    selecting = {runner for runner in runs.run.trace.runners if runner.reporting and runner.reporting.selects_tests}
    if selecting != {pytest.RUNNER} or await runtime.offload(own_tests.may_reach_further, runs):
        return None
    files, as_changed = await own_tests.watched(runs)
    if not files or not runs.work.tests or not own_tests.stands_for_the_whole(runs, files, as_changed):
        return None
    errand = Errand(only=tuple(sorted(files)), observers={own_tests.LEFTOVERS: {}})
    originals = await run_limited(runs, tree, errand)
    return await _if_they_pass(runs, files, originals) if own_tests.leave_the_same(as_changed, originals) else None


async def _if_they_pass(runs: CheckRuns, files: Collection[str], originals: Result) -> Result | None:
    if originals.drifted or originals.bad_report or originals.stopped or not runs.work.tests:
        return None
    originals = await runs.identities.relabelled(originals)
    ran = {*files, *map(file_of, originals.tests or ())}  # a tool may run more than it was asked to
    before = {test: status for test, status in (runs.base.tests or {}).items() if file_of(test) in ran}
    # A test may fail here only because others were left out.
    return None if _pass_only_as_changed(before, runs.work.tests, originals.tests) else originals


def _finding(runs: CheckRuns, tests: list[str]) -> Finding:
    advice = _REMEDY_AFTER_A_MOVE if moved_source(runs).files else None
    return Finding(code=Blocker.ORIGINALS_FAIL, subjects=tuple(tests), advice=advice)


def _to_restore(candidate: Candidate, runs: CheckRuns) -> set[str]:
    """The files to put back. New tests go too, since one could patch the code for the old ones."""
    renames = runs.identities.renames
    other_path = {**renames.files, **renames.origins}

    def is_allowed(path: str) -> bool:
        return any(globs.covered(name, candidate.spec.allow) for name in (path, other_path.get(path, path)))

    restored = {path: old for path, old, _ in candidate.changes if path in runs.changed_tests and not is_allowed(path)}
    only_new_data = not any(old or is_code(path) for path, old in restored.items())
    return set() if only_new_data else set(restored)


def _pass_only_as_changed(before: Tests | None, now: Tests, original: Tests | None) -> list[str]:
    if before == {}:  # the project had no tests
        return []
    before = before or {}
    if not original:
        return list(before) or ["(the original tests did not run)"]

    # A label can hold the time, and so differ from run to run. Such a case goes by the others of its test.
    cases: dict[str, list[Status]] = defaultdict(list)
    for test, status in original.items():
        if test not in now:
            cases[plain(test)].append(status)

    def passed_as_it_was(test: str) -> bool:
        if test not in original:
            return set(cases[plain(test)]) == {Status.PASSED}
        # Some runners report an expected failure as a pass.
        outgrew_its_mark = original[test] is Status.XPASSED and before.get(test) in (Status.XFAILED, Status.PASSED)
        # Outside Python, a todo is reported as skipped. Writing it, or taking its mark off, weakens no test.
        was_todo = original[test] is Status.SKIPPED and before.get(test) in (Status.SKIPPED, Status.XFAILED)
        return original[test] is Status.PASSED or outgrew_its_mark or (was_todo and not file_of(test).endswith(".py"))

    passing = [test for test in {**before, **original} if now.get(test) is Status.PASSED]
    unloadable = [test for test, status in original.items() if status is Status.UNLOADABLE]
    return [
        *(test for test in passing if not passed_as_it_was(test)),
        *(file for file in unloadable if now.get(file) is not Status.UNLOADABLE),
    ]
