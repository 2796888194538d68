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

from sol_kernel.base import disk
from sol_kernel.workspace import repositories, seals
from sol_kernel.workspace.store import Change, Store, StoreDamaged

_NEAR = 500  # files by which a tree may differ from the base that serves it
_KEPT = 2
_CLOCK_SLACK_SECONDS = 0.05  # the file system's clock runs a tick behind


def lay_out(store: Store, folder: Path, changes: Iterable[Change]) -> None:
    made = set()
    for path, _, entry in changes:
        if entry:
            target = os.path.join(folder, path)
            if (parent := os.path.dirname(target)) not in made:
                os.makedirs(parent, exist_ok=True)
                made.add(parent)
            store.write(entry, target)


def layout_id(base: Path) -> str | None:
    """Tells one laying out of a base's files from the next. None if they are not there."""
    saved = disk.load(base / "layout/id", tuple[str, int])
    with suppress(FileNotFoundError):
        if saved and (base / "layout/index").stat().st_size == saved[1]:  # git reads a lost index as an empty one
            return saved[0]
    return None


class Bases:
    """Each base is named for its tree. It holds `git/` and `heads/` for its repositories, and `layout/files`."""

    def __init__(self, store: Store, folder: Path) -> None:
        self._store = store
        self._folder = folder

    def _lock(self, name: str, *, shared: bool = False) -> disk.Lock:
        return disk.Lock(self._folder.with_name("locks") / f"base-{name}", shared=shared)

    @contextmanager
    def near(self, tree: str, hidden: Collection[str], *, files: bool, verify: bool) -> Iterator[Path]:
        """A base close to `tree` that holds none of the `hidden` paths.

        With `files`, it is laid out. Verifying that layout takes a look at every file, so it is done only if asked.
        """
        store = self._store

        def distance(base: Path) -> int:
            with suppress(StoreDamaged):  # a tree that is lost serves no other
                if not any(store.lookup(base.name, path) for path in hidden):
                    return sum(1 for _ in islice(store.changes(base.name, tree), _NEAR + 1))
            return _NEAR + 1

        with self._lock("choice"):
            fitting = [(far, base) for base in self._all() if (far := distance(base)) <= _NEAR]
            base = min(fitting)[1] if fitting else self._folder / tree
            if not fitting:
                self.trim(_KEPT - 1)
            seals.ensure(base / "git", lambda draft: repositories.describe_tree(store, base.name, draft))
            if files and (not layout_id(base) or (verify and not self._layout_holds(base))):
                self._lay_out(base)
            os.utime(base)
            (use := self._lock(base.name, shared=True)).acquire()
        try:
            yield base
        finally:
            use.release()

    def _all(self) -> list[Path]:
        return [base for base in disk.children(self._folder) if not base.name.startswith(".")]

    def _lay_out(self, base: Path) -> None:
        draft = base / ".layout.draft"
        disk.remove(draft)
        (draft / "files").mkdir(parents=True)
        shutil.copyfile(base / "git/index", draft / "index")
        self._store.git("checkout-index", "--all", "--index", index=draft / "index", files=draft / "files")
        disk.save(draft / "id", (secrets.token_hex(8), (draft / "index").stat().st_size))
        if (base / "layout").exists():
            disk.discard(base / "layout")
        disk.publish(draft, base / "layout")

    def _layout_holds(self, base: Path) -> bool:
        index = base / "layout/index"
        began = time.time() - _CLOCK_SLACK_SECONDS
        try:
            comparing = self._store.start("diff-files", "--quiet", index=index, files=base / "layout/files")
            comparing.communicate()
            if comparing.returncode:
                return False
            # git reads in full each file that is as new as its index. These have now been read, so it need not again.
            os.utime(index, (began, max(began, index.stat().st_mtime)))
        except OSError:
            return False
        return True

    def still_holds(self, base: Path, layout: str) -> bool:
        """Whether that very layout is there, and undamaged. A damaged one is removed."""
        if self._layout_holds(base) and layout_id(base) == layout:
            return True
        with self._lock("choice"):
            if layout_id(base) == layout:
                disk.discard(base / "layout")
        return False

    def trim(self, keep: int) -> None:
        for base in sorted(self._all(), key=os.path.getmtime, reverse=True)[keep:]:
            with self._lock(base.name).if_free() as free:
                if free:
                    disk.discard(base)
        for leftover in self._folder.glob(".*"):
            disk.remove(leftover)

    def clear(self) -> None:
        with self._lock("choice"):
            self.trim(0)

    @contextmanager
    def repository(self, base: Path, head: str) -> Iterator[Path]:
        """The folder of the repository for `head`. Those that no view is using go."""
        folder = base / "heads" / head
        with self._lock("heads"):
            seals.ensure(folder, lambda draft: repositories.make_repository(self._store, base, head, draft))
            (use := self._lock(f"head-{head}", shared=True)).acquire()
            for other in disk.children(folder.parent):
                with self._lock(f"head-{other.name}").if_free() as free:
                    if free:
                        disk.discard(other)
        try:
            yield folder
        finally:
            use.release()
