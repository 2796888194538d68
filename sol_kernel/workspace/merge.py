"""Three-way merge of trees."""

from __future__ import annotations

import stat
import tempfile
from pathlib import Path

from sol_kernel.workspace.store import FOLDER, Entry, Store


class Conflict(Exception):
    def __init__(self, paths: list[str]) -> None:
        super().__init__(paths)
        self.paths = paths


def merge(store: Store, base: str, ours: str, theirs: str) -> str:
    """`ours` with the change from `base` to `theirs`. Raises Conflict where the two cannot both hold."""
    if ours == base:
        return theirs
    edits: dict[str, Entry | None] = {}
    conflicts = []
    for path, old, new in store.changes(base, theirs):
        mine = store.lookup(ours, path)
        mine = None if mine and mine.mode == FOLDER else mine
        if mine == new:
            continue
        if mine == old:
            edits[path] = new
        elif old and mine and new and (merged := _merge_file(store, old, mine, new)):
            edits[path] = merged
        else:
            conflicts.append(path)
    tree = store.edit(ours, edits)
    # A file where the other side has a folder would remove something that nobody asked to remove.
    conflicts += [change.path for change in store.changes(ours, tree) if change.path not in edits]
    if conflicts:
        raise Conflict(conflicts)
    return tree


def _merge_file(store: Store, old: Entry, mine: Entry, new: Entry) -> Entry | None:
    if not all(stat.S_ISREG(entry.mode) for entry in (old, mine, new)):
        return None
    mode = mine.mode if new.mode == old.mode else new.mode
    if old.oid in (mine.oid, new.oid):
        return Entry(mode, new.oid if mine.oid == old.oid else mine.oid)
    with tempfile.TemporaryDirectory(dir=store.path, prefix="tmp_") as scratch:
        sides = [Path(scratch, name) for name in ("mine", "old", "new")]
        for entry, side in zip((mine, old, new), sides, strict=True):
            store.write(entry, side)
        process = store.start("merge-file", "-q", *sides)
        process.communicate()
        return None if process.returncode else Entry(mode, store.put_file(sides[0]).oid)
