"""Turns what a worker left in its view into a tree, reading files and never running git there."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import PurePath

from sol_kernel.domain.trees import Capture
from sol_kernel.workspace.bases import layout_id
from sol_kernel.workspace.ignores import Ignores
from sol_kernel.workspace.store import FOLDER, Entry, Store
from sol_kernel.workspace.views import View, ViewDamaged, stamp, walk

MAX_FILES, MAX_FILE_BYTES, MAX_BYTES, MAX_DEPTH = 10_000, 20_000_000, 200_000_000, 64


class _TooLarge(Exception):
    pass


@dataclass(kw_only=True)
class Writes:
    written: dict[str, os.stat_result] = field(default_factory=dict)
    removed: set[str] = field(default_factory=set)


def writes(view: View, wanted: Callable[[str], bool]) -> Writes:
    """What was touched since the view was laid out. `wanted` sees a folder's path with a final slash."""
    manifest, found, seen = view.manifest(), Writes(), set()
    if not view.folder.is_dir():
        raise ViewDamaged("its folder is gone")

    def enter(path: str) -> bool:
        if not wanted(f"{path}/"):
            found.removed.add(path)
            return False
        if view.overlay and "user.overlay.opaque" in os.listxattr(view.folder / path):
            found.removed.add(path)  # the folder was deleted and made again
        return True

    for path, status in walk(view.folder, enter):
        if manifest.get(path) == stamp(status) and not (view.overlay and _below(path, found.removed)):
            seen.add(path)
        elif (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)) and wanted(path):
            found.written[path] = status
        else:
            found.removed.add(path)
    found.removed |= manifest.keys() - seen - found.written.keys()
    return found


def _below(path: str, folders: set[str]) -> bool:
    return any(str(parent) in folders for parent in PurePath(path).parents)


def altered(store: Store, view: View) -> list[str]:
    """The files of the view's tree that were written or removed, even if they were put back."""
    found = writes(view, lambda path: store.lookup(view.tree, path.rstrip("/")) is not None)
    return sorted(path for path in (*found.written, *found.removed) if store.lookup(view.tree, path))


def capture(store: Store, view: View, start: str, ignores: Ignores, foreign: Collection[str]) -> Capture:
    """Apply the worker's writes to `start`. The `foreign` paths (mounts and holdouts) are never its work.

    Raises ViewDamaged where the cache's losses could pass for the worker's doing.
    """
    ignored: list[str] = []
    new_files = 0

    def wanted(path: str) -> bool:
        nonlocal new_files
        bare = path.rstrip("/")
        if path.count("/") > MAX_DEPTH:
            raise _TooLarge(f"folders nested more than {MAX_DEPTH} deep")
        if bare in foreign or os.path.basename(bare).casefold() == ".git":
            return False
        if store.lookup(view.tree, bare):
            return True
        if ignores.is_litter(path):
            return False
        if ignores.is_ignored(path):
            ignored.append(path)
            return False
        if (new_files := new_files + 1) > 2 * MAX_FILES:
            raise _TooLarge(f"more than {MAX_FILES:,} files")
        return True

    try:
        found = writes(view, wanted)
        shown = store.edit(view.tree, _edits(store, view, found))
    except _TooLarge as limit:
        return Capture(tree=start, too_large=str(limit))
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        return Capture(tree=start, too_large="a path longer than the system allows")
    changes = list(store.changes(view.tree, shown))
    if len(changes) > MAX_FILES:
        return Capture(tree=start, too_large=f"more than {MAX_FILES:,} files")
    if view.overlay and view.layout:
        _require_sound_originals(store, view, [change.path for change in changes if change.new])
    tree = store.edit(start, {path: new for path, _, new in changes})
    store.flush(start, tree)
    return Capture(tree=tree, ignored=tuple(sorted(ignored)[:50]))


def _require_sound_originals(store: Store, view: View, written: Collection[str]) -> None:
    """An edit starts from the base's copy of a file. If that was damaged meanwhile, the edit carries the damage."""
    for path in written:
        original = store.lookup(view.base.name, path)
        if original and original.mode != FOLDER:
            copy = view.base_files / path
            if layout_id(view.base) != view.layout or not os.path.lexists(copy) or store.put_file(copy) != original:
                raise ViewDamaged("a file that the worker changed was damaged in the cache")


def _edits(store: Store, view: View, found: Writes) -> dict[str, Entry | None]:
    def is_new(path: str) -> bool:
        entry = store.lookup(view.tree, path)
        return entry is None or entry.mode == FOLDER

    if sum(map(is_new, found.written)) > MAX_FILES:
        raise _TooLarge(f"more than {MAX_FILES:,} files")
    edits: dict[str, Entry | None] = dict.fromkeys(found.removed)
    total = 0
    for path, status in found.written.items():
        if status.st_size > MAX_FILE_BYTES:
            raise _TooLarge(f"a file over {MAX_FILE_BYTES // 10**6} MB")
        if stat.S_ISREG(status.st_mode) and not status.st_mode & stat.S_IRUSR:
            os.chmod(view.folder / path, status.st_mode | stat.S_IRUSR)
        edits[path] = store.put_file(view.folder / path)
        if edits[path] != store.lookup(view.tree, path) and (total := total + status.st_size) > MAX_BYTES:
            raise _TooLarge(f"more than {MAX_BYTES // 10**6} MB in all")
    return edits
