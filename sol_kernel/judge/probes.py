"""Changes something in the work, and runs the tests concerned again."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from sol_kernel.base import runtime
from sol_kernel.base.wording import counted
from sol_kernel.domain.jobs import Result, Status
from sol_kernel.domain.testids import file_of
from sol_kernel.judge.acceptance_runs import run_acceptance
from sol_kernel.judge.runs import CheckRuns

_LEAST_SECONDS = 15
_TIMES_THE_CHECK = 4
WHOLE_CHECK = "(the check)"  # stands for the tests of a check that gives no report


@dataclass(frozen=True, kw_only=True)
class Probe:
    """What the tests made of an edit."""

    broken: tuple[str, ...] = ()  # tests that pass on the work, and fail with the edit, twice. Model text
    held: tuple[str, ...] = ()  # tests that pass with the edit too. Model text
    crashed: bool = False  # the run died or hung, so `broken` has all its tests
    acceptance_broken: int = 0  # a count, since their names are private

    @property
    def broke_any(self) -> bool:
        return bool(self.broken or self.acceptance_broken)

    @property
    def what_broke(self) -> str:
        """Words for a finding's note, such as "2 tests failed"."""
        if self.broken == (WHOLE_CHECK,):
            return "the check failed"
        if self.crashed:
            return "the tests crashed or hung"
        return f"{counted(len(self.broken) + self.acceptance_broken, 'test')} failed"


async def probe(runs: CheckRuns, texts: Mapping[str, str | None], tests: Collection[str] | None = None) -> Probe:
    """Rewrite or remove these files of the work, and run `tests`.

    By default it runs the tests concerned, and the acceptance tests. A test that gave no result is neither broken nor
    held, as when a wrapper's linter stops at the edit.
    """
    candidate = runs.candidate
    tree = await runtime.offload(candidate.edited, candidate.tree, texts)
    if tests is not None:
        return await compare_with_work(runs, tree, tests)
    concerned = await runtime.offload(lambda: runs.concerned)
    of_the_check, accepted = await runtime.together(
        compare_with_work(runs, tree, concerned or runs.passing), _acceptance_broken(runs, tree)
    )
    return Probe(
        broken=of_the_check.broken, held=of_the_check.held, crashed=of_the_check.crashed, acceptance_broken=accepted
    )


async def compare_with_work(runs: CheckRuns, tree: str, tests: Collection[str]) -> Probe:
    """How tests that pass on the work fare on another tree. Without a report, `tests` is not used."""
    if not runs.has_check:
        return Probe()
    if not runs.work.tests:
        return await _by_exit_status(runs, tree)
    if not tests:
        return Probe()
    limit = _time_limit(runs)
    files = _files_to_run(runs, tests)
    first = await runs.run.only(tree, files, timeout=limit)
    held = tuple(test for test in tests if (first.tests or {}).get(test) is Status.PASSED)
    failing = _failing(runs, first, tests)
    if not failing:
        return Probe(held=held)
    # Neither a flaky test counts, nor one that fails only because others were left out.
    files = _files_to_run(runs, failing)
    second, control = await runtime.together(
        runs.run.only(tree, files, attempt=2, timeout=limit), runs.run.only(runs.candidate.tree, files, timeout=limit)
    )
    again = _failing(runs, second, failing)
    broken = tuple(test for test in again if (control.tests or {}).get(test) is Status.PASSED)
    return Probe(broken=broken, held=held, crashed=bool(broken) and not second.tests)


def _time_limit(runs: CheckRuns) -> float:
    """An edit can make a test hang, and the check's own limit may be many minutes."""
    return round(_LEAST_SECONDS + _TIMES_THE_CHECK * runs.work.seconds)


def _files_to_run(runs: CheckRuns, tests: Collection[str]) -> set[str]:
    """Whole files, since their tests may build on each other. Empty for the whole check."""
    files = set(map(file_of, tests))
    return set() if files == set(map(file_of, runs.passing)) else files


def _failing(runs: CheckRuns, result: Result, tests: Collection[str]) -> list[str]:
    if result.drifted:
        return []
    statuses = result.tests
    if not statuses:
        # With no wrapper, only the code can have kept the runner from reporting.
        crashed = runs.run.trace.direct and result.status != 0
        return list(tests) if crashed else []
    unloadable = {file for file, status in statuses.items() if status is Status.UNLOADABLE}
    newly_unloadable = unloadable - set(runs.work.failing)

    def fails(test: str) -> bool:
        if test in statuses:
            return statuses[test] is Status.FAILED
        if "::" not in test:  # its id names no file
            return bool(newly_unloadable)
        # A folder whose conftest.py does not load is reported like a module of that name.
        return file_of(test) in unloadable or test.startswith(
            tuple(f"{name.removesuffix('.py')}/" for name in unloadable)
        )

    return list(filter(fails, tests))


async def _by_exit_status(runs: CheckRuns, tree: str) -> Probe:
    for attempt in (1, 2):
        result = await runs.run(tree, attempt=attempt)
        if result.drifted:
            return Probe()
        if result.status == 0:
            return Probe(held=(WHOLE_CHECK,))
    return Probe(broken=(WHOLE_CHECK,))


async def _acceptance_broken(runs: CheckRuns, tree: str) -> int:
    if runs.candidate.live and await runs.candidate.live.fails_with(tree):
        return 1
    source = runs.spec.accept
    if not source or not (await run_acceptance(runs.run, tree, source)).failing:
        return 0
    return len((await run_acceptance(runs.run, tree, source, attempt=2)).failing)
