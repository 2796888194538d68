"""Takes snapshots of the checkout, one at a time, and repairs the store from it when that is damaged."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from sol_kernel.base import disk
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.config import Limits
from sol_kernel.domain.trees import FoundOutput, Snapshot
from sol_kernel.workspace import upkeep, usergit
from sol_kernel.workspace.build_listing import ignored_in
from sol_kernel.workspace.build_output import Chooser
from sol_kernel.workspace.kept_listings import KeptListings
from sol_kernel.workspace.scan import Scan
from sol_kernel.workspace.scan_memory import ScanMemory
from sol_kernel.workspace.store import Store, StoreDamaged

_TRIES_BEFORE_REPAIR = 2  # an editor may replace a file just as it is read


@dataclass(frozen=True, kw_only=True)
class _Taken:
    began_ns: int  # by the monotonic clock
    max_untracked_mb: float
    snapshot: Snapshot


class Scanner:
    def __init__(self, checkout: Path, store: Store, private: Collection[str]) -> None:
        """`private` names sol-kernel's own state, where that lies inside the checkout."""
        self._checkout = checkout
        self._store = store
        self._private = sorted(private)
        self._folder = store.path.parent / "scan"
        self._memory_file = self._folder / "memory.json"
        self._listings = KeptListings(checkout)
        self._latest: _Taken | None = None

    def require_checkout(self) -> None:
        """Raise a Refusal if the checkout's folder is gone."""
        if not self._checkout.is_dir():
            problem = f"The checkout {self._checkout} is gone."
            remedy = "Put it back there. Its episodes and patches are kept."
            raise Refusal(RefusalCode.CHECKOUT_UNAVAILABLE, problem, remedy)

    def snapshot(self, max_untracked_mb: float) -> Snapshot:
        """Store the checkout's files as they are now. Raises a Refusal if the checkout is gone or too large."""
        self.require_checkout()
        if Path.home().resolve().is_relative_to(self._checkout):
            problem = f"{self._checkout} is, or holds, your home folder."
            raise Refusal(RefusalCode.TOO_LARGE, problem, "Attach the project's own folder.")
        asked_ns = time.monotonic_ns()
        self._store.create()
        with disk.Lock(self._folder / "lock"):
            latest = self._latest
            # A scan that began after this call was made has seen all that this one would.
            if latest and latest.began_ns > asked_ns and latest.max_untracked_mb == max_untracked_mb:
                return latest.snapshot
            began_ns = time.monotonic_ns()
            snapshot = self._scan_and_repair(max_untracked_mb)
            self._latest = _Taken(began_ns=began_ns, max_untracked_mb=max_untracked_mb, snapshot=snapshot)
        return snapshot

    def repair(self) -> None:
        """Store the checkout's files again, after the store was found damaged."""
        self.snapshot(self._latest.max_untracked_mb if self._latest else Limits().untracked_file_mb)

    def purge(self, keep: Callable[[], Collection[str]]) -> None:
        """Delete all that the store holds beside the trees to `keep`, which are asked for once no scan can start."""
        self._store.create()
        with disk.Lock(self._folder / "lock"):
            self._forget_index()
            upkeep.purge(self._store, keep())

    def _forget_index(self) -> None:
        for file in (self._memory_file, *self._folder.glob("index-*")):
            file.unlink(missing_ok=True)

    def _store_looks_damaged(self) -> bool:
        if self._store.damage_mark.exists():
            return True
        # A power cut ends the kernel, so each kernel's first scan looks for its traces.
        return self._latest is None and upkeep.has_empty_files(self._store)

    def _scan_and_repair(self, max_untracked_mb: float) -> Snapshot:
        if not self._store_looks_damaged():
            for _ in range(_TRIES_BEFORE_REPAIR):
                with suppress(OSError, StoreDamaged):
                    return self._scan_and_remember(max_untracked_mb)
        upkeep.drop_damaged(self._store)
        self._forget_index()
        return self._scan_and_remember(max_untracked_mb)

    def _scan_and_remember(self, max_untracked_mb: float) -> Snapshot:
        memory = disk.load(self._memory_file, ScanMemory)
        if not memory or not (self._folder / memory.index).is_file():
            memory = ScanMemory()
        as_loaded = msgspec.to_builtins(memory)
        scan = Scan(
            checkout=self._checkout,
            store=self._store,
            index_folder=self._folder,
            private=self._private,
            max_untracked_mb=max_untracked_mb,
            memory=memory,
            listings=self._listings,
        )
        self._listings.begin()
        with ThreadPoolExecutor(1) as beside_the_scan:
            ignored = beside_the_scan.submit(self._listings.get, "ignored", self._ignored_at_the_top)
            snapshot = scan.run()
        if self._latest:  # a command's process scans once, and would pay for what it never uses
            self._listings.keep(ignored.result(), memory.files)
        if msgspec.to_builtins(memory) != as_loaded:
            disk.save(self._memory_file, memory)
            for index in self._folder.glob("index-*"):
                if index.name != memory.index:
                    index.unlink()
        self._store.damage_mark.unlink(missing_ok=True)
        return self._with_build_output(snapshot, [*ignored.result(), *self._ignored_in_nested(memory.nested)])

    def _ignored_at_the_top(self) -> list[str]:
        return ignored_in(self._store, self._checkout, in_git=usergit.repository_of(self._checkout) is not None)

    def _ignored_in_nested(self, repositories: list[str]) -> list[str]:
        ignored = []
        for name in repositories:
            folder = self._checkout / name
            if (folder / ".git").exists() and folder.resolve() == folder:
                ignored += [name + path for path in ignored_in(self._store, folder, in_git=True)]
        return ignored

    def _with_build_output(self, snapshot: Snapshot, ignored: list[str]) -> Snapshot:
        apart = tuple(f"{name}/" for name in (*self._private, *snapshot.installed))
        chooser = Chooser(checkout=self._checkout, store=self._store, tree=snapshot.tree, memory=self._folder)
        chosen = chooser.choose([path for path in ignored if not path.startswith(apart)])
        built = FoundOutput(tree=snapshot.tree, outputs=tuple(chosen.outputs), files=tuple(sorted(chosen.files)))
        left_out = dict(sorted((snapshot.left_out | chosen.left_out).items()))
        return msgspec.structs.replace(snapshot, built=built if built.files else None, left_out=left_out)
