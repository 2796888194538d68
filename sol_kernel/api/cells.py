"""Shipped code that waits for a front end to put it in a cell. A kernel can add one only as a cell ends."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from sol_kernel.domain.record import Record
from sol_kernel.live.trees import changes_the_cell, source_of
from sol_kernel.workspace.store import Store

_MOST_WAITING = 20  # nothing takes them where the magics are not loaded

_waiting: deque[str] = deque(maxlen=_MOST_WAITING)


def offer(store: Store, shipped: Record) -> None:
    if changes_the_cell(store, shipped):
        lines = (source_of(store, shipped) or "").rstrip().split("\n")
        below_a_cell_magic = 1 if lines[0].startswith("%%") else 0  # which must stay first
        was_edited = any(revision.edited == shipped.spec.cell_file for revision in shipped.revisions)
        authors = "a model and edited by hand" if was_edited else "a model"
        lines.insert(below_a_cell_magic, f"# Written by {authors}, in {shipped.id}.")
        _waiting.append("\n".join(lines))


def are_waiting() -> bool:
    return bool(_waiting)


def take() -> Iterator[str]:
    while _waiting:
        yield _waiting.popleft()
