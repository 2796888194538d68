"""Runs the new code under the tests as they were, in case it passes only because it changed them."""

from __future__ import annotations

from collections import defaultdict

from sol_kernel.base import globs, runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.domain.filekinds import TestFiles, is_code
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.domain.jobs import Status, Tests
from sol_kernel.domain.testids import plain
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.runs import CheckRuns
from sol_kernel.workspace.objects import Entry

TITLE = "original tests"


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    restored = _to_restore(candidate, runs.test_files)
    if not restored or runs.work.stopped:
        return Section(title=TITLE)
    tree = await runtime.offload(candidate.store.edit, candidate.tree, restored)
    originals, _ = await runs.run.every_step(tree)
    if runs.work.tests:
        gamed = _pass_only_as_changed(runs.base.tests, runs.work.tests, originals.tests)
        fails = bool(gamed)
    else:
        gamed = []
        fails = runs.work.status == 0 and originals.status != 0
    return Section(
        title=TITLE,
        findings=(Finding(code=Blocker.ORIGINALS_FAIL, subjects=tuple(gamed)),) if fails else (),
        output=originals.output,
        discredited=tuple(gamed),
        users_tests=originals,
    )


def _to_restore(candidate: Candidate, test_files: TestFiles) -> dict[str, Entry | None]:
    """The edits that put the tests back. New tests go too, since one could patch the code for the old ones."""
    restored = {
        path: old
        for path, old, _ in candidate.changes
        if test_files.holds(path, new=old is None) and not globs.covered(path, candidate.spec.allow)
    }
    only_new_data = not any(old or is_code(path) for path, old in restored.items())
    return {} if only_new_data else restored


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
        outgrew_its_mark = original.get(test) is Status.XPASSED and before.get(test) is Status.XFAILED
        return original.get(test) is Status.PASSED or outgrew_its_mark

    passing = [test for test in {**before, **original} if now.get(test) is Status.PASSED]
    unloadable = [test for test, status in original.items() if status is Status.UNLOADABLE]
    return [
        *(test for test in passing if not passed_as_it_was(test)),
        *(file for file in unloadable if now.get(file) is not Status.UNLOADABLE),
    ]
