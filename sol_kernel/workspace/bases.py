"""Immutable layouts of a snapshot, which many views share."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from sol_kernel import disk
from sol_kernel.workspace.ignores import LITTER
from sol_kernel.workspace.store import EMPTY, FOLDER, Change, Entry, Store, join_names

_NEAR = 500  # files by which a tree may differ from the base that serves it
_KEPT = 2

_GIT_CONFIG = """[core]
repositoryformatversion = 0
editor = true
pager = cat
[user]
name = worker
email = worker@localhost
[gc]
auto = 0
"""


def lay_out(store: Store, folder: Path, changes: Iterable[Change]) -> None:
    made = set()
    for path, _, entry in changes:
        if entry:
            target = os.path.join(folder, path)
            if (parent := os.path.dirname(target)) not in made:
                os.makedirs(parent, exist_ok=True)
                made.add(parent)
            store.write(entry, target)


class Bases:
    """Each base is named for its tree, and holds `git/` (a pack of that tree alone), `heads/` and `files/`."""

    def __init__(self, store: Store, folder: Path) -> None:
        self._store, self._folder = store, folder

    def _lock(self, name: str, *, shared: bool = False) -> disk.Lock:
        return disk.Lock(self._folder.with_name("locks") / f"base-{name}", shared=shared)

    @contextmanager
    def near(self, tree: str, hidden: Collection[str], *, files: bool) -> Iterator[Path]:
        """A base close to `tree` that holds none of the `hidden` paths."""
        store = self._store

        def distance(base: Path) -> int:
            if any(store.lookup(base.name, path) for path in hidden):
                return _NEAR + 1
            return sum(1 for _ in islice(store.changes(base.name, tree), _NEAR + 1))

        with self._lock("choice"):
            fitting = [(far, base) for base in self._all() if (far := distance(base)) <= _NEAR]
            base = min(fitting)[1] if fitting else self._folder / tree
            if not fitting:
                self.trim(_KEPT - 1)
            self._ensure(base / "git", lambda draft: self._pack(base.name, draft))
            if files:
                self._ensure(base / "files", lambda draft: lay_out(store, draft, store.changes(EMPTY, base.name)))
            os.utime(base)
            (use := self._lock(base.name, shared=True)).acquire()
        try:
            yield base
        finally:
            use.release()

    def _all(self) -> list[Path]:
        return [base for base in disk.children(self._folder) if not base.name.startswith(".")]

    @staticmethod
    def _ensure(final: Path, build: Callable[[Path], None]) -> None:
        if not final.exists():
            disk.remove(draft := final.with_suffix(".draft"))
            draft.mkdir(parents=True)
            build(draft)
            disk.publish(draft, final)

    def _pack(self, tree: str, folder: Path) -> None:
        (folder / "pack").mkdir()
        # Written beside its target, since the store may be on another file system.
        self._store.git(
            "pack-objects", "-q", "--revs", "--window=0", folder / "pack/pack", feed=f"{tree}\n".encode(), into=folder
        )
        self._store.git("read-tree", tree, index=folder / "index")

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
        """A folder that holds only a `.git`, with one commit, of `head`, and no object from outside the base."""
        folder = base / "heads" / head
        with self._lock("heads"):
            if not folder.exists():
                for other in disk.children(folder.parent):
                    with self._lock(f"head-{other.name}").if_free() as free:
                        if free:
                            disk.discard(other)
                self._ensure(folder, lambda draft: self._make_repository(base, head, draft / ".git"))
            (use := self._lock(f"head-{head}", shared=True)).acquire()
        try:
            yield folder
        finally:
            use.release()

    def _make_repository(self, base: Path, head: str, git: Path) -> None:
        store, objects = self._store, git / "objects"
        (objects / "info").mkdir(parents=True)
        changes = list(store.changes(base.name, head, folders=True))
        for entry in (Entry(FOLDER, head), *(change.new for change in changes if change.new)):
            store.put(store.read(entry.oid), "tree" if entry.mode == FOLDER else "blob", objects)
        who = "sol-kernel <sol-kernel@localhost> 1000000000 +0000"
        commit = f"tree {head}\nauthor {who}\ncommitter {who}\n\nStarting point\n"
        for name, text in {
            "config": _GIT_CONFIG,
            "HEAD": "ref: refs/heads/main\n",
            "refs/heads/main": store.put(commit.encode(), "commit", objects) + "\n",
            "info/exclude": "\n".join(LITTER),
            "objects/info/alternates": f"{base / 'git'}\n",
        }.items():
            (git / name).parent.mkdir(parents=True, exist_ok=True)
            (git / name).write_bytes(os.fsencode(text))
        shutil.copyfile(base / "git/index", git / "index")
        rows = [f"0 {old.oid}\t{path}" for path, old, new in changes if old and not new]
        rows += [f"{new.mode:o} {new.oid}\t{path}" for path, _, new in changes if new and new.mode != FOLDER]
        if rows:
            store.git("update-index", "-z", "--index-info", feed=join_names(rows), index=git / "index")
