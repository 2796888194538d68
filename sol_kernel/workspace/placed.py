"""The build output that was put into a view, which is no part of its tree and never a worker's work."""

from __future__ import annotations

import functools
import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.workspace.manifests import Stamps, stamp, walk
from sol_kernel.workspace.objects import FOLDER
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.views import View

_RECORD = "placed.json"
# Older than any source, so that make and its like build again. Zip files cannot hold a time before 1980.
_LONG_AGO = 946_684_800


def is_placed(view: View) -> bool:
    return (view.run / _RECORD).exists()


def place(store: Store, view: View, copy: Path, files: Iterable[str]) -> None:
    """Copy files into a view that no program has used yet. Where the tree has something in the way, that stays."""

    @functools.cache
    def is_made(folder: str) -> bool:
        if not folder:
            return True
        entry = store.lookup(view.tree, folder)
        if (entry and entry.mode != FOLDER) or not is_made(os.path.dirname(folder)):
            return False
        with suppress(FileExistsError):
            os.mkdir(view.folder / folder)
        return stat.S_ISDIR(os.lstat(view.folder / folder).st_mode)  # else it is an overlay's mark of a deletion

    stamps = {}
    for path in files:
        source = copy / path
        target = view.folder / path
        if store.lookup(view.tree, path) or not os.path.lexists(source) or not is_made(os.path.dirname(path)):
            continue
        disk.remove(target)
        shutil.copy(source, target, follow_symlinks=False)
        if not source.is_symlink():
            target.chmod(source.stat().st_mode | stat.S_IWUSR)
        os.utime(target, (_LONG_AGO, _LONG_AGO), follow_symlinks=False)
        stamps[path] = _mark(target.lstat())
    disk.save(view.run / _RECORD, stamps)


def _mark(status: os.stat_result) -> tuple[int, ...]:
    """Any write moves the time of modification from long ago. A change of mode, or a new hard link, does not."""
    inode, _, size = stamp(status)
    return inode, status.st_mtime_ns, size


class Placed:
    def __init__(self, view: View) -> None:
        self._view = view
        self.files = disk.load(view.run / _RECORD, Stamps) or {}
        self._names = set(map(os.path.basename, self.files))
        self._below: dict[str, Stamps] = {}
        for path, mark in self.files.items():
            for above in (path, *disk.folders_above(path)):
                self._below.setdefault(above, {})[path] = mark

    def is_as_placed(self, path: str) -> bool:
        """Whether a file or a folder was placed, and nothing in it has been written, added or removed since."""
        return path in self._below and self._marks_at(path) == self._below[path]

    def was_moved(self, path: str, status: os.stat_result) -> bool:
        """Whether a file is one that was placed elsewhere, as after its folder is renamed. A move keeps its time."""
        return status.st_mtime == _LONG_AGO and os.path.basename(path) in self._names

    def rewritten(self, paths: Iterable[str]) -> list[str]:
        """Returns those of these files and folders in which something that was placed has been written or removed."""
        placed = (path for path in paths if path in self._below)
        return [path for path in placed if not self._below[path].items() <= self._marks_at(path).items()]

    def _marks_at(self, path: str) -> Stamps:
        with suppress(OSError):
            if not disk.through_link(self._view.folder, path):
                status = os.lstat(self._view.folder / path)
                if not stat.S_ISDIR(status.st_mode):
                    return {path: _mark(status)}
                found = walk(self._view.folder / path, enter=lambda inner: not inner.endswith("__pycache__"))
                return {f"{path}/{inner}": _mark(status) for inner, status in found}
        return {}
