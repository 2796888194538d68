"""Trees that hold a cell beside the project's files."""

from __future__ import annotations

from sol_kernel.domain.live import Live, LiveKind
from sol_kernel.domain.record import Record
from sol_kernel.live.failure.layout import cell_to_ship
from sol_kernel.workspace.store import Store


def with_the_old_cell(store: Store, live: Live | None, tree: str) -> str:
    if not live or not live.is_cell:
        return tree
    return store.edit(tree, {live.file: store.lookup(live.reference, live.file)})


def without_the_cell(store: Store, live: Live | None, tree: str) -> str:
    return store.edit(tree, {live.file: None}) if live and live.is_cell else tree


def changes_the_cell(store: Store, record: Record) -> bool:
    cell = record.spec.cell_file
    return cell is not None and store.lookup(record.base, cell) != store.lookup(record.tree, cell)


def changes_only_the_cell(store: Store, record: Record) -> bool:
    cell = record.spec.cell_file
    return cell is not None and all(change.path == cell for change in store.changes(record.base, record.tree))


def source_of(store: Store, record: Record) -> str | None:
    """The file that holds a rewrite's code, or the cell that a fix made. None for any other kind of episode."""
    live = record.spec.live
    if not live:
        return None
    text = store.text(record.tree, live.file)
    if live.kind is LiveKind.FIX:
        return cell_to_ship(store.text(live.reference, live.file), text)
    return text
