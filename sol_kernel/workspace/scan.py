"""One scan, which records the checkout's working bytes as a tree in the private store.

A private index says cheaply which files may have changed. It is rewritten only when many have; a few are
laid over its tree each time.
"""

from __future__ import annotations

import functools
import os
import secrets
import shutil
import stat
import time
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.masking import Masker
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.trees import LeftOut, Snapshot
from sol_kernel.workspace.first_index import write_first_index
from sol_kernel.workspace.ignores import drives_the_work, is_a_review_page, looks_like_credentials
from sol_kernel.workspace.kept_listings import KeptListings
from sol_kernel.workspace.objects import FOLDER, Entry
from sol_kernel.workspace.scan_environments import environments_in
from sol_kernel.workspace.scan_listing import Lister
from sol_kernel.workspace.scan_memory import ScanMemory
from sol_kernel.workspace.store import Store, join_names, output_of, split_names

_MEMORY_VERSION = 2  # a memory from before `python_folders` must list the files again
_MEGABYTE = 1e6
_MEBIBYTE = 1 << 20
MAX_UNTRACKED_BYTES = 4096 * _MEBIBYTE
_MOST_FILES_LAID_OVER = 64
_MOST_BYTES_LAID_OVER = 4 * _MEBIBYTE
_MOST_LOOSE_OBJECTS = 200
# git compares times in whole seconds. For this long after a write, a file's change time is compared here instead.
_RECENT_SECONDS = 2
_RECENT_NS = _RECENT_SECONDS * 10**9

_Statuses = dict[str, os.stat_result]  # by path


@dataclass(frozen=True, kw_only=True)
class Scan:
    checkout: Path
    store: Store
    index_folder: Path
    private: list[str]
    max_untracked_mb: float
    memory: ScanMemory
    listings: KeptListings

    @property
    def _max_untracked_bytes(self) -> float:
        return self.max_untracked_mb * _MEGABYTE

    @property
    def _index(self) -> Path | None:
        return self.index_folder / self.memory.index if self.memory.index else None

    def run(self) -> Snapshot:
        """Return the snapshot, and bring `memory` up to date. Raises a Refusal if the checkout is too large."""
        known = environments_in(self.checkout, self.memory.python_folders)
        listed_before = self.memory.python_folders
        suspects = self._suspects(known)
        environments = known
        if self.memory.python_folders != listed_before:  # only a listing shows where the manifests are
            environments = environments_in(self.checkout, self.memory.python_folders)
        if environments != known:
            suspects = self._suspects(environments)
        began_ns = time.time_ns()
        found = self._files_among(suspects)
        self._require_few_untracked_bytes(found)

        masker = Masker()
        kept: _Statuses = {}
        left_out: dict[str, str] = {}
        for name, status in found.items():
            if why := self._why_left_out(name, status, masker):
                left_out[name] = why
            else:
                kept[name] = status
        gone = (suspects - kept.keys()).union(self.memory.unlisted)

        if self._needs_new_index(kept):
            self._reindex(gone=gone, kept=kept, began_ns=began_ns)
            tree = self.memory.tree
        else:
            tree = self._lay_over_index(gone=gone, kept=kept)
        installed = self._installed_folders(tree, environments)
        return Snapshot(tree=tree, left_out=dict(sorted(left_out.items())), installed=installed)

    def _suspects(self, environments: list[str]) -> set[str]:
        """Return the listed files that may differ from the index."""
        lister = Lister(self.checkout, self.store, self.listings, environments=environments, private=self.private)
        rules = str((self._max_untracked_bytes, self.private, _MEMORY_VERSION))
        # git compares the files with the index while we list them.
        with self.store.start("diff-files", "-z", "--name-only", index=self._index, files=self.checkout) as comparing:
            lister.update(self.memory, index=self._index, rules=rules)
            self._review_recent()
            changed = split_names(output_of(comparing))
        return self.memory.pending.union(changed).difference(self.memory.unlisted)

    def _review_recent(self) -> None:
        """Mark as pending each recent file that was written again, and forget those that git can now judge."""
        memory = self.memory
        now_ns = time.time_ns()
        for name, changed_ns in list(memory.recent.items()):
            if self._was_written_since(name, changed_ns):
                memory.pending.add(name)
                del memory.recent[name]
            elif now_ns - changed_ns >= _RECENT_NS:
                del memory.recent[name]

    def _was_written_since(self, name: str, changed_ns: int) -> bool:
        status = _file_status(f"{self.checkout}/{name}")
        return not status or status.st_ctime_ns != changed_ns

    def _files_among(self, names: set[str]) -> _Statuses:
        """Return the status of each name that is a file or a link, and does not lie behind a link."""

        @functools.cache
        def is_real(folder: str) -> bool:
            return os.path.realpath(folder) == folder

        found = {}
        for name in names:
            path = f"{self.checkout}/{name}"
            status = _file_status(path)
            if status and is_real(path.rpartition("/")[0]):
                found[name] = status
        return found

    def _require_few_untracked_bytes(self, found: _Statuses) -> None:
        limit_for_one = self._max_untracked_bytes
        sizes = (status.st_size for name, status in found.items() if name in self.memory.untracked)
        total = sum(size for size in sizes if size <= limit_for_one)
        if total > MAX_UNTRACKED_BYTES:
            problem = (
                f"{self.checkout} has {total // _MEBIBYTE:,} MiB of untracked files; "
                f"the limit is {MAX_UNTRACKED_BYTES // _MEBIBYTE:,}."
            )
            remedy = "Attach the project's own folder, or list data in .gitignore."
            raise Refusal(RefusalCode.TOO_LARGE, problem, remedy)

    def _why_left_out(self, name: str, status: os.stat_result, masker: Masker) -> str | None:
        """Return why the file stays out of the snapshot, or None if it goes in."""
        if stat.S_ISLNK(status.st_mode):
            return None
        if not os.access(f"{self.checkout}/{name}", os.R_OK):  # a Path for each of many files would be slow
            return LeftOut.UNREADABLE
        if name.endswith(".ipynb") and drives_the_work(self.checkout / name):
            return LeftOut.DRIVER
        if name.endswith(".html") and is_a_review_page(self.checkout / name):
            return LeftOut.DRIVER
        if name not in self.memory.untracked:
            return None
        if status.st_size > self._max_untracked_bytes:
            return f"untracked and over {self.max_untracked_mb:g} MB"
        if looks_like_credentials(name, self.checkout / name, masker):
            return LeftOut.CREDENTIALS
        return None

    def _needs_new_index(self, kept: _Statuses) -> bool:
        files = len(kept) + len(self.memory.unlisted)
        size = sum(status.st_size for status in kept.values())
        return not self._index or files > _MOST_FILES_LAID_OVER or size > _MOST_BYTES_LAID_OVER

    def _lay_over_index(self, *, gone: set[str], kept: _Statuses) -> str:
        """Return the index's tree without the `gone` files and with the `kept` ones."""
        tree = self.memory.tree
        # git goes on listing a tracked file after a folder took its name. Removing that name would remove the folder.
        edits: dict[str, Entry | None] = {name: None for name in gone if not self._holds_folder(tree, name)}
        for name in kept:
            edits[name] = self.store.put_file(self.checkout / name)
        return self.store.edit(tree, edits)

    def _reindex(self, *, gone: set[str], kept: _Statuses, began_ns: int) -> None:
        """Write a new index, without the `gone` files and with the `kept` ones. The old one stays as it is."""
        memory = self.memory
        index = self.index_folder / f"index-{secrets.token_hex(4)}"
        git = functools.partial(self.store.git, index=index, files=self.checkout)
        packed: set[str] = set()
        if self._index:
            shutil.copy2(self._index, index)
            git("update-index", "--force-remove", "-z", "--stdin", feed=join_names(gone | kept.keys()))
        elif len(kept) > _MOST_LOOSE_OBJECTS:
            packed = write_first_index(self.store, index, self.checkout, kept, memory.nested)
        unstored = sorted(kept.keys() - packed)
        # A threshold of one byte streams every file into a single pack.
        packing = ["-c", "core.bigFileThreshold=1"] if len(unstored) > _MOST_LOOSE_OBJECTS else []
        git(*packing, "update-index", "--add", "--remove", "--replace", "-z", "--stdin", feed=join_names(unstored))
        memory.tree = git("write-tree").decode().strip()

        # git would read each file that is as new as the index at every scan. `recent` guards those files more cheaply.
        later = time.time() + _RECENT_SECONDS
        os.utime(index, (later, later))
        memory.pending = gone.difference(memory.unlisted)
        for name, status in kept.items():
            if self._was_written_since(name, status.st_ctime_ns):  # while git read it
                memory.pending.add(name)
            elif began_ns - status.st_ctime_ns < _RECENT_NS:
                memory.recent[name] = status.st_ctime_ns
        memory.unlisted = []
        memory.index = index.name

    def _installed_folders(self, tree: str, environments: list[str]) -> tuple[str, ...]:
        """Return the folders of dependencies that the checkout has, and the tree does not."""
        modules = [f"{folder}node_modules" for folder in self.memory.node_folders]
        present = (name for name in environments + modules if (self.checkout / name).is_dir())
        return tuple(name for name in present if not self._holds_folder(tree, name))

    def _holds_folder(self, tree: str, name: str) -> bool:
        entry = self.store.lookup(tree, name)
        return entry is not None and entry.mode == FOLDER


def _file_status(path: str) -> os.stat_result | None:
    """Return the status of a regular file or a link, or None if neither is at the path."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    is_storable = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
    return status if is_storable else None
