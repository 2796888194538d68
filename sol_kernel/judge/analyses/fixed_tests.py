"""Looks for a test of the project's own that fails without the change and passes with it, as the user wrote it."""

from __future__ import annotations

from collections.abc import Collection

from sol_kernel.base import runtime
from sol_kernel.base.codes import Grade
from sol_kernel.base.wording import counted
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.checks.tamper import decides_the_check
from sol_kernel.domain.filekinds import is_notebook
from sol_kernel.domain.findings import Section
from sol_kernel.domain.jobs import Result, Status
from sol_kernel.domain.testids import file_of, named_by
from sol_kernel.judge import gates
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.python_files import doctests_of
from sol_kernel.judge.restoring import with_files_restored
from sol_kernel.judge.runs import CheckRuns

TITLE = "fixed tests"
_FAILING = (Status.FAILED, Status.XFAILED, Status.UNLOADABLE)


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    failed = _failed_in(runs.base)
    fixed = [test for test in runs.passing if test in failed or file_of(test) in failed]
    if not fixed and not _check_alone_failed(runs):
        return Section(title=TITLE)
    with_edited_tests = await runtime.offload(_sources_with_edited_tests, runs)
    as_written = await runtime.offload(_with_the_users_tests, candidate, runs)
    if not fixed:
        return await _by_exit_status(runs, as_written, has_edited_tests=bool(with_edited_tests))

    unaltered = [test for test in fixed if not _may_be_in(test, with_edited_tests)]
    if unaltered and as_written != candidate.tree:
        files = {*map(file_of, unaltered), *map(runs.identities.former_file, unaltered)}
        again = (await runs.identities.relabelled(await runs.run.only(as_written, files))).tests or {}
        unaltered = [test for test in unaltered if again.get(test) in (Status.PASSED, Status.XPASSED)]
    if not unaltered:
        summary = f"{counted(len(fixed), 'test')} now passing, but only as the change rewrote them"
        return Section(title=TITLE, summary=summary, subjects=tuple(fixed))
    if await _fails_again(runs, unaltered):
        return Section(title=TITLE, earns=Grade.CONFIRMED)
    summary = f"{counted(len(unaltered), 'test')} failed without the change only once in two runs, which shows nothing"
    return Section(title=TITLE, summary=summary, flaky=tuple(unaltered), discredited=tuple(unaltered))


async def prefetch(run: CheckRunner, base: Result) -> None:
    """Make the second run of the base that `analyse` is likely to want."""
    if expected := _expected_fixes(run, base):
        await run.only(run.base, expected, attempt=2)
    elif base.status and not base.failing:
        await run(run.base, attempt=2)


def _failed_in(result: Result) -> set[str]:
    return {test for test, status in (result.tests or {}).items() if status in _FAILING}


def _expected_fixes(run: CheckRunner, base: Result) -> set[str]:
    is_known = named_by(run.check.known_failures)
    return {test for test in base.failing if not is_known(test)}


async def _fails_again(runs: CheckRuns, tests: Collection[str]) -> bool:
    """Whether any of them fails on the base a second time, so that its failure was no accident."""
    wanted = {*tests, *map(file_of, tests)} & _failed_in(runs.base)
    identities = runs.identities
    as_they_were = {identities.former.get(test, test) for test in wanted}
    prefetched = _expected_fixes(runs.run, identities.base)
    # A test that another one pollutes fails only in the whole run, which an empty selection makes.
    for selection in (prefetched if prefetched & as_they_were else as_they_were, ()):
        again = await runs.run.only(runs.candidate.base, selection, attempt=2)
        if wanted & _failed_in(await identities.relabelled(again)):
            return True
    return False


def _check_alone_failed(runs: CheckRuns) -> bool:
    """Whether the check went from failing to passing with no test to show for it, as a linter does."""
    return bool(runs.base.status) and not runs.base.failing and runs.work.status == 0


async def _by_exit_status(runs: CheckRuns, as_written: str, *, has_edited_tests: bool) -> Section:
    if has_edited_tests or (await runs.run(as_written)).status != 0:
        return Section(title=TITLE, summary="the check now passes, but only as the change rewrote it or its tests")
    if not (await runs.run(runs.candidate.base, attempt=2)).status:
        return Section(title=TITLE, summary="the check failed without the change only once in two runs")
    return Section(title=TITLE, earns=Grade.CONFIRMED)


def _with_the_users_tests(candidate: Candidate, runs: CheckRuns) -> str:
    """The change without its edits to the tests or to how they are run, even those that the task allows."""
    restored = set(runs.changed_tests)
    if candidate.spec.allow:
        edits = gates.edits_of(candidate)
        restored.update(edit.path for edit in edits if decides_the_check(*edit, runs.run.trace))
    return with_files_restored(runs, restored)


def _may_be_in(test: str, files: Collection[str]) -> bool:
    return file_of(test) in files if "::" in test else bool(files)


def _sources_with_edited_tests(runs: CheckRuns) -> set[str]:
    """Doctests and Rust's tests stand among the source, so they cannot be put back."""
    candidate = runs.candidate
    edited = {file.path for file in runs.sources if not doctests_of(file.old) <= doctests_of(file.new)}
    origins = runs.identities.renames.origins
    for path in runs.changed - runs.changed_tests:
        if is_notebook(path):  # it may run now only because a cell is gone
            edited.add(path)
        if not path.endswith(".rs"):
            continue
        if not _assertions(candidate.base_text(origins.get(path, path))) <= _assertions(candidate.text(path)):
            edited.add(path)
    return edited


def _assertions(text: str) -> set[str]:
    return {line.strip() for line in text.splitlines() if "assert" in line}
