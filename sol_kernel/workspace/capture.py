"""Turns what a worker left in its view into a tree, reading files and never running git there."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from itertools import islice

from sol_kernel.base import disk
from sol_kernel.domain.trees import Capture
from sol_kernel.workspace.bases import layout_id
from sol_kernel.workspace.ignores import Ignores
from sol_kernel.workspace.manifests import ViewDamaged, stamp, walk
from sol_kernel.workspace.moved_ignored import moved_into_ignored
from sol_kernel.workspace.objects import Entry, file_or_none
from sol_kernel.workspace.placed import Placed
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.views import View

_MEGABYTE = 10**6
MAX_FILES = 10_000
MAX_FILE_BYTES = 20 * _MEGABYTE
MAX_BYTES = 200 * _MEGABYTE
MAX_DEPTH = 64
_MAX_NEW_PATHS = 2 * MAX_FILES  # files and folders; it ends the walk early
_MOST_IGNORED_NAMED = 50
_TOO_MANY_FILES = f"more than {MAX_FILES:,} files"
_TOO_LARGE_A_FILE = f"a file over {MAX_FILE_BYTES // _MEGABYTE} MB"
_TOO_MANY_BYTES = f"more than {MAX_BYTES // _MEGABYTE} MB in all"


class _TooLarge(Exception):
    """The work passes a limit, which the message names."""


@dataclass(kw_only=True)
class Writes:
    written: dict[str, os.stat_result] = field(default_factory=dict)
    removed: set[str] = field(default_factory=set)


def writes(view: View, wanted: Callable[[str], bool]) -> Writes:
    """Return what was touched since the view was laid out. `wanted` sees a folder's path with a final slash.

    Raises ViewDamaged if the view's folder or manifest is lost.
    """
    scope, stamps = view.survey()
    if not view.folder.is_dir():
        raise ViewDamaged("its folder is gone")
    found = Writes()
    untouched = set()

    def enter(path: str) -> bool:
        if not wanted(f"{path}/"):
            found.removed.add(path)
            return False
        if view.overlay and "user.overlay.opaque" in os.listxattr(view.folder / path):
            found.removed.add(path)  # the folder was deleted and made again
        return True

    def is_untouched(path: str, status: os.stat_result) -> bool:
        if stamps.get(path) != stamp(status):
            return False
        return not view.overlay or found.removed.isdisjoint(disk.folders_above(path))

    for path, status in walk(view.folder, enter, scope):
        if is_untouched(path, status):
            untouched.add(path)
        elif (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)) and wanted(path):
            found.written[path] = status
        else:
            found.removed.add(path)
    found.removed |= stamps.keys() - untouched - found.written.keys()
    return found


def altered(store: Store, view: View) -> list[str]:
    """Return the files of the view's tree that were written or removed, even if they were put back."""

    def is_in_tree(path: str) -> bool:
        return store.lookup(view.tree, path.rstrip("/")) is not None

    found = writes(view, is_in_tree)
    return sorted(filter(is_in_tree, [*found.written, *found.removed]))


@dataclass(kw_only=True)
class _Sieve:
    """Says which paths can be the worker's work, and notes the new ones that the user's rules ignore."""

    store: Store
    tree: str
    ignores: Ignores
    foreign: Collection[str]
    placed: Placed
    ignored: list[str] = field(default_factory=list)
    new_paths: int = 0

    def wants(self, path: str) -> bool:
        """A folder's path ends with a slash. Raises _TooLarge."""
        if path.count("/") > MAX_DEPTH:
            raise _TooLarge(f"folders nested more than {MAX_DEPTH} deep")
        bare = path.rstrip("/")
        if bare in self.foreign or os.path.basename(bare).casefold() == ".git":
            return False
        if self.store.lookup(self.tree, bare):
            return True
        if self.ignores.is_litter(path):
            return False
        if bare in self.placed.files or self.ignores.is_ignored(path):
            if not self.placed.is_as_placed(bare):
                self.ignored.append(path)
            return False
        self.new_paths += 1
        if self.new_paths > _MAX_NEW_PATHS:
            raise _TooLarge(_TOO_MANY_FILES)
        return True


def capture(store: Store, view: View, start: str, ignores: Ignores, foreign: Collection[str]) -> Capture:
    """Apply the worker's writes to `start`. The `foreign` paths (mounts and holdouts) are never its work.

    Raises ViewDamaged where the cache's losses could pass for the worker's doing.
    """
    placed = Placed(view)
    sieve = _Sieve(store=store, tree=view.tree, ignores=ignores, foreign=foreign, placed=placed)
    try:
        found = writes(view, sieve.wants)
        found.written = {path: status for path, status in found.written.items() if not placed.was_moved(path, status)}
        shown = store.edit(view.tree, _edits(store, view, found))
        moved = moved_into_ignored(store, view.folder, before=view.tree, after=shown, ignored=sieve.ignored)
        shown = store.edit(shown, moved)
    except _TooLarge as limit:
        return Capture(tree=start, too_large=str(limit))
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        return Capture(tree=start, too_large="a path longer than the system allows")
    changes = list(store.changes(view.tree, shown))
    if len(changes) > MAX_FILES:
        return Capture(tree=start, too_large=_TOO_MANY_FILES)
    if view.overlay and view.layout:
        _require_sound_originals(store, view, [change.path for change in changes if change.new])
    tree = store.edit(start, {change.path: change.new for change in changes})
    store.flush(start, tree)
    not_kept = [path for path in sieve.ignored if not store.lookup(shown, path.rstrip("/"))]
    return Capture(tree=tree, ignored=tuple(sorted(not_kept)[:_MOST_IGNORED_NAMED]))


def limit_passed(store: Store, old: str, new: str) -> str | None:
    """Return the limit on a worker's work that a change between stored trees passes, or None if it passes none."""
    changes = list(islice(store.changes(old, new), MAX_FILES + 1))
    if len(changes) > MAX_FILES:
        return _TOO_MANY_FILES
    oids = "".join(f"{change.new.oid}\n" for change in changes if change.new)
    answers = store.git("cat-file", "--batch-check=%(objectsize)", feed=oids.encode()).splitlines()
    if not all(answer.isdigit() for answer in answers):
        raise store.damaged("it lacks a changed file")
    sizes = list(map(int, answers))
    if max(sizes, default=0) > MAX_FILE_BYTES:
        return _TOO_LARGE_A_FILE
    return _TOO_MANY_BYTES if sum(sizes) > MAX_BYTES else None


def _require_sound_originals(store: Store, view: View, written: Collection[str]) -> None:
    """Raise ViewDamaged if the base's copy of a written file is damaged, since the edit started from that copy."""
    for path in written:
        original = file_or_none(store.lookup(view.base.name, path))
        if not original:
            continue
        copy = view.base_files / path
        is_there = layout_id(view.base) == view.layout and os.path.lexists(copy)
        if not is_there or store.put_file(copy) != original:
            raise ViewDamaged("a file that the worker changed was damaged in the cache")


def _edits(store: Store, view: View, found: Writes) -> dict[str, Entry | None]:
    """Store the written files, and return the edits to the view's tree. Raises _TooLarge."""
    new_files = [path for path in found.written if not file_or_none(store.lookup(view.tree, path))]
    if len(new_files) > MAX_FILES:
        raise _TooLarge(_TOO_MANY_FILES)
    edits: dict[str, Entry | None] = dict.fromkeys(found.removed)
    changed_bytes = 0
    for path, status in found.written.items():
        if status.st_size > MAX_FILE_BYTES:
            raise _TooLarge(_TOO_LARGE_A_FILE)
        if stat.S_ISREG(status.st_mode) and not status.st_mode & stat.S_IRUSR:
            os.chmod(view.folder / path, status.st_mode | stat.S_IRUSR)
        edits[path] = store.put_file(view.folder / path)
        if edits[path] != store.lookup(view.tree, path):
            changed_bytes += status.st_size
        if changed_bytes > MAX_BYTES:
            raise _TooLarge(_TOO_MANY_BYTES)
    return edits
