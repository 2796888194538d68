"""Keeps a scan's memory of which files belong to the checkout up to date."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from sol_kernel.workspace import usergit
from sol_kernel.workspace.ignores import LITTER
from sol_kernel.workspace.kept_listings import KeptListings
from sol_kernel.workspace.scan_environments import python_folders
from sol_kernel.workspace.scan_memory import ScanMemory
from sol_kernel.workspace.store import Store, split_names

_SPECIAL_IN_A_PATTERN = re.compile(r"([*?\[\\ ])")
_NODE_MANIFEST = "package.json"


@dataclass(kw_only=True)
class _Files:
    listed: set[str] = field(default_factory=set)
    untracked: set[str] = field(default_factory=set)
    nested: list[str] = field(default_factory=list)


class Lister:
    """Serves one scan: it asks git for each repository's listing only once."""

    def __init__(
        self,
        checkout: Path,
        store: Store,
        kept: KeptListings,
        *,
        environments: Collection[str],
        private: Collection[str],
    ) -> None:
        self._checkout = checkout
        self._store = store
        self._kept = kept
        self._in_git = usergit.repository_of(checkout) is not None
        self._private_prefixes = tuple(f"{name}/" for name in private)
        self._unwanted = (*environments, *private)
        self._listings: dict[str, bytes] = {}

    def update(self, memory: ScanMemory, *, index: Path | None, rules: str) -> None:
        """Record which files are listed now, and mark as pending those that the index cannot vouch for."""
        same_rules = rules == memory.rules
        if self._fingerprint(memory.nested) == memory.listing and same_rules:
            return
        indexed = set(split_names(self._store.git("ls-files", "-z", index=index)))
        files = self._files(indexed)
        unvetted = files.untracked - memory.untracked if same_rules else files.untracked
        # Nothing follows a file while it is unlisted, so one that comes back may differ in a way that git misses.
        doubted = memory.pending.union(unvetted, memory.unlisted)

        memory.rules = rules
        memory.nested = files.nested
        memory.listing = self._fingerprint(files.nested)
        memory.untracked = files.untracked & files.listed
        memory.unlisted = sorted(indexed - files.listed)
        memory.pending = (files.listed - indexed) | (doubted & files.listed)
        memory.files = len(files.listed)
        memory.node_folders = _node_folders(files.listed)
        memory.python_folders = python_folders(files.listed)

    def _fingerprint(self, nested: list[str]) -> str:
        return ":".join(hashlib.sha1(self._listing(folder)).hexdigest() for folder in ("", *nested))

    def _listing(self, folder: str) -> bytes:
        """Return git's listing of a nested repository, or of the checkout itself for ""."""
        if folder not in self._listings:
            self._listings[folder] = self._ask_git(folder)
        return self._listings[folder]

    def _ask_git(self, folder: str) -> bytes:
        if not folder:
            skipped = self._skipped_in("")
            ask = partial(usergit.listing, self._store, self._checkout, in_git=self._in_git, skipped=skipped)
            return self._kept.get(tuple(skipped), ask)
        path = self._checkout / folder
        if not path.is_dir() or os.path.realpath(path) != str(path):
            return b""
        return usergit.listing(self._store, path, in_git=(path / ".git").exists(), skipped=self._skipped_in(folder))

    def _skipped_in(self, folder: str) -> list[str]:
        below = [name.removeprefix(folder) for name in self._unwanted if name.startswith(folder)]
        return LITTER + [_pattern_for(name) for name in below]

    def _files(self, indexed: set[str]) -> _Files:
        """Return the files of the checkout, with those of every repository inside it."""
        files = _Files()
        folders = [""]
        for folder in folders:  # grows as nested repositories are found
            names = set()
            shown_as_folders = set()
            for row in split_names(self._listing(folder)):
                name = folder + row[usergit.TAG_LENGTH :]
                if row.startswith(usergit.UNTRACKED_TAG):
                    files.untracked.add(name)
                if name.endswith("/"):
                    name = name.removesuffix("/")
                    shown_as_folders.add(name)
                names.add(name)
            # A submodule is listed like a file. Looking only at names that the index lacks saves a call for each file.
            candidates = (names - indexed) | shown_as_folders
            repositories = set(filter(self._is_repository, candidates))
            folders += sorted(f"{name}/" for name in repositories)
            files.listed |= names - repositories
        if self._private_prefixes:  # git lists what is tracked, whatever it is told to skip
            files.listed = {name for name in files.listed if not f"{name}/".startswith(self._private_prefixes)}
        files.nested = folders[1:]
        return files

    def _is_repository(self, name: str) -> bool:
        path = f"{self._checkout}/{name}"
        return os.access(f"{path}/.git", os.F_OK, follow_symlinks=False) and not os.path.islink(path)


def _pattern_for(path: str) -> str:
    """Return the ignore pattern that matches this path alone."""
    return "/" + _SPECIAL_IN_A_PATTERN.sub(r"\\\1", path)


def _node_folders(listed: set[str]) -> list[str]:
    """Return the root, as "", and each folder that has a package.json, with a final slash."""
    manifests = (name for name in listed if name.endswith(f"/{_NODE_MANIFEST}"))
    return sorted({"", *(name.removesuffix(_NODE_MANIFEST) for name in manifests)})
