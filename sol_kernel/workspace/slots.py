"""Fills a slot: the part of a view that holds its `files` and its manifest."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.domain.trees import EMPTY
from sol_kernel.workspace.bases import lay_out
from sol_kernel.workspace.manifests import Manifest, Stamps, ViewDamaged, read_manifest, stamp, walk, write_manifest
from sol_kernel.workspace.objects import FOLDER
from sol_kernel.workspace.owned_folders import tree_of
from sol_kernel.workspace.store import Change, Store, StoreDamaged


def fill_upper(store: Store, slot: Path, *, tree: str, base_tree: str, copied: Collection[str] = ()) -> None:
    """Make the upper layer that shows `tree` when it is laid over the files of `base_tree`.

    It holds all of the `copied` folders, and the layer `mask` hides the base's. So they can be renamed.
    """
    files = slot / "files"
    files.mkdir(parents=True)
    (slot / "work").mkdir()
    for folder in copied:
        _white_out(slot / "mask" / folder)
    lay_out(store, files, store.changes(EMPTY, tree_of(store, tree, copied)))
    masked = set(copied)
    changes = [
        change for change in store.changes(base_tree, tree) if masked.isdisjoint(disk.folders_above(change.path))
    ]
    lay_out(store, files, changes)
    deleted = {_first_missing(store, tree, change.path) for change in changes if not change.new}
    for path in filter(None, deleted):
        _white_out(files / path)
    stamps = {path: stamp(status) for path, status in walk(files, enter=lambda _: True)}
    write_manifest(slot, Manifest(tree=tree, stamps=stamps))


def _white_out(path: Path) -> None:
    """Hide what the layers below have at a path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    os.mknod(path, stat.S_IFCHR)


def _first_missing(store: Store, tree: str, path: str) -> str | None:
    """Return the topmost part of a deleted path that `tree` lacks, or None if something else already hides it."""
    for part in [*reversed(disk.folders_above(path)), path]:
        entry = store.lookup(tree, part)
        if not entry:
            return part
        if entry.mode != FOLDER:
            break
    return None


def fill_plain(store: Store, slot: Path, *, tree: str, pool: Path) -> None:
    """Lay out all of `tree`. If the pool has a free slot, only what differs from that one is written."""
    files = slot / "files"
    for free in disk.children(pool):
        with suppress(FileNotFoundError):  # the rename is the claim
            free.rename(slot)
            break
    (slot / "plain").unlink(missing_ok=True)
    try:
        earlier = read_manifest(slot)
        stale = {change.path for change in store.changes(earlier.tree, tree)}
    except (ViewDamaged, StoreDamaged):  # also where the pool was empty
        earlier = Manifest(tree=EMPTY, stamps={})
        stale = {change.path for change in store.changes(EMPTY, tree)}
    files.mkdir(parents=True, exist_ok=True)
    reusable = {path: mark for path, mark in earlier.stamps.items() if path not in stale}
    stamps = _scrub(files, reusable)

    scrubbed = earlier.stamps.keys() - stamps.keys()
    missing = []
    for path in sorted(stale | scrubbed):
        entry = store.lookup(tree, path)
        if entry and entry.mode != FOLDER:
            missing.append(Change(path, None, entry))
    lay_out(store, files, missing)
    for change in missing:
        stamps[change.path] = stamp(os.lstat(files / change.path))
    write_manifest(slot, Manifest(tree=tree, stamps=stamps))
    (slot / "plain").touch()  # marks a slot that is whole, and so may go to the pool


def scrub(slot: Path) -> None:
    """Remove all that was written in a plain slot. It can still go to the pool, where the next use fills the gaps."""
    _scrub(slot / "files", read_manifest(slot).stamps)


def _scrub(files: Path, reusable: Stamps) -> Stamps:
    """Remove all but the `reusable` files that are untouched, and return the stamps of those."""
    folders = set()
    for path in reusable:
        folder = path.rpartition("/")[0]
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]

    def enter(path: str) -> bool:
        if path in folders:
            return True
        disk.remove(files / path)
        return False

    intact = {}
    for path, status in walk(files, enter):
        if reusable.get(path) == stamp(status):
            intact[path] = reusable[path]
        else:
            os.unlink(files / path)
    return intact
