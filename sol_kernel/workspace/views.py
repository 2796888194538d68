"""Private, writable copies of a tree: an overlay on a shared base, or a plain folder from a pool."""

from __future__ import annotations

import marshal
import os
import secrets
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.domain.trees import EMPTY
from sol_kernel.workspace import seals
from sol_kernel.workspace.bases import Bases, lay_out, layout_id
from sol_kernel.workspace.store import FOLDER, Change, Store, StoreDamaged

_POOLED = 4
Manifest = dict[str, tuple[int, ...]]  # path: its stamp


class ViewDamaged(Exception):
    """The cache lost part of a view, so what was written in it cannot be told from what was lost."""


@dataclass(frozen=True, kw_only=True)
class View:
    run: Path
    tree: str
    base: Path
    overlay: bool
    layout: str | None = None  # which laying out of the base lies below an overlay
    repository: Path | None = None

    @property
    def folder(self) -> Path:
        """Where writes land: the whole tree, or an overlay's upper layer."""
        return self.run / "slot/files"

    @property
    def base_files(self) -> Path:
        return self.base / "layout/files"

    @property
    def lower(self) -> tuple[Path, ...]:
        return (self.base_files, self.repository / "workspace") if self.overlay and self.repository else ()

    @property
    def borrowed(self) -> tuple[str, ...]:
        """The folders outside it that the view's own git reads."""
        return (str(self.repository / "objects"),) if self.repository else ()

    def manifest(self) -> Manifest:
        """Raises ViewDamaged if it is lost."""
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


def stamp(status: os.stat_result) -> tuple[int, ...]:
    """No program can set the inode or the change time. A power cut can take a file's bytes and leave both."""
    return status.st_ino, status.st_ctime_ns, status.st_size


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
    def __init__(self, store: Store, folder: Path, repair_store: Callable[[], None] = lambda: None) -> None:
        self._store, self._folder = store, folder
        self._repair_store = repair_store
        self._bases = Bases(store, folder / "bases")

    def _lock(self, name: str) -> disk.Lock:
        return disk.Lock(self._folder / "locks" / f"run-{name}")

    @contextmanager
    def open(
        self,
        tree: str,
        head: str,
        *,
        overlay: bool,
        hidden: Collection[str] = (),
        episode: str | None = None,
        verify: bool = True,
    ) -> Iterator[View]:
        """Show `tree`, with `head` as its last commit and without the `hidden` files.

        An episode's view has the same path in each round, and stays until `release`, so a crash loses no work.
        A caller that turns `verify` off asks `was_sound` when it is done.
        """
        name = episode or f"tmp-{secrets.token_hex(6)}"

        def build(stack: ExitStack) -> View:
            shown, committed = (self._store.edit(t, dict.fromkeys(hidden)) for t in (tree, head))
            base = stack.enter_context(self._bases.near(committed, hidden, files=overlay, verify=verify))
            repository = stack.enter_context(self._bases.repository(base, committed))
            view = View(
                run=self._folder / "runs" / name,
                tree=shown,
                base=base,
                overlay=overlay,
                layout=layout_id(base),
                repository=repository,
            )
            disk.remove(view.run)
            disk.make_folder(view.run)
            if overlay:
                self._fill_upper(view)
            else:
                self._fill_plain(view)
                shutil.copytree(repository / "workspace/.git", view.folder / ".git")
            return view

        with self._lock(name), ExitStack() as stack:
            try:
                try:
                    view = build(stack)
                except StoreDamaged:
                    self._repair_store()
                    view = build(stack)
                if episode:
                    disk.save(view.run / "view.json", (view.tree, view.base.name, overlay))
                    disk.save(view.run / "layout.json", view.layout)
                yield view
            finally:
                if not episode:
                    self.release(name)

    def was_sound(self, view: View) -> bool:
        """Whether the cache has kept all that the view was made of."""
        try:
            view.manifest()
        except ViewDamaged:
            return False
        if view.repository and not seals.is_sealed(view.repository):
            return False
        return not view.overlay or self._bases.still_holds(view.base, view.layout or "")

    def left_by(self, episode: str) -> View | None:
        run = self._folder / "runs" / episode
        if not (saved := disk.load(run / "view.json", tuple[str, str, bool])):
            return None
        tree, base, overlay = saved
        return View(
            run=run,
            tree=tree,
            base=self._folder / "bases" / base,
            overlay=overlay,
            layout=disk.load(run / "layout.json", str),
        )

    def take_over(self, other: Views) -> None:
        """Move here the views that another checkout's workers left, and drop the rest of its cache."""
        for run in disk.children(other._folder / "runs"):
            disk.make_folder(self._folder / "runs")
            (run / "layout.json").unlink(missing_ok=True)  # its base stays behind
            run.rename(self._folder / "runs" / run.name)
        disk.remove(other._folder)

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
                disk.make_folder(self._folder / "runs")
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
        try:
            tree, manifest = _read_manifest(slot)
            stale = {change.path for change in store.changes(tree, view.tree)}
        except (ViewDamaged, StoreDamaged):  # also where the pool was empty
            manifest = {}
            stale = {change.path for change in store.changes(EMPTY, view.tree)}
        view.folder.mkdir(parents=True, exist_ok=True)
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
    try:
        tree, manifest = marshal.loads((slot / "manifest").read_bytes())
    except (FileNotFoundError, EOFError, ValueError, TypeError) as error:
        raise ViewDamaged("its list of files is lost") from error
    return tree, manifest


def _write_manifest(view: View, manifest: Manifest) -> None:
    path = view.run / "slot/manifest"
    path.write_bytes(marshal.dumps((view.tree, manifest)))
    # A write within the same tick of the file system's clock would look like no write at all.
    newest = max((changed for _, changed, _ in manifest.values()), default=0)
    deadline = time.monotonic() + 2
    while path.stat().st_ctime_ns <= newest and time.monotonic() < deadline:
        time.sleep(0.001)
        path.touch()
