"""Changes something in the work, and runs the tests concerned again."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from sol_kernel.base import runtime
from sol_kernel.base.wording import counted
from sol_kernel.domain.jobs import Errand, Result, Status, Tests
from sol_kernel.domain.testids import file_of
from sol_kernel.judge.acceptance_runs import run_acceptance
from sol_kernel.judge.runs import CheckRuns

_LEAST_SECONDS = 15
_TIMES_THE_CHECK = 4
_ROOM_TO_BE_SLOWER = 1.2
_MOST_TIMES_THE_LIMIT = 4  # the base may have had to compile what the work found ready
_OVERDUE_AT = 0.3  # of the limit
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


async def compare_with_work(
    runs: CheckRuns, tree: str, tests: Collection[str], on_the_work: Result | None = None
) -> Probe:
    """How tests that pass on the work fare on another tree. Without a report, `tests` is not used.

    `on_the_work` is a run of just the files of these tests, if there is one already.
    """
    if not runs.has_check:
        return Probe()
    if not runs.work.tests:
        return await _by_exit_status(runs, tree)
    if not tests:
        return Probe()
    selection = selection_of(runs, tests)
    async with _again_if_overdue(runs, tree, selection):
        first = await run_limited(runs, tree, selection)
        held = tuple(test for test in tests if (first.tests or {}).get(test) is Status.PASSED)
        failing = _failing(runs, first, tests)
        if not failing:
            return Probe(held=held)
        # Neither a flaky test counts, nor one that fails only because others were left out.
        passed_alone = (on_the_work.tests if on_the_work else None) or {}
        if all(passed_alone.get(test) is Status.PASSED for test in failing):
            second = await run_limited(runs, tree, selection, attempt=2)
        else:
            selection = selection_of(runs, failing)
            second, passed_alone = await runtime.together(
                run_limited(runs, tree, selection, attempt=2), _on_the_work(runs, selection)
            )
    broken = tuple(test for test in _failing(runs, second, failing) if passed_alone.get(test) is Status.PASSED)
    return Probe(broken=broken, held=held, crashed=bool(broken) and not second.tests)


async def _on_the_work(runs: CheckRuns, selection: Errand | None) -> Tests:
    result = await run_limited(runs, runs.candidate.tree, selection) if selection else runs.work
    return result.tests or {}


@asynccontextmanager
async def _again_if_overdue(runs: CheckRuns, tree: str, selection: Errand | None) -> AsyncIterator[None]:
    """A hang must be seen twice, like any failure. So that it is waited for once, start the second run early."""

    async def run_again() -> None:
        await asyncio.sleep(_time_limit(runs.work) * _OVERDUE_AT)
        await run_limited(runs, tree, selection, attempt=2)

    waiting = runtime.spawn(run_again())
    try:
        yield
    finally:
        await runtime.stop(waiting)


async def run_limited(runs: CheckRuns, tree: str, errand: Errand | None, *, attempt: int = 1) -> Result:
    """An edit can make a test hang, and the check's own limit may be many minutes.

    Where the base took about as long as the work, the limit goes by the base, so that the run can start early.
    """
    run = functools.partial(runs.run, tree, attempt=attempt, errand=errand)
    limit = _time_limit(runs.work)
    foreseen = round(_time_limit(runs.base) * _ROOM_TO_BE_SLOWER)
    if limit / 2 <= foreseen <= limit * _MOST_TIMES_THE_LIMIT:
        result = await run(timeout=foreseen)
        if not result.stopped or foreseen >= min(limit, runs.run.check.timeout):
            return result
    return await run(timeout=limit)


def _time_limit(whole: Result) -> float:
    return round(_LEAST_SECONDS + _TIMES_THE_CHECK * whole.seconds)


def selection_of(runs: CheckRuns, tests: Collection[str]) -> Errand | None:
    """Whole files, since their tests may build on each other. None for the whole check."""
    selection = runs.run.selection(map(file_of, tests))
    return None if selection == runs.run.selection(set(map(file_of, runs.passing))) else selection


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
