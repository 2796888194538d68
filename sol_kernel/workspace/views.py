"""Private, writable copies of a tree: an overlay on a shared base, or a plain folder from a pool."""

from __future__ import annotations

import marshal
import os
import secrets
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from sol_kernel import disk
from sol_kernel.workspace.bases import Bases, lay_out
from sol_kernel.workspace.store import EMPTY, FOLDER, Change, Store

_POOLED = 4
Manifest = dict[str, tuple[int, int]]  # path: inode and change time, neither of which a program can set


@dataclass(frozen=True)
class View:
    run: Path
    tree: str
    base: Path
    overlay: bool
    repository: Path | None = None

    @property
    def folder(self) -> Path:
        """Where writes land: the whole tree, or an overlay's upper layer."""
        return self.run / "slot/files"

    @property
    def lower(self) -> tuple[Path, ...]:
        return (self.base / "files", self.repository) if self.overlay and self.repository else ()

    @property
    def objects(self) -> Path:
        """What the view's own git reads."""
        return self.base / "git"

    def manifest(self) -> Manifest:
        return _read_manifest(self.run / "slot")[1] | (disk.load(self.run / "cut.json", Manifest) or {})

    def cut_links(self, checkout: Path, visible: Collection[Path | str]) -> None:
        """Make links that lead out of sight dangle. Tools pass over those, but fail on an unreadable folder."""
        cut = disk.load(self.run / "cut.json", Manifest) or {}
        for path, mark in _read_manifest(self.run / "slot")[1].items():
            if os.path.islink(link := f"{self.folder}/{path}") and stamp(os.lstat(link)) == mark:
                target = Path(os.path.normpath((checkout / path).parent / os.readlink(link)))
                if not any(map(target.is_relative_to, visible)):
                    os.unlink(link)
                    os.symlink("/out-of-sight", link)
                    cut[path] = stamp(os.lstat(link))
        if cut:
            disk.save(self.run / "cut.json", cut)

    def peek(self, skip: Callable[[str], bool]) -> list[str]:
        """Some of the files written so far, for a progress display. Safe while the worker runs."""
        found = []
        with suppress(OSError):
            since = (self.run / "slot/manifest").stat().st_ctime_ns
            for folder, subfolders, files, fd in islice(os.fwalk(self.folder), 300):
                here = Path(folder).relative_to(self.folder)
                subfolders[:] = [name for name in subfolders if name != ".git" and not skip(f"{here / name}/")]
                fresh = (n for n in files[:500] if os.lstat(n, dir_fd=fd).st_ctime_ns >= since)
                found += [path for name in fresh if not skip(path := str(here / name))]
        return sorted(found)[:20]


def stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_ino, status.st_ctime_ns


def walk(folder: Path, enter: Callable[[str], bool]) -> Iterator[tuple[str, os.stat_result]]:
    """Everything below a folder, never through a link. `enter` is asked about each subfolder."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        if os.stat(here := os.path.join(folder, prefix)).st_mode & stat.S_IRWXU != stat.S_IRWXU:
            os.chmod(here, 0o755)
        with os.scandir(here) as entries:
            for entry in entries:
                status, path = entry.stat(follow_symlinks=False), prefix + entry.name
                if not stat.S_ISDIR(status.st_mode):
                    yield path, status
                elif enter(path):
                    pending.append(f"{path}/")


class Views:
    def __init__(self, store: Store, folder: Path) -> None:
        self._store, self._folder = store, folder
        self._bases = Bases(store, folder / "bases")

    def _lock(self, name: str) -> disk.Lock:
        return disk.Lock(self._folder / "locks" / f"run-{name}")

    @contextmanager
    def open(
        self, tree: str, head: str, *, overlay: bool, hidden: Collection[str] = (), episode: str | None = None
    ) -> Iterator[View]:
        """Show `tree`, with `head` as its last commit and without the `hidden` files.

        An episode's view has the same path in each round, and stays until `release`, so a crash loses no work.
        """
        store, name = self._store, episode or f"tmp-{secrets.token_hex(6)}"
        tree, head = (store.edit(t, dict.fromkeys(hidden)) for t in (tree, head))
        with (
            self._lock(name),
            self._bases.near(head, hidden, files=overlay) as base,
            self._bases.repository(base, head) as repository,
        ):
            view = View(self._folder / "runs" / name, tree, base, overlay, repository)
            disk.remove(view.run)
            try:
                view.run.mkdir(parents=True)
                if overlay:
                    self._fill_upper(view)
                else:
                    self._fill_plain(view)
                    shutil.copytree(repository / ".git", view.folder / ".git")
                if episode:
                    disk.save(view.run / "view.json", (tree, base.name, overlay))
                yield view
            finally:
                if not episode:
                    self.release(name)

    def left_by(self, episode: str) -> View | None:
        run = self._folder / "runs" / episode
        saved = disk.load(run / "view.json", tuple[str, str, bool])
        return View(run, saved[0], self._folder / "bases" / saved[1], saved[2]) if saved else None

    def release(self, name: str, *, reuse: bool = True) -> None:
        run, pool = self._folder / "runs" / name, self._folder / "pool"
        (run / "view.json").unlink(missing_ok=True)
        if reuse and (run / "slot/plain").exists() and len(disk.children(pool)) < _POOLED:
            pool.mkdir(exist_ok=True)
            (run / "slot").rename(pool / secrets.token_hex(6))
        with suppress(OSError):
            os.rmdir(run / "slot/work/work")  # the kernel leaves it with no permissions
        disk.remove(run)

    def sweep(self, needed: Callable[[Path], bool]) -> None:
        """Remove the views that dead processes left, but for those whose work is still `needed`."""
        for run in disk.children(self._folder / "runs"):
            with self._lock(run.name).if_free() as free:
                if free and run.exists() and not needed(run):
                    self.release(run.name, reuse=False)

    def clear(self) -> None:
        """Free what is only kept for speed."""
        self._bases.clear()
        for slot in disk.children(self._folder / "pool"):
            with self._lock(name := f"tmp-{slot.name}"), suppress(FileNotFoundError):
                slot.rename(self._folder / "runs" / name)
                disk.remove(self._folder / "runs" / name)

    def _fill_upper(self, view: View) -> None:
        store = self._store
        view.folder.mkdir(parents=True)
        (view.run / "slot/work").mkdir()
        changes = list(store.changes(view.base.name, view.tree))
        lay_out(store, view.folder, changes)
        for gone in {self._first_missing(view.tree, change.path) for change in changes if not change.new}:
            if gone:
                (view.folder / gone).parent.mkdir(parents=True, exist_ok=True)
                os.mknod(view.folder / gone, stat.S_IFCHR)  # how an overlay spells a deletion
        _write_manifest(view, {path: stamp(status) for path, status in walk(view.folder, lambda _: True)})

    def _first_missing(self, tree: str, path: str) -> str | None:
        """The topmost part of a deleted path that `tree` lacks; None if something else already hides it."""
        for part in (*map(str, reversed(Path(path).parents[:-1])), path):
            if not (entry := self._store.lookup(tree, part)):
                return part
            if entry.mode != FOLDER:
                break
        return None

    def _fill_plain(self, view: View) -> None:
        store, slot = self._store, view.run / "slot"
        for free in disk.children(self._folder / "pool"):
            with suppress(FileNotFoundError):  # the rename is the claim
                free.rename(slot)
                break
        (slot / "plain").unlink(missing_ok=True)
        tree, manifest = _read_manifest(slot) if slot.exists() else (EMPTY, {})
        view.folder.mkdir(parents=True, exist_ok=True)
        stale = {change.path for change in store.changes(tree, view.tree)}
        intact = self._scrub(view, {path: mark for path, mark in manifest.items() if path not in stale})
        missing = sorted(stale | (manifest.keys() - intact.keys()))
        wanted = [Change(p, None, e) for p in missing if (e := store.lookup(view.tree, p)) and e.mode != FOLDER]
        lay_out(store, view.folder, wanted)
        _write_manifest(view, intact | {path: stamp(os.lstat(view.folder / path)) for path, _, _ in wanted})
        (slot / "plain").touch()

    @staticmethod
    def _scrub(view: View, manifest: Manifest) -> Manifest:
        """Remove all that the folder's last user added or touched, and return what is left."""
        folders = set()
        for path in manifest:
            while (path := path.rpartition("/")[0]) and path not in folders:
                folders.add(path)

        def enter(path: str) -> bool:
            if path not in folders:
                disk.remove(view.folder / path)
            return path in folders

        intact = {}
        for path, status in walk(view.folder, enter):
            if manifest.get(path) == stamp(status):
                intact[path] = manifest[path]
            else:
                os.unlink(view.folder / path)
        return intact


def _read_manifest(slot: Path) -> tuple[str, Manifest]:
    tree, manifest = marshal.loads((slot / "manifest").read_bytes())
    return tree, manifest


def _write_manifest(view: View, manifest: Manifest) -> None:
    path = view.run / "slot/manifest"
    path.write_bytes(marshal.dumps((view.tree, manifest)))
    # A write within the same tick of the file system's clock would look like no write at all.
    newest = max((changed for _, changed in manifest.values()), default=0)
    deadline = time.monotonic() + 2
    while path.stat().st_ctime_ns <= newest and time.monotonic() < deadline:
        time.sleep(0.001)
        path.touch()
