"""Runs the change's new and altered tests on the base's source. Only one that fails there says anything of it."""

from __future__ import annotations

from collections.abc import Sequence

from sol_kernel.base import runtime
from sol_kernel.base.codes import Grade
from sol_kernel.base.wording import counted
from sol_kernel.domain.findings import Section
from sol_kernel.domain.jobs import Status
from sol_kernel.domain.testids import file_of
from sol_kernel.judge import own_tests, rust_tests
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.probes import WHOLE_CHECK, Probe, compare_with_work, run_limited, selection_of
from sol_kernel.judge.python_files import doctests_of
from sol_kernel.judge.restoring import tied_to_the_move
from sol_kernel.judge.runs import CheckRuns

TITLE = "new tests"
_GRAFTED = "__test__"  # the name under which doctest looks for a module's further examples


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    if not runs.has_check:
        return Section(title=TITLE)
    in_files, in_docstrings = await runtime.together(on_the_base(runs), _doctests_failing_on_the_base(runs))
    if in_files.crashed:
        return Section(title=TITLE, summary="their run crashes or hangs without the change", earns=Grade.MODEL_TESTED)
    failing = (*in_files.broken, *in_docstrings)
    failing = failing or tuple(await rust_tests.failing_on_the_base(runs))
    if failing == (WHOLE_CHECK,):
        return Section(title=TITLE, summary="the check fails on the old source", earns=Grade.MODEL_TESTED)
    if failing:
        summary = f"{len(failing)} fail without the change"
        return Section(title=TITLE, summary=summary, subjects=failing, earns=Grade.MODEL_TESTED)
    if not runs.changed_tests or _tests_only_moved(runs):
        return Section(title=TITLE)
    if runs.changed == runs.changed_tests:
        return Section(title=TITLE, summary="only tests changed")
    return Section(title=TITLE, summary=_why_they_show_nothing(runs, in_files.held))


async def on_the_base(runs: CheckRuns) -> Probe:
    """How the tests that came with the change, and pass with it, fare on the base's source."""
    if not runs.changed_tests or runs.changed == runs.changed_tests or not _can_tell(runs):
        return Probe()
    if _tests_only_moved(runs):
        return Probe()
    tied = await runtime.offload(tied_to_the_move, runs)
    if not tied <= set(runs.test_files.collected):  # a helper, or ids that name no file: any test may depend on it
        return Probe()
    tests = [test for test in _may_be_new(runs) if file_of(test) not in tied]
    tree = await runtime.offload(_base_with_the_new_tests, runs)
    files, alone = await own_tests.watched(runs)
    return await compare_with_work(runs, tree, tests, alone if files == set(map(file_of, tests)) else None)


async def foresee(runs: CheckRuns) -> list[str]:
    """Return the ids of the change's tests from their first run on the base, which needs no result of the work's."""
    only_test_modules = runs.changed_tests <= set(runs.test_files.collected)
    if not runs.changed_tests or runs.changed == runs.changed_tests or runs.identities.renames.files:
        return []
    present = runs.changed_tests & runs.candidate.paths
    if not present:
        return []
    selection = selection_of(runs, present) if only_test_modules else None
    tree = await runtime.offload(_base_with_the_new_tests, runs)
    return list((await run_limited(runs, tree, selection)).tests or ())


def _tests_only_moved(runs: CheckRuns) -> bool:
    """Whether each changed test file is an old one, byte for byte, under a new name."""
    candidate = runs.candidate
    as_they_were: set[str] = set()
    for old, new in runs.identities.renames.files.items():
        is_unedited = candidate.store.lookup(candidate.base, old) == candidate.store.lookup(candidate.tree, new)
        if is_unedited and old in runs.changed_tests:
            as_they_were.update((old, new))
    return runs.changed_tests <= as_they_were


def _can_tell(runs: CheckRuns) -> bool:
    """A crash, a hang or an exit status shows nothing of the new tests where the base does the same without them."""
    if runs.work.tests:
        return runs.base.status == 0 or (runs.base.tests is not None and not runs.base.stopped)
    return runs.base.status == 0 and runs.work.status == 0


def _base_with_the_new_tests(runs: CheckRuns) -> str:
    candidate = runs.candidate
    tests = {path: new for path, _, new in candidate.changes if path in runs.changed_tests}
    return candidate.store.edit(candidate.base, tests)


def _may_be_new(runs: CheckRuns) -> list[str]:
    """A changed helper or data file may alter any test. One that already failed is the project's own, and not new."""
    before = runs.base.tests or {}
    only_test_modules = runs.changed_tests <= set(runs.test_files.collected)
    tests = [test for test in runs.passing if not only_test_modules or file_of(test) in runs.changed_tests]

    def failed_as_it_was(test: str) -> bool:
        earlier = before.get(test) or before.get(file_of(test))
        if earlier is None or not earlier.failing:
            return False
        if file_of(test) not in runs.changed_tests:
            return True
        return test in before and not runs.belongs(test, runs.spec.allow)  # it also ran as the user wrote it

    return [test for test in tests if not failed_as_it_was(test)]


def _why_they_show_nothing(runs: CheckRuns, held: Sequence[str]) -> str:
    if tied_to_the_move(runs):
        return "they use the new name of moved source, so they cannot run without the change"
    if not _can_tell(runs):
        return "the base fails with no report of its tests, so they cannot be told from the old ones"
    added = [test for test in held if test not in (runs.base.tests or {}) and test != WHOLE_CHECK]
    if added:
        return f"{counted(len(added), 'added test')} also passed without the change, which says nothing of it"
    if any(file_of(test) in runs.changed_tests for test in runs.base.failing):
        return "none fails without the change, apart from those that already did"
    if held:
        return "the changed tests also passed without the change, which says nothing of it"
    return "none was seen to fail without the change"


async def _doctests_failing_on_the_base(runs: CheckRuns) -> Sequence[str]:
    """A doctest cannot be moved with its file, so each new one is added to the old version of its module."""
    with_doctests = set(map(file_of, runs.passing))
    on_base = {}
    on_work = {}
    for file in runs.sources:
        examples = sorted(doctests_of(file.new) - doctests_of(file.old))
        if file.new and examples and file.path in with_doctests:
            by_name = {f"new_{number}": example for number, example in enumerate(examples, 1)}
            graft = f"\n{_GRAFTED} = {by_name!a}\n"
            on_base[file.path] = (file.old.text if file.old else "") + graft
            on_work[file.path] = file.new.text + graft
    if not on_work:
        return ()
    candidate = runs.candidate

    async def statuses(tree: str, texts: dict[str, str]) -> dict[str, Status]:
        edited = await runtime.offload(candidate.edited, tree, texts)
        return (await runs.run.only(edited, texts)).tests or {}

    without, with_it = await runtime.together(statuses(candidate.base, on_base), statuses(candidate.tree, on_work))
    new_examples = [test for test, status in with_it.items() if f".{_GRAFTED}." in test and status is Status.PASSED]
    return [test for test in new_examples if without.get(test) is Status.FAILED]
