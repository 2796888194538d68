"""Finds the work's first failing test while its check still runs. That is a hint for who waits, and no evidence.

The whole run keeps its order, since another could fail honest work or hide a polluter. A short run of the likeliest
failures goes beside it.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from sol_kernel.base import globs, runtime
from sol_kernel.base.fence import clip
from sol_kernel.checks import costs, failures
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.domain.filekinds import is_test, is_test_module
from sol_kernel.domain.jobs import Errand, Job, Result
from sol_kernel.domain.testids import file_of, names, plain
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.runs import is_tolerable
from sol_kernel.lifecycle.likely_failures import likely_files

HELD_OUT = "a held-out test"
_LONGEST_NAME = 300
_MOST_LOOKED_AT = 500
_MOST_NAMED = 50  # tests that failed before
_SHORTEST_SUITE_SECONDS = 0.5  # of tests. Below this, starting another run costs more than it can save
_SHORTEST_BESIDE_THE_JUDGE_SECONDS = 5  # its runs of the edited tests already take a core for about this long
_SHARE = 0.2  # of the suite's time, for the short run's tests
_SHARE_BESIDE_SHARDS = 0.06  # they leave no core idle, and reach each test sooner
_GRACE_SECONDS = 1


@dataclass(kw_only=True)
class FailureWatch:
    candidate: Candidate
    previous_tree: str | None  # the last round's work
    tell: Callable[[str], None]  # called once, with model text
    _has_told: bool = False
    _scouted: set[str] = field(default_factory=set)  # checks

    @asynccontextmanager
    async def __call__(self, run: CheckRunner, tree: str, job: Job) -> AsyncIterator[None]:
        """Listen to a run of the work's tests, which the block makes. The first whole one gets the short run."""
        errand = job.errand
        is_as_usual = job.argv == run.check.argv and not (job.without_output or job.list_only)
        if tree != self.candidate.tree or not is_as_usual or (errand and (errand.accept or not errand.only)):
            yield
            return
        async with AsyncExitStack() as stack:
            stack.enter_context(failures.heard_by(self._listener(run)))
            if not errand and run.name not in self._scouted:
                self._scouted.add(run.name)
                stack.push_async_callback(runtime.stop, runtime.spawn(self._scout(run)))
            yield

    def _listener(self, run: CheckRunner) -> Callable[[str], None]:
        spec = self.candidate.spec
        base: Result | None = None

        def hear(test: str) -> None:
            nonlocal base
            if self._has_told:
                return
            base = base or run.last_on_the_base()
            if self._counts(test, run, base):
                self._has_told = True
                is_named = not spec.holdout or self._is_in_plain_sight(test)
                self.tell(clip(test, _LONGEST_NAME) if is_named else HELD_OUT)

        return hear

    def _counts(self, test: str, run: CheckRunner, base: Result | None) -> bool:
        spec = self.candidate.spec
        if any(names(test, pattern) for pattern in spec.must_pass) or globs.covered(file_of(test), spec.holdout):
            return True
        if base is None and (spec.must_pass or spec.fixes_a_cell):  # it may have failed there too
            return False
        return not is_tolerable(test, base or Result(), spec, run.check.known_failures)

    def _is_in_plain_sight(self, test: str) -> bool:
        """Held-out data can be in a test's parameters, and a test with no known file can be a holdout."""
        candidate = self.candidate
        file = file_of(test)
        is_known = bool(candidate.store.lookup(candidate.tree, file))
        may_hold_data = test != plain(test) and not all(map(is_test_module, candidate.spec.holdout))
        return is_known and not may_hold_data and not globs.covered(file, candidate.spec.holdout)

    async def _scout(self, run: CheckRunner) -> None:
        if not run.trace.can_select_files or run.executor.setting.sandbox.reaches_servers:  # such runs take turns
            return
        with suppress(Exception):  # the whole run meets any error too
            await asyncio.sleep(0)  # a result that is on record needs no scout, and cancels it here
            base = run.last_on_the_base()
            if not base:
                return
            base = replace(base, timings=costs.to_run(base))
            edited = {change.path for change in self.candidate.changes if is_test(change.path)}
            if edited and not run.trace.can_select_tests:  # each of the judge's partial runs starts Node afresh
                return
            if not is_worth_a_short_run(base, is_beside_the_judge=bool(edited)):
                return
            covered = _run_by_the_judge(edited, base)
            earlier = run.last_on(self.previous_tree) if self.previous_tree else None
            failed = [test for test in (earlier or base).failing[:_MOST_LOOKED_AT] if file_of(test) not in covered]
            failed = [test for test in failed if self._counts(test, run, base)]
            likely = await runtime.offload(likely_files, self.candidate, base.timings)
            likely = [file for file in likely if file not in covered]
            if errand := short_run(base, failed, likely):
                timeout = _start_up_seconds(base) + _budget_seconds(base) + _GRACE_SECONDS
                await run(self.candidate.tree, errand=errand, timeout=timeout)


def _run_by_the_judge(edited: set[str], base: Result) -> set[str]:
    """Where the change edits Python tests and none of their helpers, the judge starts a run of those files at once."""
    if not edited or not all(is_test_module(path) and path.endswith(".py") for path in edited):
        return set()
    return edited | set(map(file_of, base.failing))


def is_worth_a_short_run(base: Result, *, is_beside_the_judge: bool) -> bool:
    """Beside the judge's own partial runs, a short one may hold up the verdict."""
    seconds = _seconds(base.timings.values())
    if is_beside_the_judge:
        return seconds >= _SHORTEST_BESIDE_THE_JUDGE_SECONDS and not costs.shards_fill_the_cores(base)
    return seconds >= _SHORTEST_SUITE_SECONDS


def short_run(base: Result, failed: Collection[str], likely: Iterable[str]) -> Errand | None:
    """The tests that failed before, and as many `likely` files as there is time for. None if no run would gain."""
    budget = _budget_seconds(base)
    reached_soon = set()
    clock = _start_up_seconds(base)
    soon = _SHARE * _seconds(base.timings.values())
    for file, milliseconds in base.timings.items():
        clock += _seconds([milliseconds])
        if clock <= soon:
            reached_soon.add(file)
    wanted = [plain(test) for test in failed if file_of(test) not in reached_soon][:_MOST_NAMED]
    for file in likely:
        if file not in reached_soon and budget > 0:
            wanted.append(file)
            budget -= _seconds([base.timings.get(file, 0)])
    return Errand(only=tuple(dict.fromkeys(wanted)), keeps_order=True, needs_report=False) if wanted else None


def _seconds(milliseconds: Iterable[int]) -> float:
    return sum(milliseconds) / 1000


def _budget_seconds(base: Result) -> float:
    return _seconds(base.timings.values()) * (_SHARE if base.shards == 1 else _SHARE_BESIDE_SHARDS)


def _start_up_seconds(base: Result) -> float:
    return max(0, base.seconds - _seconds(base.timings.values()) / base.shards)
