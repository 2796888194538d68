"""Private, writable copies of a tree: an overlay on a shared base, or a plain folder from a pool."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sol_kernel.base import disk
from sol_kernel.domain.gitnames import NO_NAMES, GitNames
from sol_kernel.workspace import seals, slots
from sol_kernel.workspace.bases import Bases, layout_id
from sol_kernel.workspace.manifests import Stamps, ViewDamaged, read_manifest, stamp
from sol_kernel.workspace.owned_folders import is_cheap_to_copy, owned_folders
from sol_kernel.workspace.store import Store, StoreDamaged
from sol_kernel.workspace.watches import Scope, Watches

_MOST_POOLED = 4
_MOST_FOLDERS_PEEKED = 300
_MOST_FILES_PEEKED_IN_A_FOLDER = 500
_MOST_FILES_SHOWN = 20
_SLOT = "slot"
_FILES = "files"


class _SavedView(NamedTuple):
    """Stored as view.json, so that another kernel can find an episode's work."""

    tree: str
    base: str
    overlay: bool


@dataclass(frozen=True, kw_only=True)
class View:
    run: Path
    tree: str
    base: Path
    overlay: bool
    layout: str | None = None  # which laying out of the base lies below an overlay
    repository: Path | None = None
    masked: bool = False  # a layer hides the base's copy of the folders that can be renamed
    watches: Watches | None = None

    @property
    def slot(self) -> Path:
        """The part that goes back to the pool, if the view is a plain one."""
        return self.run / _SLOT

    @property
    def folder(self) -> Path:
        """Where writes land: the whole tree, or an overlay's upper layer."""
        return self.slot / _FILES

    @property
    def base_files(self) -> Path:
        return self.base / "layout/files"

    @property
    def lower(self) -> tuple[Path, ...]:
        """An overlay's read-only layers. A plain view has none."""
        if self.overlay and self.repository:
            mask = [self.slot / "mask"] if self.masked else []
            return self.base_files, *mask, self.repository / "workspace"
        return ()

    @property
    def borrowed(self) -> tuple[str, ...]:
        """The folders outside it that the view's own git reads."""
        return (str(self.repository / "objects"),) if self.repository else ()

    @property
    def link_mark(self) -> Path:
        """A file that must exist once a program here may have made a hard link. A watch misses writes through one."""
        return self.slot / slots.LINK_MARK

    def survey(self) -> tuple[Scope | None, Stamps]:
        """Return the part that may have been written, or None for all; and the stamps of its files as we left them.

        Raises ViewDamaged if they are lost.
        """
        manifest = read_manifest(self.slot)
        watch = self.watches.find(manifest.id) if self.watches and not self.link_mark.exists() else None
        cut = self._cut_stamps()
        scope = watch.scope(self.folder, also=cut) if watch else None
        return scope, manifest.stamps(scope) | cut

    def _cut_stamps(self) -> Stamps:
        return disk.load(self.run / "cut.json", Stamps) or {}

    def cut_links(self, checkout: Path, visible: Collection[Path | str]) -> None:
        """Make links that lead out of sight dangle. Tools pass over those, but fail on an unreadable folder."""
        cut = self._cut_stamps()
        manifest = read_manifest(self.slot)
        for path in manifest.links:
            link = f"{self.folder}/{path}"
            if not os.path.islink(link) or stamp(os.lstat(link)) != manifest.stamp_of(path):
                continue
            target = Path(os.path.normpath((checkout / path).parent / os.readlink(link)))
            if not any(target.is_relative_to(folder) for folder in visible):
                os.unlink(link)
                os.symlink("/out-of-sight", link)
                cut[path] = stamp(os.lstat(link))
        if cut:
            disk.save(self.run / "cut.json", cut)

    def peek(self, skip: Callable[[str], bool]) -> list[str]:
        """Return some of the files written so far, for a progress display. Safe while the worker runs."""
        found = []
        with suppress(OSError):
            laid_out_ns = (self.slot / "manifest").stat().st_ctime_ns
            for folder, subfolders, files, fd in islice(os.fwalk(self.folder), _MOST_FOLDERS_PEEKED):
                here = Path(folder).relative_to(self.folder)
                subfolders[:] = [name for name in subfolders if name != ".git" and not skip(f"{here / name}/")]
                for name in files[:_MOST_FILES_PEEKED_IN_A_FOLDER]:
                    status = os.lstat(name, dir_fd=fd)
                    is_written = min(status.st_ctime_ns, status.st_mtime_ns) >= laid_out_ns  # not build output
                    if is_written and not skip(str(here / name)):
                        found.append(str(here / name))
        return sorted(found)[:_MOST_FILES_SHOWN]


class Views:
    def __init__(self, store: Store, folder: Path, repair_store: Callable[[], None] = lambda: None) -> None:
        self._store = store
        self._folder = folder
        self._runs = folder / "runs"
        self._pool = folder / "pool"
        self.kept = folder / "kept"  # for what checks keep between runs. `clear` empties it
        self._repair_store = repair_store
        self._watches = Watches(folder)
        self._bases = Bases(store, folder / "bases", self._watches)

    def close(self) -> None:
        """End the watches. The next use of each copy walks it, and watches it again."""
        self._watches.close()

    def _lock(self, name: str) -> disk.Lock:
        return disk.Lock(self._folder / "locks" / f"run-{name}")

    @contextmanager
    def open(
        self,
        tree: str,
        head: str,
        *,
        overlay: bool,
        names: GitNames = NO_NAMES,
        owns: Collection[str] = (),
        hidden: Collection[str] = (),
        episode: str | None = None,
        verify: bool = True,
        private: bool = False,
    ) -> Iterator[View]:
        """Show `tree`, with `head` as its last commit and without the `hidden` files.

        Each folder that `owns` covers can be renamed. If those are large, the view is a plain one despite `overlay`.
        An episode's view has the same path in each round, and stays until `release`, so a crash loses no work.
        A caller that turns `verify` off asks `was_sound` when it is done.
        What is written in a `private` view, which may be the user's data, does not wait in the pool for its next use.
        """
        name = episode or f"tmp-{secrets.token_hex(6)}"

        def build(stack: ExitStack) -> View:
            removals = dict.fromkeys(hidden)
            shown = self._store.edit(tree, removals)
            committed = self._store.edit(head, removals)
            copied = owned_folders(self._store, shown, owns) if overlay else []
            is_overlay = overlay and is_cheap_to_copy(self._store, shown, copied)
            base = stack.enter_context(self._bases.near(committed, hidden))
            run = self._runs / name
            slot = run / _SLOT
            disk.remove(run)
            disk.make_folder(run)
            with ThreadPoolExecutor(1) as beside:  # for a new base, both the packing and the files take long
                packing = beside.submit(stack.enter_context, self._bases.repository(base, committed, names))
                if is_overlay:
                    self._bases.ensure_layout(base, verify=verify)
                    slots.fill_upper(self._store, slot, tree=shown, base_tree=base.name, copied=copied)
                else:
                    slots.fill_plain(self._store, slot, tree=shown, base=base, pool=self._pool, watches=self._watches)
            repository = packing.result()
            view = View(
                run=run,
                tree=shown,
                base=base,
                overlay=is_overlay,
                layout=layout_id(base),
                repository=repository,
                masked=bool(copied),
                watches=self._watches,
            )
            if not is_overlay:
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
                    saved = _SavedView(tree=view.tree, base=view.base.name, overlay=view.overlay)
                    disk.save(view.run / "view.json", saved)
                    disk.save(view.run / "layout.json", view.layout)
                yield view
            finally:
                if not episode:
                    self.release(name, reuse=not private or self._scrubbed(name))

    def _scrubbed(self, name: str) -> bool:
        slot = self._runs / name / _SLOT
        with suppress(OSError, ViewDamaged):
            if (slot / "plain").exists():
                slots.scrub(slot)
                return True
        return False

    def was_sound(self, view: View) -> bool:
        """Return whether the cache has kept all that the view was made of."""
        try:
            read_manifest(view.slot)
        except ViewDamaged:
            return False
        if view.repository and not seals.is_sealed(view.repository):
            return False
        return not view.overlay or self._bases.still_holds(view.base, view.layout or "")

    def folder_of(self, episode: str) -> Path:
        """Return where the episode's view has its files, or had them."""
        return self._runs / episode / _SLOT / _FILES

    def left_by(self, episode: str) -> View | None:
        """Return the view of the episode's latest round, or None if it has none, or it was released."""
        run = self._runs / episode
        saved = disk.load(run / "view.json", _SavedView)
        if not saved:
            return None
        return View(
            run=run,
            tree=saved.tree,
            base=self._folder / "bases" / saved.base,
            overlay=saved.overlay,
            layout=disk.load(run / "layout.json", str),
            watches=self._watches,
        )

    def take_over(self, other: Views) -> None:
        """Move here the views that another checkout's workers left, and drop the rest of its cache."""
        for run in disk.children(other._runs):
            disk.make_folder(self._runs)
            (run / "layout.json").unlink(missing_ok=True)  # its base stays behind
            run.rename(self._runs / run.name)
        disk.remove(other._folder)

    def release(self, name: str, *, reuse: bool = True) -> None:
        """Remove a view. With `reuse`, a plain one's files go to the pool if that has room."""
        run = self._runs / name
        (run / "view.json").unlink(missing_ok=True)
        if reuse and (run / "slot/plain").exists() and len(disk.children(self._pool)) < _MOST_POOLED:
            self._pool.mkdir(exist_ok=True)
            (run / "slot").rename(self._pool / secrets.token_hex(6))
        with suppress(OSError):
            os.rmdir(run / "slot/work/work")  # Linux leaves it with no permissions
        disk.remove(run)

    def sweep(self, needed: Callable[[Path], bool]) -> None:
        """Remove the views that dead processes left, but for those whose work is still `needed`."""
        for run in disk.children(self._runs):
            with self._lock(run.name).if_free() as free:
                if free and run.exists() and not needed(run):
                    self.release(run.name, reuse=False)

    def clear(self) -> None:
        """Free what is only kept for speed."""
        self._bases.clear()
        disk.remove(self.kept)
        for slot in disk.children(self._pool):
            name = f"tmp-{slot.name}"
            with self._lock(name), suppress(FileNotFoundError):
                disk.make_folder(self._runs)
                slot.rename(self._runs / name)  # claims it, so that no view starts from half a slot
                disk.remove(self._runs / name)
