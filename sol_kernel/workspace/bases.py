"""Immutable layouts of a snapshot, which many views share. They lie in the cache, so none is used unverified."""

from __future__ import annotations

import os
import secrets
import shutil
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sol_kernel.base import disk
from sol_kernel.domain.gitnames import GitNames
from sol_kernel.workspace import repositories, seals
from sol_kernel.workspace.spawning import MOST_GITS
from sol_kernel.workspace.store import Change, Store, StoreDamaged, output_of, split_names
from sol_kernel.workspace.watches import Watch, Watches, with_folders_above

_MAX_DISTANCE = 500  # files by which a tree may differ from the base that serves it
_MOST_BASES = 2
_CLOCK_SLACK_SECONDS = 0.05  # the file system's clock runs a tick behind
_INDEX_HEADER_BYTES = 12
_INDEX_COUNT_BYTES = 4  # the header ends with the number of files


class _SavedLayout(NamedTuple):
    id: str
    index_size: int  # git reads a lost index as an empty one, so its size is checked here


def lay_out(store: Store, folder: Path, changes: Iterable[Change]) -> None:
    """Write the new file of each change below `folder`."""
    made = set()
    for change in changes:
        if not change.new:
            continue
        target = os.path.join(folder, change.path)
        parent = os.path.dirname(target)
        if parent not in made:
            os.makedirs(parent, exist_ok=True)
            made.add(parent)
        store.write(change.new, target)


def check_out(store: Store, index: Path, folder: Path, *options: str) -> None:
    """Write all the files of an index into an empty folder."""
    store.git("-c", f"checkout.workers={MOST_GITS}", "checkout-index", "--all", *options, index=index, files=folder)


def files_in(index: Path) -> int:
    with index.open("rb") as file:
        return int.from_bytes(file.read(_INDEX_HEADER_BYTES)[-_INDEX_COUNT_BYTES:])


def _watch(store: Store, index: Path, folder: Path, watches: Watches) -> Watch | None:
    """Return a watch on the files of an index, or None if they are too few or cannot be watched."""
    watch = watches.start(folder, files=files_in(index))
    if watch:
        listing = output_of(store.start("ls-files", "-z", index=index))
        watch.add(folder, with_folders_above(split_names(listing)))
    return watch


def layout_id(base: Path) -> str | None:
    """Return what tells one laying out of a base's files from the next, or None if they are not there."""
    saved = disk.load(base / "layout/id", _SavedLayout)
    with suppress(FileNotFoundError):
        if saved and (base / "layout/index").stat().st_size == saved.index_size:
            return saved.id
    return None


class Bases:
    """Each base is named for its tree. It holds `git/` and `heads/` for its repositories, and `layout/files`."""

    def __init__(self, store: Store, folder: Path, watches: Watches) -> None:
        self._store = store
        self._watches = watches
        self._folder = folder

    def _lock(self, name: str, *, shared: bool = False) -> disk.Lock:
        return disk.Lock(self._folder.with_name("locks") / f"base-{name}", shared=shared)

    @contextmanager
    def near(self, tree: str, hidden: Collection[str]) -> Iterator[Path]:
        """Hold a base that is close to `tree`, and has none of the `hidden` paths."""
        with self._lock("choice"):
            base = self._nearest(tree, hidden)
            if base is None:
                self.trim(_MOST_BASES - 1)
                base = self._folder / tree
            repositories.ensure_description(self._store, base)
            os.utime(base)  # `trim` keeps those that were used last
            in_use = self._lock(base.name, shared=True)
            in_use.acquire()
        try:
            yield base
        finally:
            in_use.release()

    def ensure_layout(self, base: Path, *, verify: bool) -> None:
        """Lay out the files of a base that is held. Verifying a layout looks at every file, so it is done if asked."""
        with self._lock("choice"):
            if self._needs_laying_out(base, verify=verify):
                self._lay_out(base)

    def _nearest(self, tree: str, hidden: Collection[str]) -> Path | None:
        """Return the base that differs least from `tree`, or None if none can serve it."""
        distances = {}
        for base in self._all():
            with suppress(StoreDamaged):  # a tree that is lost serves no other
                if any(self._store.lookup(base.name, path) for path in hidden):
                    continue
                changes = list(islice(self._store.changes(base.name, tree), _MAX_DISTANCE + 1))
                if len(changes) <= _MAX_DISTANCE:
                    distances[base] = len(changes)
        return min(distances, key=lambda base: distances[base], default=None)

    def _needs_laying_out(self, base: Path, *, verify: bool) -> bool:
        if not layout_id(base):
            return True
        return verify and not self._layout_holds(base)

    def _all(self) -> list[Path]:
        return [base for base in disk.children(self._folder) if not base.name.startswith(".")]

    def _lay_out(self, base: Path) -> None:
        draft = base / ".layout.draft"
        disk.remove(draft)
        (draft / "files").mkdir(parents=True)
        shutil.copyfile(base / "git/index", draft / "index")
        check_out(self._store, draft / "index", draft / "files", "--index")
        disk.save(draft / "id", _SavedLayout(id=secrets.token_hex(8), index_size=(draft / "index").stat().st_size))
        if (base / "layout").exists():
            disk.discard(base / "layout")
        disk.publish(draft, base / "layout")

    def _layout_holds(self, base: Path) -> bool:
        """Return whether every file is as it was laid out."""
        index = base / "layout/index"
        files = base / "layout/files"
        layout = layout_id(base) or ""
        watch = self._watches.find(layout)
        touched = watch.scope(files) if watch else None
        if touched and not touched.paths:
            return True
        began = time.time() - _CLOCK_SLACK_SECONDS
        try:
            watch = _watch(self._store, index, files, self._watches)  # first, so that no damage falls between the two
            comparing = self._store.start("diff-files", "--quiet", index=index, files=files)
            comparing.communicate()
            if comparing.returncode:
                return False
            # git reads in full each file that is as new as its index. These have now been read, so it need not again.
            os.utime(index, (began, max(began, index.stat().st_mtime)))
        except OSError:
            return False
        if watch and layout:
            self._watches.keep(layout, watch)
        return True

    def still_holds(self, base: Path, layout: str) -> bool:
        """Return whether that very layout is there, and undamaged. A damaged one is removed."""
        if self._layout_holds(base) and layout_id(base) == layout:
            return True
        with self._lock("choice"):
            if layout_id(base) == layout:
                disk.discard(base / "layout")
        return False

    def trim(self, keep: int) -> None:
        """Remove the bases that no view is using, but for the `keep` that were used last."""
        latest_first = sorted(self._all(), key=os.path.getmtime, reverse=True)
        for base in latest_first[keep:]:
            with self._lock(base.name).if_free() as free:
                if free:
                    disk.discard(base)
        for leftover in self._folder.glob(".*"):
            disk.remove(leftover)

    def clear(self) -> None:
        with self._lock("choice"):
            self.trim(0)

    @contextmanager
    def repository(self, base: Path, head: str, names: GitNames) -> Iterator[Path]:
        """Hold the folder of the repository for `head`. The base's others are removed, unless a view is using them."""
        folder = repositories.place_of(base, head, names)
        with self._lock("heads"):
            seals.ensure(folder, lambda draft: repositories.make_repository(self._store, base, head, names, draft))
            in_use = self._lock(f"head-{folder.name}", shared=True)
            in_use.acquire()
            for other in disk.children(folder.parent):
                with self._lock(f"head-{other.name}").if_free() as free:
                    if free:
                        disk.discard(other)
        try:
            yield folder
        finally:
            in_use.release()
