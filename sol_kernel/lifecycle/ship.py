"""Ship, undo and redo: the only code that writes the checkout's files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress

from msgspec.structs import replace

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import CloseReason, Outcome, RefusalCode
from sol_kernel.base.fence import Fence, listed
from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.base.secret_rules import catalog
from sol_kernel.checks import build_caches
from sol_kernel.checks.bytecode import BytecodeCache
from sol_kernel.domain import events as ev
from sol_kernel.domain.record import Record
from sol_kernel.domain.trees import EMPTY, Snapshot, Standing
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.lifecycle import decide
from sol_kernel.lifecycle.hold import undecided
from sol_kernel.lifecycle.merged_check import MergedCheck, checks_at_ship
from sol_kernel.lifecycle.rebase import conflict_refusal, rebase, require_files
from sol_kernel.lifecycle.recover import recover_write
from sol_kernel.lifecycle.rules_verdict import require_rules_to_pass
from sol_kernel.lifecycle.saved_tests import with_saved_tests
from sol_kernel.lifecycle.services import Services
from sol_kernel.live.trees import changes_only_the_cell, with_the_old_cell, without_the_cell
from sol_kernel.workspace.journal import concerning
from sol_kernel.workspace.merge import Conflict
from sol_kernel.workspace.store import Store

_MOST_CHECKS = 3  # of merged work, while the checkout keeps changing


async def ship(services: Services, episodes: Sequence[str], *, save_accept: str | None = None) -> None:
    """Land all of these episodes, in order, or none. Raises a Refusal for a blocker, a conflict or a failed check.

    `save_accept` is the path of a new file, which gets the last episode's acceptance tests.
    An episode that was undone is applied again, and stays closed as it was.
    """
    ledger = services.ledger
    async with services.journal.lock.held(), AsyncExitStack() as holding:
        await runtime.offload(recover_write, services.journal, ledger)
        records = []
        for episode in episodes:
            record = ledger.record(episode)
            if record.undone:  # the journal's lock keeps every other kernel from it
                require_files(record)
                records.append(record)
            elif record.outcome is not Outcome.SHIP:
                held = await holding.enter_async_context(undecided(services.places, ledger, episode))
                _require_clean(held.record)
                records.append(held.record)
        if not records:
            return
        if first_ship := records[-1].shipped:
            save_accept = save_accept or first_ship.saved_tests
        trees, rechecked = await _checked_trees(services, records, save_accept)

        def commit(token: str, standing: Standing) -> None:
            with ledger.transaction(durable=True):
                for record, before, after in zip(records, trees, trees[1:], strict=False):
                    paths = [change.path for change in services.store.changes(before, after)]
                    own = concerning(standing, paths)
                    saved = save_accept if record is records[-1] else None
                    kind = ev.Redone if record.closed else ev.Shipped
                    shipped = kind(before=before, after=after, rechecked=rechecked, standing=own, saved_tests=saved)
                    closing = [] if record.closed else [ev.Closed(outcome=Outcome.SHIP)]
                    ledger.append(record.id, shipped, *closing, key=token)

        with _refusing_failed_writes(on_conflict="Something else now stands where the work would go."):
            await runtime.offload(services.journal.apply, trees[0], trees[-1], commit)
        for record in records:
            await runtime.offload(disk.remove, services.places.memory(record.id))
    for record in records:
        await services.tries.end_for_close(record.id)
        await _close_rivals(services, record)


async def _close_rivals(services: Services, shipped: Record) -> None:
    """Close the racers that were left open for the user to pick from."""
    task = services.ledger.task_of(shipped.id)
    if not any(record.opened.lineage.link == "race" for record in task):
        return
    for rival in task:
        if rival.stage == "undecided":
            with suppress(Refusal):  # another kernel is deciding it, and the ship stands either way
                await decide.close(services, rival.id, Outcome.ABANDON, CloseReason.RACE)


async def undo(services: Services, episode: str) -> None:
    """Take a ship back. Raises a Refusal if the episode did not ship, or one of its files was edited since."""
    journal = services.journal
    ledger = services.ledger
    async with journal.lock.held():
        await runtime.offload(recover_write, journal, ledger)
        record = ledger.record(episode)
        shipped = record.shipped
        if not shipped:
            raise Refusal(RefusalCode.NOT_SHIPPED, f"{episode} did not ship.", "There is nothing to undo.")
        require_files(record)
        if record.undone:
            return
        services.scanner.require_checkout()
        # The work has run as the user's own code, and so could have forged what those runs kept.
        await runtime.offload(disk.remove, BytecodeCache.among(services.views.kept).folder)
        await runtime.offload(disk.remove, services.views.kept / build_caches.FOLDER)
        now, restored = await runtime.offload(journal.trees_to_undo, before=shipped.before, after=shipped.after)

        def commit(token: str, _: Standing) -> None:
            kind = ev.UndoneAgain if isinstance(shipped, ev.Redone) else ev.Undone
            ledger.append(episode, kind(before=now, after=restored), key=token, durable=True)

        with _refusing_failed_writes(on_conflict=f"Files were edited since {episode} shipped."):
            await runtime.offload(journal.apply, now, restored, commit, shipped.standing)


def _require_clean(record: Record) -> None:
    if not record.is_clean:
        blockers = ", ".join(finding.code for finding in record.findings)
        raise Refusal(
            RefusalCode.BLOCKED, f"{record.id} cannot ship: {blockers}.", record.findings[0].advice_for(record.id)
        )


@contextmanager
def _refusing_failed_writes(*, on_conflict: str) -> Iterator[None]:
    try:
        yield
    except Conflict as conflict:
        remedy = "Nothing was written. Move those edits aside, and repeat the call."
        raise conflict_refusal(on_conflict, remedy, conflict) from None
    except OSError as error:
        problem = f"The checkout could not be written: {error.strerror}."
        remedy = "Nothing was changed. Fix that, and repeat the call."
        where = Fence().around(listed("file", [str(error.filename)])) if error.filename else ""
        raise Refusal(RefusalCode.STORAGE, problem, remedy, where) from error


async def _checked_trees(services: Services, records: list[Record], save_accept: str | None) -> tuple[list[str], bool]:
    """The checkout's tree, then the tree after each episode; and whether the work was merged and checked again."""
    store = services.store
    live = records[0].spec.live  # such work ships alone
    if save_accept and records[0].spec.cell_file:
        raise bad_input("save_accept cannot go with work on a cell.", "Ship without it.")
    if await runtime.offload(changes_only_the_cell, store, records[0]):
        return [EMPTY, EMPTY], False

    def snapshot() -> Snapshot:
        taken = services.scanner.snapshot(records[0].opened.terms.limits.untracked_file_mb)
        return replace(taken, tree=with_the_old_cell(store, live, taken.tree))

    def of_the_project(trees: list[str]) -> list[str]:
        return [without_the_cell(store, live, tree) for tree in trees]

    catalog.load_ahead()
    now = await runtime.offload(snapshot)
    for _ in range(_MOST_CHECKS):
        trees = await runtime.offload(_stacked, services.ledger, store, now.tree, records)
        is_as_judged = len(records) == 1 and trees[-1] == records[0].tree  # merging changed nothing
        if not is_as_judged:
            await require_rules_to_pass(services.workshop, records, trees)
        if save_accept:
            trees[-1] = await runtime.offload(
                with_saved_tests, store, services.checkout, trees[-1], record=records[-1], path=save_accept
            )
        elif is_as_judged or not any(map(checks_at_ship, records)):
            return await runtime.offload(of_the_project, trees), False
        if live and records[0].closed:
            problem = f"The checkout has changed, and {records[0].id} cannot be checked again: its inputs are gone."
            raise Refusal(RefusalCode.CLOSED, problem, "Nothing was written. Run the rewrite or the fix again.")
        await MergedCheck(services.workshop, now, records, trees).require_pass()
        checked = now
        now = await runtime.offload(snapshot)
        if now.tree == checked.tree:
            return await runtime.offload(of_the_project, trees), not is_as_judged
    problem = f"The checkout changed during each of {_MOST_CHECKS} checks of the merged work."
    raise Refusal(RefusalCode.BUSY, problem, "Nothing was written. Pause what is writing there, or have git ignore it.")


def _stacked(ledger: Ledger, store: Store, tree: str, records: Sequence[Record]) -> list[str]:
    """The tree, and what it becomes as each episode's work is laid over it."""
    trees = [tree]
    present: set[str] = set()
    for record in records:
        trees.append(rebase(ledger, store, record, trees[-1], present))
        present.add(record.id)
    return trees
