"""A node's store and views for one checkout, filled from the packs that the kernel sends."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.value import Value
from sol_kernel.checks.cluster.listing import digest_of
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.views import Views

_MOST_TREES_REMEMBERED = 200
_MOST_PACKS = 50  # git slows with each
_PACK_FILES = (".pack", ".idx")


class _Received(Value, frozen=True, kw_only=True):
    trees: tuple[str, ...] = ()  # each is whole. The latest is last
    digests: dict[str, str] = {}  # of each file in the folder of packs


class Trees:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.store = Store(folder / "store")
        self.views = Views(self.store, folder / "views")
        self._packs = self.store.path / "objects/pack"
        self._record = folder / "received.json"
        self._verified: dict[str, tuple[int, ...]] = {}  # the status of each file when it was last read
        self._guard = threading.Lock()
        self.views.sweep(needed=lambda _: False)

    def whole(self) -> tuple[str, ...]:
        """The trees that can be used. If a pack is damaged, all are dropped. Asking counts as a use."""
        with self._guard:
            received = disk.load(self._record, _Received) or _Received()
            is_sound = all(self._is_intact(name, digest) for name, digest in received.digests.items())
            if not is_sound or not received.trees or self.store.damage_mark.exists():
                received = _Received()
                self._record.unlink(missing_ok=True)
                self.store.close()
                disk.remove(self.store.path)
            disk.make_folder(self.folder)
            self.store.create()
            os.utime(self.folder)
            return received.trees

    def take(self, pack: Path, trees: Sequence[str], known: Sequence[str]) -> None:
        """Add a pack. git names each object by its contents. Raises OSError or a Refusal unless the trees are whole."""
        with self._guard:
            received = disk.load(self._record, _Received) or _Received()
            if not set(known) <= set(received.trees):
                return  # the store was dropped meanwhile, and the next job will say so
            disk.make_folder(self._packs)
            self._index(pack)
            self.store.git("rev-list", "--objects", "--quiet", *trees, "--not", *known)
            if len(received.digests) > _MOST_PACKS * len(_PACK_FILES):
                self._merge_small_packs()
            files = [file for file in disk.children(self._packs) if file.suffix in _PACK_FILES]
            digests = {file.name: received.digests.get(file.name) or digest_of(file) for file in files}
            older = [tree for tree in received.trees if tree not in trees]
            disk.save(self._record, _Received(trees=(*older, *trees)[-_MOST_TREES_REMEMBERED:], digests=digests))

    def _index(self, pack: Path) -> None:
        name = self.store.git("index-pack", pack).decode().strip()
        for suffix in _PACK_FILES:  # the index comes last, since git looks for that
            pack.with_suffix(suffix).replace(self._packs / f"pack-{name}{suffix}")

    def _merge_small_packs(self) -> None:
        *small, _ = sorted(self._packs.glob("*.pack"), key=os.path.getsize)
        names = "".join(f"{pack.name}\n" for pack in small)
        merged = self.store.git("pack-objects", "-q", "--stdin-packs", self._packs / "pack", feed=names.encode())
        for pack in small:
            if merged.decode().strip() not in pack.name:
                for file in self._packs.glob(f"{pack.stem}.*"):
                    file.unlink()

    def _is_intact(self, name: str, digest: str) -> bool:
        """git touches a pack that it uses, so one whose status has changed is read again."""
        try:
            status = (self._packs / name).stat()
            seen = (status.st_ino, status.st_size, status.st_ctime_ns)
            if self._verified.get(name) != seen and digest_of(self._packs / name) != digest:
                return False
        except OSError:
            return False
        self._verified[name] = seen
        return True
