"""Finds the episode that a task already has, so that running it again pays nothing."""

from __future__ import annotations

from collections.abc import Sequence

from sol_kernel.base import disk
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.record import Record
from sol_kernel.domain.replay import Replay
from sol_kernel.domain.trees import EMPTY
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.live.trees import without_the_cell
from sol_kernel.workspace.snapshot import Scanner
from sol_kernel.workspace.store import Store


def keys_for(checkout_paths: Sequence[str], *what: object) -> list[str]:
    """A task's key under each path that the checkout has had, today's first.

    A key comes from the task's content and the checkout's place. The tree would not do: a ship changes it.
    """
    return [disk.digest((path, *what)) for path in checkout_paths]


def notice(ledger: Ledger, scanner: Scanner, store: Store, episodes: Sequence[str]) -> Replay:
    """When these episodes were opened, and how far the checkout has moved from where their tasks left it."""
    recorded_at = min(ledger.record(episode).opened_at for episode in episodes)
    whole_tasks = [record for episode in episodes for record in ledger.task_of(episode)]
    return Replay(recorded_at=recorded_at, files_changed=_files_changed(scanner, store, whole_tasks))


def _files_changed(scanner: Scanner, store: Store, records: Sequence[Record]) -> int | None:
    if any(record.forgotten for record in records):
        return None
    if not records[0].sees_the_checkout:
        return 0
    shipped = {record.shipped.after for record in records if record.shipped and record.landed} - {EMPTY}
    expected = shipped or {record.base for record in records}
    try:
        now = scanner.snapshot(records[0].opened.terms.limits.untracked_file_mb).tree
        of_the_project = [without_the_cell(store, records[0].spec.live, tree) for tree in expected]
        return min(len(list(store.changes(tree, now))) for tree in of_the_project)
    except Refusal:  # the record can still be shown
        return None
