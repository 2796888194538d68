"""Three-way merge of trees."""

from __future__ import annotations

import stat
import tempfile
from pathlib import Path

from sol_kernel.workspace.objects import Entry, file_or_none
from sol_kernel.workspace.store import Store


class Conflict(Exception):
    """Two changes cannot both hold at these `paths`."""

    def __init__(self, paths: list[str]) -> None:
        super().__init__(paths)
        self.paths = paths


def merge(store: Store, base: str, ours: str, theirs: str) -> str:
    """Return `ours` with the change from `base` to `theirs`. Raises Conflict where the two cannot both hold."""
    if ours == base:
        return theirs
    edits: dict[str, Entry | None] = {}
    conflicts = []
    for path, old, new in store.changes(base, theirs):
        mine = file_or_none(store.lookup(ours, path))
        if mine == new:
            continue
        if mine == old:
            edits[path] = new
        elif merged := _merge_file(store, old=old, mine=mine, new=new):
            edits[path] = merged
        else:
            conflicts.append(path)
    tree = store.edit(ours, edits)
    # A file where the other side has a folder would remove something that nobody asked to remove.
    conflicts += [change.path for change in store.changes(ours, tree) if change.path not in edits]
    if conflicts:
        raise Conflict(conflicts)
    return tree


def _merge_file(store: Store, *, old: Entry | None, mine: Entry | None, new: Entry | None) -> Entry | None:
    """Return the file with both sides' changes. None if they clash, or if a version is not a regular file."""
    if not (old and mine and new):
        return None
    if not all(stat.S_ISREG(entry.mode) for entry in (old, mine, new)):
        return None
    mode = mine.mode if new.mode == old.mode else new.mode
    if mine.oid == old.oid:
        return Entry(mode, new.oid)
    if new.oid == old.oid:
        return Entry(mode, mine.oid)
    with tempfile.TemporaryDirectory(dir=store.path, prefix="tmp_") as scratch:
        folder = Path(scratch)
        store.write(mine, folder / "mine")
        store.write(old, folder / "old")
        store.write(new, folder / "new")
        process = store.start("merge-file", "-q", folder / "mine", folder / "old", folder / "new")
        process.communicate()
        if process.returncode:
            return None
        return Entry(mode, store.put_file(folder / "mine").oid)  # git merges into the first file
