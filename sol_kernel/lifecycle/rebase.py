"""Lays an episode's work over a checkout that has moved on."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.fence import Fence, listed
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.events import dropped_files
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.workspace.merge import Conflict, merge
from sol_kernel.workspace.store import Store


def rebase(ledger: Ledger, store: Store, record: Record, onto: str, present: Collection[str] = ()) -> str:
    """`onto` with the episode's work. Raises a Refusal on a conflict.

    `present` names episodes whose work is in `onto` though they have not shipped.
    """
    require_files(record)
    base = base_now(ledger, store, record, present)
    try:
        return merge(store, base, _with_the_hand_edits(store, record, onto), record.tree)
    except Conflict as conflict:
        remedy = "Nothing was written. Take the other edit back, or delegate the task again."
        raise conflict_refusal(f"The work of {record.id} conflicts with other edits.", remedy, conflict) from None


def base_now(ledger: Ledger, store: Store, record: Record, present: Collection[str]) -> str:
    """The episode's base, with earlier work that has landed since or is `present`. That is no longer its change."""
    base = record.base
    for earlier in reversed(record.opened.carried):
        if earlier.episode in present or ledger.record(earlier.episode).landed:
            with suppress(Conflict):  # a later one of them already covers it
                base = merge(store, earlier.base, base, earlier.tree)
    return base if base == record.base else _without_dropped_files(store, record, base)


def _without_dropped_files(store: Store, record: Record, base: str) -> str:
    """A dropped file is no part of the change. Left in `base`, it would take back earlier work that has landed."""
    dropped = set(dropped_files(record.revisions)) - {change.path for change in store.changes(record.base, record.tree)}
    return store.edit(base, {path: old for path, old, _ in store.changes(record.base, base) if path in dropped})


def _with_the_hand_edits(store: Store, record: Record, onto: str) -> str:
    """Judged work may be in the checkout already. An edit of it would then conflict with the line that it replaces."""
    if record.origin is not Origin.JUDGED:
        return onto
    for revision in record.own_revisions:
        if revision.edited:
            for path, old, new in store.changes(revision.before, revision.tree):
                if store.lookup(onto, path) == old:
                    onto = store.edit(onto, {path: new})
    return onto


def require_files(record: Record) -> None:
    if record.forgotten:
        raise Refusal(RefusalCode.FORGOTTEN, f"{record.id} was forgotten, with its files.", "Delegate the task again.")


def conflict_refusal(problem: str, remedy: Advice | str, conflict: Conflict) -> Refusal:
    return Refusal(RefusalCode.CONFLICT, problem, remedy, Fence().around(listed("files", conflict.paths)))
