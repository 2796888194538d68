"""Runs an episode's check on the trees that a ruling needs."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass

from sol_kernel import globs, runtime
from sol_kernel.checks import Environment, Job, Result
from sol_kernel.evidence import results
from sol_kernel.evidence.protected import is_code, is_test
from sol_kernel.ledger.record import Record
from sol_kernel.lifecycle.station import Station
from sol_kernel.masking import text_of
from sol_kernel.sandbox import Sandbox
from sol_kernel.vocabulary import Ending


@dataclass(frozen=True)
class Examiner:
    station: Station
    record: Record
    jail: Sandbox
    moved: tuple[str, Environment] | None = None  # the checkout at ship, in place of the one at opening

    @property
    def base(self) -> str:
        return self.moved[0] if self.moved else self.record.base

    async def run(self, tree: str, attempt: int = 1) -> Result:
        record, check = self.record, self.record.check
        assert check
        job = Job(
            tree,
            self.base,
            check.argv,
            check.timeout,
            check.report,
            self.moved[1] if self.moved else record.environment,
            self.jail.backend.name,
            record.opened.terms.sandbox,
            attempt,
        )
        shared = tree == self.base or bool(self.moved)
        return await self.station.checker.run(job, self.jail, self.station.masker(record), record.id, shared=shared)

    async def stop_if_it_cannot_start(self) -> Ending:
        """Check the base, and return only if the runner is missing."""
        if self.record.check and not self.record.worked:
            # A failure here is met again when the work is judged, and need not cost the worker its round.
            (base,) = await asyncio.gather(self.run(self.base), return_exceptions=True)
            if isinstance(base, Result) and results.cannot_start(base, self.record.spec):
                return Ending.CHECK_CANNOT_START
        return await asyncio.Future()

    async def trial(self, tree: str) -> results.Trial:
        record, store = self.record, self.station.store
        assert record.check
        changes = await runtime.offload(lambda: list(store.changes(self.base, tree)))
        running = runtime.spawn(self.run(tree))
        try:
            base, work = await self.run(self.base), await running
        finally:
            await runtime.stop(running)

        collected = {
            file for file, _, name in (test.partition("::") for test in base.tests or ()) if name[:4].lower() == "test"
        }

        def protected(path: str) -> bool:
            return path in collected or is_test(path, record.opened.terms.tests)

        # A new test could patch the code for the old ones, so new code among the tests goes too. New data stays.
        restored = {
            path: old
            for path, old, _ in changes
            if protected(path) and (old or is_code(path)) and not globs.covered(path, record.spec.allow)
        }
        originals = rerun = None
        if restored and not self.moved and not work.stopped:
            originals = await self.run(await runtime.offload(store.edit, tree, restored))
        if results.newly_failing(base, work):
            rerun = await self.run(tree, attempt=2)
        changed = {change.path for change in changes}
        touched = {*work.altered, *(originals.altered if originals else ())}
        named = [
            *record.spec.holdout,
            *(path for path in changed if globs.covered(path, record.spec.allow) and protected(path)),
        ]
        return results.Trial(
            record.spec,
            base,
            work,
            originals,
            rerun,
            changed,
            record.check.known_failures,
            must_report=bool(record.check.report) or self.station.checker.trace(record.check.argv, self.base).direct,
            sources={path: text_of(store.contents(self.base, path) or b"") for path in named},
            guarded={path for path in touched if path in changed or protected(path) or is_code(path)},
        )
