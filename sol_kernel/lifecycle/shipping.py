"""Ship and undo: the only code that writes the checkout's files."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack

from msgspec.structs import replace

from sol_kernel import disk, runtime
from sol_kernel.checks import Environment, Reuse, prepare
from sol_kernel.evidence import results
from sol_kernel.evidence.fence import Fence, clip
from sol_kernel.evidence.findings import Finding
from sol_kernel.evidence.packet import listed
from sol_kernel.ledger import events as ev
from sol_kernel.ledger.record import Record
from sol_kernel.lifecycle import recovery
from sol_kernel.lifecycle.carrying import carry, conflict_refusal, require_files
from sol_kernel.lifecycle.deciding import undecided
from sol_kernel.lifecycle.examiner import Examiner
from sol_kernel.lifecycle.station import Station
from sol_kernel.vocabulary import Block, Cause, Outcome, Refusal, counted
from sol_kernel.workspace import Conflict, Snapshot, Standing, concerning

_TRIES = 3


async def ship(station: Station, episodes: Sequence[str]) -> None:
    """Land all of these episodes, in order, or none."""
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(station.journal.lock.held())
        await runtime.offload(recovery.mend_checkout, station)
        waiting = [episode for episode in episodes if station.ledger.record(episode).outcome is not Outcome.SHIP]
        records = [(await stack.enter_async_context(undecided(station, episode)))[0] for episode in waiting]
        if not records:
            return
        for record in records:
            if findings := record.judgement.findings if record.judgement else ():
                problem = f"{record.id} cannot ship: {', '.join(finding.code for finding in findings)}."
                raise Refusal(Cause.BLOCKED, problem, findings[0].code.remedy)
        trees, rechecked = await _checked_trees(station, records)

        def commit(token: str, standing: Standing) -> None:
            with station.ledger.transaction(durable=True):
                for record, before, after in zip(records, trees, trees[1:], strict=False):
                    own = concerning(standing, (change.path for change in station.store.changes(before, after)))
                    shipped = ev.Shipped(before, after, rechecked, own)
                    station.ledger.append(record.id, shipped, ev.Closed(Outcome.SHIP), key=token)

        await _write(station, trees[0], trees[-1], commit, {}, "Something else now stands where the work would go.")
        for record in records:
            await runtime.offload(disk.remove, station.memory(record.id))


async def undo(station: Station, episode: str) -> None:
    async with station.journal.lock.held():
        await runtime.offload(recovery.mend_checkout, station)
        record = station.ledger.record(episode)
        if not (shipped := record.shipped):
            raise Refusal(Cause.NOT_SHIPPED, f"{episode} did not ship.", "There is nothing to undo.")
        require_files(record)

        def commit(token: str, _: Standing) -> None:
            station.ledger.append(episode, ev.Undone(shipped.after, shipped.before), key=token, durable=True)

        if not record.undone:
            await _write(
                station,
                shipped.after,
                shipped.before,
                commit,
                shipped.to_restore,
                f"Files were edited since {episode} shipped.",
            )


async def _write(
    station: Station, before: str, after: str, commit: Callable[[str, Standing], None], restore: Standing, clash: str
) -> None:
    station.scanner.require_checkout()
    try:
        await runtime.offload(station.journal.apply, before, after, commit, restore)
    except Conflict as conflict:
        raise conflict_refusal(
            clash, "Nothing was written. Move those edits aside, and repeat the call.", conflict
        ) from None
    except OSError as error:
        remedy = "Nothing was changed. Mend that, and repeat the call."
        where = Fence().around(listed("file", [str(error.filename)])) if error.filename else ""
        raise Refusal(Cause.STORAGE, f"The checkout could not be written: {error.strerror}.", remedy, where) from error


async def _checked_trees(station: Station, records: list[Record]) -> tuple[list[str], bool]:
    """The checkout's tree, then the tree after each episode. The last one has passed its checks."""
    limit = records[0].opened.terms.limits.untracked_file_mb
    now = await runtime.offload(station.scanner.snapshot, limit)
    for _ in range(_TRIES):
        trees = [now.tree]
        for done, record in enumerate(records):
            trees.append(await runtime.offload(carry, station, record, trees[-1], {r.id for r in records[:done]}))
        if trees[1:] == [records[0].tree] or not any(record.check for record in records):
            return trees, False
        await _Recheck(station, records, now, trees, Reuse.from_now(station.ledger)).require_pass()
        checked, now = now, await runtime.offload(station.scanner.snapshot, limit)
        if now.tree == checked.tree:
            return trees, True
    problem = f"The checkout changed during each of {_TRIES} checks of the merged work."
    raise Refusal(Cause.BUSY, problem, "Nothing was written. Pause what is writing there, or have git ignore it.")


@dataclasses.dataclass
class _Recheck:
    station: Station
    records: list[Record]
    now: Snapshot
    trees: list[str]
    reuse: Reuse
    _environments: dict[str, Environment] = dataclasses.field(default_factory=dict)

    async def require_pass(self) -> None:
        if not (failure := await self._failure(len(self.records))):
            return
        passing, failing = 0, len(self.records)
        while failing - passing > 1:
            if earlier := await self._failure(middle := (passing + failing) // 2):
                failing, failure = middle, earlier
            else:
                passing = middle
        findings, output = failure
        beside = "the checkout as it is now" + (
            f" and the {counted(failing - 1, 'episode')} before it" if failing > 1 else ""
        )
        problem = f"{self.records[failing - 1].id} fails with {beside}: {', '.join(f.code for f in findings)}."
        details = "\n".join([*(listed(f.code, f.subjects) for f in findings), clip(output, 2000, tail=0.9)])
        codes = {finding.code for finding in findings}
        advice = "Delegate with start_from"
        if codes == {Block.STILL_FAILING}:
            advice = "Those fail without it too: amend(must_pass=...) costs nothing"
        elif codes & {Block.CHECK_STOPPED, Block.BASE_STOPPED}:
            advice = "Ship again, which runs the check again"
        remedy = f"Nothing was written, and it stays open. {advice}, or close it."
        raise Refusal(Cause.MERGED_CHECK_FAILED, problem, remedy, Fence().around(details))

    async def _failure(self, count: int) -> tuple[list[Finding], str] | None:
        """What stands against the first `count` episodes together."""
        together = self.records[:count]
        allowed = tuple(path for record in together for path in record.spec.allow)
        for record in together:
            if not record.check:
                continue
            record = dataclasses.replace(record, spec=replace(record.spec, allow=allowed))
            moved = self.now.tree, await self._environment(record)
            examiner = Examiner(self.station, record, await self.station.sandbox(record), self.reuse, moved)
            trial = await examiner.trial(self.trees[count])
            findings, tests = results.rule(trial).findings, trial.work.tests or {}
            # Against the new base, a test that this work had fixed would only look like one that failed before.
            fixed = record.judgement.tests.fixed if record.judgement and record.judgement.tests else ()
            if not findings and (unfixed := tuple(test for test in fixed if test in tests and tests[test].failing)):
                findings = [Finding(Block.TESTS_BROKEN, unfixed)]
            if findings:
                return findings, trial.work.output
        return None

    async def _environment(self, record: Record) -> Environment:
        station, settings = self.station, record.opened.terms.sandbox
        if (key := disk.digest((record.check, settings))) not in self._environments:
            self._environments[key] = await runtime.offload(
                prepare, station.checkout, station.store, self.now, record.check, settings, station.copies
            )
        return self._environments[key]
