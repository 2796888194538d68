"""Fills a slot: the part of a view that holds its `files` and its manifest."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.domain.trees import EMPTY
from sol_kernel.workspace.bases import check_out, files_in, lay_out
from sol_kernel.workspace.manifests import Manifest, Stamps, ViewDamaged, read_manifest, stamp, walk, write_manifest
from sol_kernel.workspace.objects import FOLDER, file_or_none
from sol_kernel.workspace.owned_folders import tree_of
from sol_kernel.workspace.store import Change, Store, StoreDamaged
from sol_kernel.workspace.watches import Scope, Watch, Watches, with_folders_above

LINK_MARK = "linked"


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
    write_manifest(slot, Manifest(tree=EMPTY), tree, dict(walk(files, enter=lambda _: True)))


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


def fill_plain(store: Store, slot: Path, *, tree: str, base: Path, pool: Path, watches: Watches) -> None:
    """Lay out all of `tree`. If the pool has a free slot, only what differs from that one is written."""
    files = slot / "files"
    for free in disk.children(pool):
        with suppress(FileNotFoundError):  # the rename is the claim
            free.rename(slot)
            break
    (slot / "plain").unlink(missing_ok=True)
    try:
        earlier = read_manifest(slot)
        if not earlier.id or not files.is_dir():
            raise ViewDamaged("it cannot be used again")
        stale = {change.path for change in store.changes(earlier.tree, tree)}
    except (ViewDamaged, StoreDamaged):  # also where the pool was empty
        earlier = _copy_base(store, slot, base, watches)
        stale = {change.path for change in store.changes(earlier.tree, tree)}

    watch = watches.take(earlier.id)
    was_linked = (slot / LINK_MARK).exists()
    emptied = filter(None, (_first_missing(store, tree, path) for path in stale))
    scope = watch.scope(files, {*stale, *emptied}, restart=True) if watch and not was_linked else None
    if not scope:
        # What made links will probably do so again, and a watch would be wasted.
        watch = None if was_linked else watches.start(files, files=len(earlier.bulk) + len(earlier.recent))
    expected = earlier.stamps(scope)
    intact = _scrub(files, {path: mark for path, mark in expected.items() if path not in stale}, scope, watch)

    changed: dict[str, os.stat_result | None] = dict.fromkeys(sorted(stale | (expected.keys() - intact)))
    wanted = (Change(path, None, file_or_none(store.lookup(tree, path))) for path in changed)
    missing = [change for change in wanted if change.new]
    lay_out(store, files, missing)
    if watch:
        watch.add(files, with_folders_above(change.path for change in missing))
    changed |= {change.path: os.lstat(files / change.path) for change in missing}
    manifest = write_manifest(slot, earlier, tree, changed)
    if watch:
        watches.keep(manifest.id, watch)
    (slot / LINK_MARK).unlink(missing_ok=True)
    (slot / "plain").touch()  # marks a slot that is whole, and so may go to the pool


def _copy_base(store: Store, slot: Path, base: Path, watches: Watches) -> Manifest:
    """Make a new slot with the files of a base, which git writes much faster than we do."""
    files = slot / "files"
    disk.remove(slot)
    files.mkdir(parents=True)
    check_out(store, base / "git/index", files)
    watch = watches.start(files, files=files_in(base / "git/index"))

    def enter(path: str) -> bool:
        if watch:
            watch.add(files, [path])
        return True

    statuses = dict(walk(files, enter))
    if len(statuses) != files_in(base / "git/index"):
        raise OSError(f"{slot} was damaged while it was being written")
    manifest = write_manifest(slot, Manifest(tree=EMPTY), base.name, statuses)
    if watch:
        watches.keep(manifest.id, watch)
    return manifest


def scrub(slot: Path) -> None:
    """Remove all that was written in a plain slot. It can still go to the pool, where the next use fills the gaps."""
    _scrub(slot / "files", read_manifest(slot).stamps())


def _scrub(files: Path, reusable: Stamps, scope: Scope | None = None, watch: Watch | None = None) -> set[str]:
    """Remove all within the scope but the `reusable` files that are untouched, and return those."""
    folders = with_folders_above(reusable)

    def enter(path: str) -> bool:
        if path not in folders:
            disk.remove(files / path)
        elif watch:
            watch.add(files, [path])
        return path in folders

    intact = set()
    for path, status in walk(files, enter, scope):
        if reusable.get(path) == stamp(status):
            intact.add(path)
        else:
            os.unlink(files / path)
    return intact
