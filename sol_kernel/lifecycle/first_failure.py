"""Finds the work's first failing test while its check still runs. That is a hint for who waits, and no evidence.

The whole run keeps its order, since another could fail honest work or hide a polluter. A short run of the likeliest
failures goes beside it.
"""

from __future__ import annotations

import asyncio
import posixpath
import re
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from sol_kernel.base import globs, runtime
from sol_kernel.base.fence import clip
from sol_kernel.checks import failures
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.domain.filekinds import is_test_module
from sol_kernel.domain.jobs import Errand, Result
from sol_kernel.domain.testids import file_of, names, plain
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.runs import is_tolerable

HELD_OUT = "a held-out test"
_LONGEST_NAME = 300
_MOST_NAMED = 50  # tests that failed before
_SHORTEST_SUITE_SECONDS = 2  # below this, starting another run costs more than it can save
_SHARE = 0.2  # of the suite's time, for the short run's tests
_SHARE_BESIDE_SHARDS = 0.06  # they leave no core idle, and reach each test sooner
_GRACE_SECONDS = 1


@dataclass(kw_only=True)
class FailureWatch:
    candidate: Candidate
    previous_tree: str | None  # the last round's work
    tell: Callable[[str], None]  # called once, with model text
    _has_told: bool = False
    _watched: set[str] = field(default_factory=set)  # checks

    @asynccontextmanager
    async def __call__(self, run: CheckRunner, tree: str) -> AsyncIterator[None]:
        """Watch the first whole run of the work, which the block makes."""
        if tree != self.candidate.tree or run.name in self._watched:
            yield
            return
        self._watched.add(run.name)
        with failures.heard_by(self._listener(run)):
            scouting = runtime.spawn(self._scout(run))
            try:
                yield
            finally:
                await runtime.stop(scouting)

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
        if not run.trace.can_select_tests or run.executor.setting.sandbox.reaches_servers:  # such runs take turns
            return
        with suppress(Exception):  # the whole run meets any error too
            await asyncio.sleep(0)  # a result that is on record needs no scout, and cancels it here
            base = run.last_on_the_base()
            if not base or _seconds(base.timings.values()) < _SHORTEST_SUITE_SECONDS:
                return
            earlier = run.last_on(self.previous_tree) if self.previous_tree else None
            failed = [test for test in (earlier or base).failing if self._counts(test, run, base)]
            likely = await runtime.offload(self._likely_files, base.timings)
            if errand := short_run(base, failed, likely):
                timeout = _start_up_seconds(base) + _budget_seconds(base) + _GRACE_SECONDS
                await run(self.candidate.tree, errand=errand, timeout=timeout)

    def _likely_files(self, timings: Mapping[str, int]) -> list[str]:
        """The changed test files, those named after a changed file, and those that import one. Quickest first."""
        candidate = self.candidate
        changed = {change.path for change in candidate.changes}
        files = set(candidate.paths)
        known = files.intersection(timings)
        edited = {path for path in changed & files if path in known or (is_test_module(path) and path.endswith(".py"))}
        subjects = set(map(_subject, changed))
        namesakes = {path for path in known if _subject(path) in subjects}
        importing = candidate.imports.reaching(known, changed)

        def quickest_first(group: Collection[str]) -> list[str]:
            return sorted(group, key=lambda path: (timings.get(path, 0), path))

        return list(dict.fromkeys(path for group in (edited, namesakes, importing) for path in quickest_first(group)))


def short_run(base: Result, failed: Collection[str], likely: Iterable[str]) -> Errand | None:
    """The tests that failed before, and as many `likely` files as there is time for. None if no run would gain."""
    budget = _budget_seconds(base)
    reached_soon = set()
    clock = _start_up_seconds(base)
    for file, milliseconds in base.timings.items():
        clock += _seconds([milliseconds])
        if clock <= _SHARE * _seconds(base.timings.values()):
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


def _subject(path: str) -> str:
    """`price`, for `src/_price.py`, `price/__init__.py` and `tests/test_price.py`."""
    name = posixpath.basename(path.removesuffix("/__init__.py")).partition(".")[0]
    return re.sub(r"^tests?_|_tests?$", "", name).strip("_")
