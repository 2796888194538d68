"""Knows which paths of a large copy were touched, so that it need not be walked.

A watch only saves time. Whenever it cannot vouch for the rest of the copy it says None, and the caller walks it all.
It does not see a write through a hard link that lies elsewhere: see `View.link_mark`.
"""

from __future__ import annotations

import functools
import os
import threading
import weakref
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.workspace import inotify

FEWEST_FILES = 300  # a smaller copy is walked in about a millisecond
_MOST_WATCHED_COPIES = 8
_SHARE_OF_THE_LIMIT = 4  # a quarter: the user's editor needs watches too


@dataclass(frozen=True, kw_only=True)
class Scope:
    """The part of a copy that has to be looked at: some paths, with all that lies below them."""

    paths: list[str]  # none is below another
    folders: tuple[str, ...]  # those that were folders, each with a final slash


def with_folders_above(paths: Iterable[str]) -> set[str]:
    """Return every folder that one of these paths lies in, without the root."""
    folders = set()
    for path in paths:
        folder = path.rpartition("/")[0]
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    return folders


class Watch:
    """Follows one copy, wherever the folder above it is moved."""

    def __init__(self, root: Path, most_folders: int) -> None:
        """Raises OSError."""
        self._identity = _identity(root)
        self._most_folders = most_folders
        self._queue = inotify.open_queue()
        self._close = weakref.finalize(self, os.close, self._queue)
        self._lock = threading.RLock()
        self._folders: dict[int, str] = {}  # by inotify's number
        self._names: set[str] = set()
        self._touched: set[str] = set()
        self.add(root, [""])

    @property
    def size(self) -> int:
        return len(self._names)

    def close(self) -> None:
        with self._lock:
            self._close()

    def add(self, root: Path, folders: Iterable[str]) -> None:
        """Follow these folders too. Whatever is read of them afterwards stays true until they are touched."""
        with self._lock:
            for folder in folders:
                self._names.add(folder)
                if not self._close.alive or len(self._names) > self._most_folders:
                    self.close()
                    return
                try:
                    self._folders[inotify.add_watch(self._queue, f"{root}/{folder}".removesuffix("/"))] = folder
                except OSError:
                    self.close()

    def is_alive(self) -> bool:
        """Take in the events so far, and return whether none was lost."""
        with self._lock:
            for number, name in inotify.events(self._queue) if self._close.alive else ():
                folder = self._folders.get(number)
                if folder is None or not (folder or name):  # an overflow, or something befell the root
                    self.close()
                    break
                self._touched.add(f"{folder}/{name}".strip("/"))
            return self._close.alive

    def scope(self, root: Path, also: Iterable[str] = (), *, restart: bool = False) -> Scope | None:
        """Return what was touched, and `also` these paths. With `restart`, the touches so far are then forgotten."""
        with self._lock:
            if not self.is_alive() or _identity(root) != self._identity:
                return None
            touched = self._touched.union(also)
            if restart:
                self._touched = set()
            paths = [path for path in touched if touched.isdisjoint(with_folders_above([path]))]
            return Scope(paths=paths, folders=tuple(f"{path}/" for path in paths if path in self._names))


def _identity(folder: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.lstat(folder)
        return status.st_dev, status.st_ino
    return None


class Watches:
    """The watches on one checkout's cache, each under the id of what it vouches for."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._lock = threading.Lock()
        self._kept: dict[str, Watch] = {}  # the oldest first

    @functools.cached_property
    def _most_folders(self) -> int:
        return inotify.limit_for(self._cache) // _SHARE_OF_THE_LIMIT

    def start(self, root: Path, *, files: int) -> Watch | None:
        """Return a new watch on the root alone, or None if the copy is small or cannot be watched."""
        if files >= FEWEST_FILES and self._most_folders:
            with suppress(OSError):
                return Watch(root, self._most_folders)
        return None

    def find(self, key: str) -> Watch | None:
        with self._lock:
            return self._kept.get(key)

    def take(self, key: str) -> Watch | None:
        with self._lock:
            return self._kept.pop(key, None)

    def keep(self, key: str, watch: Watch) -> None:
        """Keep a watch, and let go of the oldest if there are too many. A watch ends with its last reference."""
        with self._lock:
            kept = {key: other for key, other in (self._kept | {key: watch}).items() if other.is_alive()}
            while len(kept) > _MOST_WATCHED_COPIES or sum(other.size for other in kept.values()) > self._most_folders:
                del kept[next(iter(kept))]
            self._kept = kept

    def close(self) -> None:
        with self._lock:
            self._kept = {}
