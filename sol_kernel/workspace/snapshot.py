"""Records the checkout's working bytes as a tree in the private store.

A private index says cheaply which files may have changed. It is rewritten only when many have; a few are
laid over its tree each time.
"""

from __future__ import annotations

import functools
import hashlib
import os
import re
import secrets
import shutil
import stat
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import msgspec

from sol_kernel.base import disk
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.masking import Masker
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.config import Limits
from sol_kernel.domain.trees import DRIVER, EMPTY, Snapshot
from sol_kernel.workspace import upkeep, usergit
from sol_kernel.workspace.ignores import LITTER, drives_the_work, looks_like_credentials
from sol_kernel.workspace.store import Entry, Store, StoreDamaged, join_names, output_of, split_names

MAX_UNTRACKED_BYTES = 4 << 30
_TRIES = 2
_LAID_OVER_FILES, _LAID_OVER_BYTES = 64, 4 << 20


class _Memory(msgspec.Struct, kw_only=True):
    index: str = ""
    tree: str = EMPTY  # of the index
    rules: str = ""
    listing: str = ""
    nested: list[str] = []  # submodules and other repositories
    untracked: set[str] = set()
    unlisted: list[str] = []  # in the index, but no longer part of the checkout
    pending: set[str] = set()  # listed, and not known to match the index
    recent: dict[str, int] = {}  # git compares whole seconds, so these are compared here, by change time
    node_folders: list[str] = []


class Scanner:
    def __init__(self, checkout: Path, store: Store, private: Collection[str]) -> None:
        """`private` names sol-kernel's own state, where that lies inside the checkout."""
        self._checkout, self._store = checkout, store
        self._folder = store.path.parent / "scan"
        self._latest: tuple[int, float, Snapshot] | None = None
        self._private = sorted(private)
        self._private_prefixes = tuple(f"{name}/" for name in private)

    def require_checkout(self) -> None:
        if not self._checkout.is_dir():
            problem = f"The checkout {self._checkout} is gone."
            raise Refusal(
                RefusalCode.CHECKOUT_UNAVAILABLE, problem, "Put it back there. Its episodes and patches are kept."
            )

    def snapshot(self, max_untracked_mb: float) -> Snapshot:
        self.require_checkout()
        if Path.home().resolve().is_relative_to(self._checkout):
            problem = f"{self._checkout} is, or holds, your home folder."
            raise Refusal(RefusalCode.TOO_LARGE, problem, "Attach the project's own folder.")
        asked = time.monotonic_ns()
        self._store.create()
        with disk.Lock(self._folder / "lock"):
            # A scan that began after this call was made has seen all that this one would.
            if self._latest and self._latest[0] > asked and self._latest[1] == max_untracked_mb:
                return self._latest[2]
            began = time.monotonic_ns()
            snapshot = self._scan_and_repair(max_untracked_mb * 1e6)
            self._latest = began, max_untracked_mb, snapshot
        return snapshot

    def repair(self) -> None:
        """Store the checkout's files again, after the store was found damaged."""
        self.snapshot(self._latest[1] if self._latest else Limits().untracked_file_mb)

    def purge(self, keep: Callable[[], Collection[str]]) -> None:
        """Delete all that the store holds beside the trees to `keep`, which are asked for once no scan can start."""
        self._store.create()
        with disk.Lock(self._folder / "lock"):
            self._forget_index()
            upkeep.purge(self._store, keep())

    def _forget_index(self) -> None:
        for file in (self._folder / "memory.json", *self._folder.glob("index-*")):
            file.unlink(missing_ok=True)

    def _scan_and_repair(self, max_bytes: float) -> Snapshot:
        store = self._store
        # A power cut ends the kernel, so each kernel's first scan looks for its traces.
        damaged = store.damage_mark.exists() or (not self._latest and upkeep.has_empty_files(store))
        for _ in range(0 if damaged else _TRIES):  # an editor may replace a file just as it is read
            with suppress(OSError, StoreDamaged):
                snapshot = self._scan_and_remember(max_bytes)
                store.damage_mark.unlink(missing_ok=True)
                return snapshot
        upkeep.drop_damaged(store)
        self._forget_index()
        snapshot = self._scan_and_remember(max_bytes)
        store.damage_mark.unlink(missing_ok=True)
        return snapshot

    def _scan_and_remember(self, max_bytes: float) -> Snapshot:
        memory = disk.load(self._folder / "memory.json", _Memory)
        if not memory or not (self._folder / memory.index).is_file():
            memory = _Memory()
        known = msgspec.to_builtins(memory)
        snapshot = self._scan(memory, max_bytes)
        if msgspec.to_builtins(memory) != known:
            disk.save(self._folder / "memory.json", memory)
            for stale in self._folder.glob("index-*"):
                if stale.name != memory.index:
                    stale.unlink()
        return snapshot

    def _scan(self, memory: _Memory, max_bytes: float) -> Snapshot:
        root, store = self._checkout, self._store
        index = self._folder / memory.index if memory.index else None
        environments = sorted(config.parent.name for config in root.glob("*/pyvenv.cfg"))
        in_git = usergit.repository_of(root) is not None
        with store.start("diff-files", "-z", "--name-only", index=index, files=root) as comparing:
            self._relist(memory, index, in_git, environments, str((max_bytes, self._private)))
            self._review_recent(memory)
            suspects = {*split_names(output_of(comparing)), *memory.pending}
        suspects.difference_update(memory.unlisted)

        kept: dict[str, os.stat_result] = {}
        left_out: dict[str, str] = {}
        masker, now = Masker(), time.time_ns()
        real = functools.cache(lambda folder: os.path.realpath(folder) == folder)
        found = {name: status for name in suspects if (status := _status(os.path.join(root, name), real))}
        loose = sum(s.st_size for name, s in found.items() if name in memory.untracked and s.st_size <= max_bytes)
        if loose > MAX_UNTRACKED_BYTES:
            problem = f"{root} has {loose >> 20:,} MiB of untracked files; the limit is {MAX_UNTRACKED_BYTES >> 20:,}."
            raise Refusal(
                RefusalCode.TOO_LARGE, problem, "Attach the project's own folder, or list data in .gitignore."
            )
        for name, status in found.items():
            if why := self._why_left_out(name, status, name in memory.untracked, max_bytes, masker):
                left_out[name] = why
            else:
                kept[name] = status
        gone = {*memory.unlisted, *(suspects - kept.keys())}

        size = sum(status.st_size for status in kept.values())
        if len(kept) + len(memory.unlisted) > _LAID_OVER_FILES or size > _LAID_OVER_BYTES or not index:
            self._reindex(memory, index, gone, kept, now)
            tree = memory.tree
        else:
            edits: dict[str, Entry | None] = dict.fromkeys(gone)
            edits.update({name: store.put_file(root / name) for name in kept})
            tree = store.edit(memory.tree, edits)
        modules = (f"{folder}node_modules" for folder in memory.node_folders)
        installed = [n for n in (*environments, *modules) if (root / n).is_dir() and not self._holds_folder(tree, n)]
        return Snapshot(tree=tree, left_out=dict(sorted(left_out.items())), installed=tuple(installed))

    def _holds_folder(self, tree: str, name: str) -> bool:
        entry = self._store.lookup(tree, name)
        return entry is not None and stat.S_ISDIR(entry.mode)

    def _relist(self, memory: _Memory, index: Path | None, in_git: bool, environments: list[str], rules: str) -> None:
        """Bring the memory of which files belong to the checkout up to date."""
        root = self._checkout
        skipped = LITTER + ["/" + re.sub(r"([*?\[\\ ])", r"\\\1", name) for name in (*environments, *self._private)]

        @functools.cache
        def listing(folder: str) -> bytes:
            if not folder:
                return usergit.listing(self._store, root, in_git, skipped)
            if not (root / folder).is_dir() or os.path.realpath(root / folder) != str(root / folder):
                return b""
            return usergit.listing(self._store, root / folder, (root / folder / ".git").exists(), LITTER)

        def fingerprint() -> str:
            return ":".join(hashlib.sha1(listing(folder)).hexdigest() for folder in ("", *memory.nested))

        if fingerprint() == memory.listing and rules == memory.rules:
            return
        indexed = set(split_names(self._store.git("ls-files", "-z", index=index)))
        listed: set[str] = set()
        untracked: set[str] = set()
        folders = [""]
        for folder in folders:
            rows = split_names(listing(folder))
            names = {folder + row[2:].rstrip("/") for row in rows}
            untracked.update(folder + row[2:] for row in rows if row[0] == "?")
            maybe = (names - indexed) | {folder + row[2:-1] for row in rows if row[-1] == "/"}
            inner = {name for name in maybe if os.path.lexists(os.path.join(root, name, ".git"))}
            inner = {name for name in inner if not os.path.islink(root / name)}
            folders += sorted(f"{name}/" for name in inner)
            listed |= names - inner
        if self._private:  # git lists what is tracked, whatever it is told to skip
            listed = {name for name in listed if not f"{name}/".startswith(self._private_prefixes)}
        unvetted = untracked - memory.untracked if rules == memory.rules else untracked
        memory.nested, memory.rules, memory.untracked = folders[1:], rules, untracked & listed
        memory.listing = fingerprint()
        memory.unlisted = sorted(indexed - listed)
        memory.pending = (listed - indexed) | ((memory.pending | unvetted) & listed)
        manifests = (name for name in listed if name == "package.json" or name.endswith("/package.json"))
        memory.node_folders = sorted({"", *(name.removesuffix("package.json") for name in manifests)})

    def _review_recent(self, memory: _Memory) -> None:
        now = time.time_ns()
        for name, changed in list(memory.recent.items()):
            status = _status(os.path.join(self._checkout, name), lambda _: True)
            if not status or status.st_ctime_ns != changed:
                memory.pending.add(name)
            elif now - changed < 2e9:
                continue
            del memory.recent[name]

    def _why_left_out(
        self, name: str, status: os.stat_result, untracked: bool, max_bytes: float, masker: Masker
    ) -> str | None:
        if stat.S_ISLNK(status.st_mode):
            return None
        path = self._checkout / name
        if not os.access(path, os.R_OK):
            return "unreadable"
        if name.endswith(".ipynb") and drives_the_work(path):
            return DRIVER
        if untracked and status.st_size > max_bytes:
            return f"untracked and over {max_bytes / 1e6:g} MB"
        if untracked and looks_like_credentials(name, path, masker):
            return "untracked and looks like credentials"
        return None

    def _reindex(
        self, memory: _Memory, old: Path | None, gone: set[str], kept: dict[str, os.stat_result], now: int
    ) -> None:
        index = self._folder / f"index-{secrets.token_hex(4)}"
        git = functools.partial(self._store.git, index=index, files=self._checkout)
        if old:
            shutil.copy2(old, index)
            git("update-index", "--force-remove", "-z", "--stdin", feed=join_names(gone | kept.keys()))
        # A threshold of one byte streams every file into a single pack.
        packing = ["-c", "core.bigFileThreshold=1"] if len(kept) > 200 else []
        git(*packing, "update-index", "--add", "--remove", "--replace", "-z", "--stdin", feed=join_names(sorted(kept)))
        memory.tree = git("write-tree").decode().strip()
        # `recent` does the job of git's own test for racy files, which would read them at every scan.
        os.utime(index, (later := time.time() + 2, later))
        memory.recent.update({name: s.st_ctime_ns for name, s in kept.items() if now - s.st_ctime_ns < 2e9})
        memory.pending = gone.difference(memory.unlisted)
        memory.index, memory.unlisted = index.name, []


def _status(path: str, real: Callable[[str], bool]) -> os.stat_result | None:
    """The status of a file or link that is really at this path."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    ordinary = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
    return status if ordinary and real(os.path.dirname(path)) else None
