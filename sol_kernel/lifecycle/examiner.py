"""Runs an episode's check on the trees that a ruling needs."""

from __future__ import annotations

import asyncio
import functools
import posixpath
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from sol_kernel import globs, runtime
from sol_kernel.checks import Environment, Job, Result, Reuse, Trace
from sol_kernel.evidence import results, unrun
from sol_kernel.evidence.protected import TestFiles, is_code, is_test
from sol_kernel.evidence.testids import file_of, is_defined_in
from sol_kernel.ledger.record import Record
from sol_kernel.lifecycle.station import Station
from sol_kernel.masking import text_of
from sol_kernel.sandbox import Sandbox
from sol_kernel.vocabulary import Ending
from sol_kernel.workspace import Entry

_STEPS = 4  # of a wrapper, each stopped by its own failing tests


@dataclass(frozen=True)
class Examiner:
    station: Station
    record: Record
    jail: Sandbox
    reuse: Reuse
    moved: tuple[str, Environment] | None = None  # the checkout at ship, in place of the one at opening

    @property
    def base(self) -> str:
        return self.moved[0] if self.moved else self.record.base

    @functools.cached_property
    def _trace(self) -> Trace:
        assert self.record.check
        return self.station.checker.trace(self.record.check.argv, self.base)

    async def run(
        self, tree: str, attempt: int = 1, leave_out: tuple[str, ...] = (), *, list_only: bool = False
    ) -> Result:
        record, check = self.record, self.record.check
        assert check
        environment, settings = self.moved[1] if self.moved else record.environment, record.opened.terms.sandbox
        job = Job(
            tree,
            self.base,
            check.argv,
            check.timeout,
            check.report,
            environment,
            self.jail.backend.name,
            settings,
            attempt,
            leave_out,
            list_only,
        )
        shared = tree == self.base or bool(self.moved)
        return await self.station.checker.run(
            job, self.jail, self.station.masker(record), record.id, self.reuse, shared=shared
        )

    async def _through(
        self, tree: str, excused: Callable[[str], bool] = lambda _: True
    ) -> tuple[Result, Result | None]:
        """A wrapper stops at its first failing step, so run it again without the failures that are excused.

        Returns the first run with the tests of all of them, and the last run if there was more than one.
        """
        whole = last = await self.run(tree)
        left_out: tuple[str, ...] = ()
        for _ in range(_STEPS if "pytest" in self._trace.runners and not self._trace.direct else 0):
            if not (failing := last.failing) or not all(map(excused, failing)) or set(failing) <= set(left_out):
                break
            last = await self.run(tree, leave_out=(left_out := (*left_out, *failing)))
            whole = whole.continued_by(last)
        return whole, last if left_out else None

    async def stop_if_it_cannot_start(self) -> Ending:
        """Check the base, and return only if the runner is missing."""
        if self.record.check and not self.record.worked:
            # A failure here is met again when the work is judged, and need not cost the worker its round.
            (base,) = await asyncio.gather(self._through(self.base), return_exceptions=True)
            if isinstance(base, tuple) and results.cannot_start(base[0], self.record.spec):
                return Ending.CHECK_CANNOT_START
        return await asyncio.Future()

    async def trial(self, tree: str) -> results.Trial:
        spec, check, store = self.record.spec, self.record.check, self.station.store
        assert check
        running = runtime.spawn(self.run(tree))
        try:
            base, _ = await self._through(self.base)
            await running
        finally:
            await runtime.stop(running)
        work, onward = await self._through(
            tree, lambda test: results.is_tolerable(test, base, spec, check.known_failures)
        )

        changes = {path: old for path, old, _ in await runtime.offload(list, store.changes(self.base, tree))}
        tests = await runtime.offload(self._test_files, tree, base, work)
        originals = rerun = None
        if (restored := self._to_restore(changes, tests)) and not self.moved and not work.stopped:
            originals, _ = await self._through(await runtime.offload(store.edit, tree, restored))
        if set(work.failing).difference(base.failing):
            rerun = await self.run(tree, attempt=2)
        touched = (
            path for run in (work, originals) if run for path in run.altered if not globs.covered(path, spec.allow)
        )
        return results.Trial(
            spec,
            base,
            work,
            functools.cache(functools.partial(self._text, self.base)),
            originals,
            rerun,
            onward,
            changes,
            check.known_failures,
            self._trace.direct,
            bool(check.report),
            guarded={path for path in touched if path in changes or is_code(path) or tests.holds(path)},
            base_listing=await self._base_listing(base, work),
            not_run=await runtime.offload(self._changes_not_run, tree, work, changes, tests),
        )

    async def _base_listing(self, base: Result, work: Result) -> tuple[str, ...]:
        """The base's tests, if its run hung or crashed before it reported them all, and pytest can list them."""
        reported_all = base.tests is not None and not base.stopped and not base.bad_report
        if reported_all or not work.tests or "pytest" not in self._trace.runners:
            return ()
        listing = await self.run(self.base, list_only=True)
        return () if listing.stopped else tuple(listing.tests or ())

    def _changes_not_run(self, tree: str, work: Result, changed: Iterable[str], tests: TestFiles) -> set[str]:
        sources = [path for path in changed if is_code(path) and not tests.holds(path)]
        if not sources or not work.tests or not unrun.files_not_run(work.tests):
            return set()
        read = functools.cache(functools.partial(self._text, tree))
        return unrun.changes_not_run(sources, work.tests, self.station.store.paths(tree), read)

    def _text(self, tree: str, path: str) -> str:
        return text_of(self.station.store.contents(tree, path) or b"")

    def _test_files(self, tree: str, base: Result, work: Result) -> TestFiles:
        store, extra, collected = self.station.store, self.record.opened.terms.tests, set()
        for where, result in ((self.base, base), (tree, work)):
            for file, test in {file_of(test): test for test in result.tests or () if "::" in test}.items():
                if not file.endswith(".py") or is_defined_in(test, self._text(where, file)):
                    collected.add(file)
        linked = [
            posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
            for path, target in (store.links(self.base).items() if base.tests else ())
            if is_test(path, extra)
        ]
        return TestFiles(extra, collected, linked)

    def _to_restore(self, changes: dict[str, Entry | None], tests: TestFiles) -> dict[str, Entry | None]:
        """New tests go too, since one could patch the code for the old ones. New data alone changes no test."""
        ours = (path for path, old in changes.items() if tests.holds(path, new=old is None))
        restored = {path: changes[path] for path in ours if not globs.covered(path, self.record.spec.allow)}
        return restored if any(old or is_code(path) for path, old in restored.items()) else {}
