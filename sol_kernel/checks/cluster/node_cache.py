"""The folder in which a node keeps what it is sent, and the bound on its size."""

from __future__ import annotations

import itertools
import os
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.places import checkout_key
from sol_kernel.checks.cluster.node_parcels import Parcels
from sol_kernel.checks.cluster.node_trees import Trees

ABANDONED_SECONDS = 600  # an upload that has been quiet for this long has lost its kernel


class NodeCache:
    """One process owns it. Nodes that share a home folder each take the first that is free."""

    def __init__(self, caches: Path) -> None:
        for number in itertools.count():
            self._ownership = disk.Lock(caches / f"{number}.lock")
            if self._ownership.acquire(wait=False):
                break
        self.folder = caches / str(number)
        self.parcels = Parcels(self.folder / "parcels")
        self._uploads = self.folder / "uploads"
        self._trees: dict[str, Trees] = {}
        self._pins: Counter[str] = Counter()
        self._guard = threading.Lock()
        self.visits = self.folder / "visits"
        for cache in itertools.chain([self.folder], self._ownerless()):
            _remove_what_runs_left(cache)

    def upload(self, name: str) -> Path:
        folder = self._uploads / name
        disk.make_folder(folder)
        os.utime(folder)
        return folder

    def trees_of(self, checkout: Path) -> Trees:
        key = checkout_key(checkout)
        with self._guard:
            if key not in self._trees:
                self._trees[key] = Trees(self.folder / "trees" / key)
            return self._trees[key]

    @contextmanager
    def pinned(self, keys: Collection[str]) -> Iterator[None]:
        """Keep these parcels and checkouts from eviction."""
        with self._guard:
            self._pins.update(keys)
        try:
            yield
        finally:
            with self._guard:
                self._pins -= Counter(keys)

    def drop_abandoned_uploads(self) -> None:
        for upload in disk.children(self._uploads):
            with suppress(FileNotFoundError):
                if time.time() - upload.stat().st_mtime >= ABANDONED_SECONDS:
                    disk.remove(upload)

    def forget(self, checkout: Path) -> None:
        """Delete its trees, also from the caches that ended nodes left. Raises OSError while a check uses them."""
        key = checkout_key(checkout)
        if not self._evict(self.folder / "trees" / key):
            raise OSError("a check of that checkout is running there")
        for cache in self._ownerless():
            disk.remove(cache / "trees" / key)

    def _ownerless(self) -> Iterator[Path]:
        """The caches of nodes that have ended. Each is locked while the caller has it."""
        for cache in filter(Path.is_dir, disk.children(self.folder.parent)):
            with disk.Lock(cache.with_suffix(".lock")).if_free() as is_free:
                if is_free:
                    yield cache

    def trim(self, down_to: int) -> None:
        """Evict what was used longest ago, until the rest fits or is in use."""
        kept = [*disk.children(self.parcels.folder), *disk.children(self.folder / "trees")]
        sizes = {folder: disk.load(folder / "size.json", int) or disk.size_of(folder) for folder in kept}
        total = sum(sizes.values())
        for folder in sorted(kept, key=_last_use):
            if total <= down_to:
                return
            if self._evict(folder):
                total -= sizes[folder]

    def _evict(self, folder: Path) -> bool:
        """Returns False if it is in use."""
        with self._guard, suppress(FileNotFoundError):
            if self._pins[folder.name]:
                return False
            if trees := self._trees.pop(folder.name, None):
                trees.store.close()
            disk.discard(folder)
        return True


def _remove_what_runs_left(cache: Path) -> None:
    """A node that died in a run may have left a notebook's values."""
    disk.remove(cache / "uploads")
    disk.remove(cache / "visits")
    for folder in disk.children(cache / "trees"):
        Trees(folder).store.close()  # opening it sweeps its views


def _last_use(folder: Path) -> float:
    with suppress(FileNotFoundError):
        return folder.stat().st_mtime
    return 0
