"""Three-way merge of trees."""

from __future__ import annotations

import stat
import tempfile
from pathlib import Path

from sol_kernel.workspace.notebook_files import read_notebook, written_like
from sol_kernel.workspace.notebook_merge import CellsClash, merge_notebooks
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
        elif merged := merge_file(store, path, old=old, mine=mine, new=new):
            edits[path] = merged
        else:
            conflicts.append(path)
    tree = store.edit(ours, edits)
    # A file where the other side has a folder would remove something that nobody asked to remove.
    conflicts += [change.path for change in store.changes(ours, tree) if change.path not in edits]
    if conflicts:
        raise Conflict(conflicts)
    return tree


def is_notebook(path: str) -> bool:
    return path.casefold().endswith(".ipynb")


def merge_file(
    store: Store, path: str, *, old: Entry | None, mine: Entry | None, new: Entry | None, restoring: bool = False
) -> Entry | None:
    """Return the file with both sides' changes. None if they clash, or if a version is not a regular file.

    See `merge_notebooks` for `restoring`.
    """
    if not (old and mine and new):
        return None
    if not all(stat.S_ISREG(entry.mode) for entry in (old, mine, new)):
        return None
    mode = mine.mode if new.mode == old.mode else new.mode
    if mine.oid == old.oid:
        return Entry(mode, new.oid)
    if new.oid == old.oid:
        return Entry(mode, mine.oid)
    if is_notebook(path):
        oid = _merge_cells(store, old=old, mine=mine, new=new, restoring=restoring)
    else:
        oid = _merge_lines(store, old=old, mine=mine, new=new)
    return Entry(mode, oid) if oid else None


def _merge_cells(store: Store, *, old: Entry, mine: Entry, new: Entry, restoring: bool) -> str | None:
    """Return the merged notebook's id, or None on a clash. A file that is no notebook after all merges by lines."""
    my_bytes = store.read(mine.oid)
    my_notebook = read_notebook(my_bytes)
    old_notebook = read_notebook(store.read(old.oid))
    new_notebook = read_notebook(store.read(new.oid))
    if not (old_notebook and my_notebook and new_notebook):
        return _merge_lines(store, old=old, mine=mine, new=new)
    try:
        merged = merge_notebooks(old=old_notebook, mine=my_notebook, new=new_notebook, restoring=restoring)
        return mine.oid if merged == my_notebook else store.put(written_like(merged, my_bytes))
    except (CellsClash, RecursionError):
        return None


def _merge_lines(store: Store, *, old: Entry, mine: Entry, new: Entry) -> str | None:
    with tempfile.TemporaryDirectory(dir=store.path, prefix="tmp_") as scratch:
        folder = Path(scratch)
        store.write(mine, folder / "mine")
        store.write(old, folder / "old")
        store.write(new, folder / "new")
        process = store.start("merge-file", "-q", folder / "mine", folder / "old", folder / "new")
        process.communicate()
        if process.returncode:
            return None
        return store.put_file(folder / "mine").oid  # git merges into the first file
