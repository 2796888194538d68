"""Keeps git's listings of a large checkout for as long as nothing that they depend on has changed.

They depend on the names in each folder that git enters, on the ignore files, and on the user's index and settings.
To look at those takes a call for each folder, where git matches every file with every rule. What a file holds is no
part of a listing: each scan still compares that.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sol_kernel.workspace import usergit
from sol_kernel.workspace.file_systems import is_local
from sol_kernel.workspace.ignores import is_litter
from sol_kernel.workspace.manifests import Stamp, stamp
from sol_kernel.workspace.store import join_names, split_names

T = TypeVar("T")

FEWEST_FILES = 500
_SETTINGS = ("config", "--list", "--show-origin", "-z")  # an origin, then a setting, and so on
_MOST_NAMES_PER_FILE = 4  # else git passes over much that we would enter, such as a submodule's build
_NS_PER_SECOND = 10**9
_TICK_NS = 50_000_000  # within one tick of the file system's clock, a second change leaves no trace
_COARSE_TICK_NS = 2 * _NS_PER_SECOND  # where times are whole seconds


class _Folder(NamedTuple):
    stamp: Stamp
    mode: int
    names: dict[str, tuple[bool, bool]]  # whether each is a folder, and whether it is a link


class _Unfit(Exception):
    """The checkout is not of a kind whose listings can be kept."""


@dataclass(kw_only=True)
class _Sources:
    """What the listings were made from."""

    folders: dict[str, _Folder] = field(default_factory=dict)
    files: dict[str, Stamp | None] = field(default_factory=dict)


class KeptListings:
    """Each scan calls `begin`, then `get` for each listing, and may then `keep`. One scan runs at a time."""

    def __init__(self, checkout: Path) -> None:
        self._checkout = checkout
        self._listings: dict[Hashable, Any] = {}
        self._sources: _Sources | None = None
        self._settings: tuple[Path | None, str | None] | None = None
        self._began_ns = 0
        self._checking = threading.Lock()
        self._are_checked = False
        self._is_unfit = False

    def begin(self) -> None:
        self._began_ns = time.time_ns()
        self._are_checked = False

    def _check(self) -> None:
        """Forget the listings, unless they still hold. It waits for the first `get`, so that git works beside it."""
        with self._checking:
            if self._are_checked:
                return
            if not self._sources or not _still_hold(self._sources) or self._read_settings() != self._settings:
                self._listings = {}
                self._sources = None
            self._are_checked = True

    def get(self, key: Hashable, ask_git: Callable[[], T]) -> T:
        self._check()
        if key not in self._listings:
            self._sources = None
            self._listings[key] = ask_git()
        listing: T = self._listings[key]
        return listing

    def keep(self, ignored: Collection[str], files: int) -> None:
        """Note what new listings were made from. `files` is how many they list."""
        if self._sources or self._is_unfit or files < FEWEST_FILES:
            return
        try:
            self._settings = self._read_settings()
            sources = _Sources(files={str(path): _stamp_of(path) for path in self._outer_files()})
            self._survey(sources, self._never_entered(ignored), most_names=files * _MOST_NAMES_PER_FILE)
            stamps = [folder.stamp for folder in sources.folders.values()]
            stamps += [mark or _stamp_above(Path(path)) for path, mark in sources.files.items()]
            if all(_is_older(changed_ns, self._began_ns) for _, changed_ns, _ in stamps):
                self._sources = sources
        except _Unfit:
            self._is_unfit = True
        except OSError:  # a folder went, or cannot be read
            pass

    def _read_settings(self) -> tuple[Path | None, str | None]:
        return usergit.repository_of(self._checkout), usergit.ask(self._checkout, *_SETTINGS)

    def _outer_files(self) -> list[Path]:
        """The index, and the files of rules and of settings that lie outside the checkout's folders."""
        top, settings = self._settings or (None, None)
        index = usergit.ask(self._checkout, "rev-parse", "--git-path", "index") if top else None
        if not top or not index or settings is None or not is_local(self._checkout):
            raise _Unfit
        origins = {row.removeprefix("file:") for row in settings.split("\0")[::2] if row.startswith("file:")}
        files = [self._checkout / index, *(top / origin for origin in origins)]
        if not (top / ".git").is_dir():
            files.append(top / ".git")
        return files + [file.path for file in usergit.outer_ignore_files(self._checkout)]

    def _never_entered(self, ignored: Collection[str]) -> set[str]:
        """The folders that a rule ignores. git also lists some only because all that they hold now is ignored."""
        folders = {path for path in ignored if path.endswith("/")}
        litter = set(filter(is_litter, folders))
        # With "./", no name is taken for a pathspec's magic.
        doubtful = join_names(f"./{path.removesuffix('/')}" for path in folders - litter)
        answer = b""
        if doubtful:
            answer, _ = usergit.start(self._checkout, "check-ignore", "-z", "--stdin").communicate(doubtful)
        ruled_out = {path.removeprefix("./") + "/" for path in split_names(answer)}
        return {f"{self._checkout}/{path}" for path in (".git/", *litter, *ruled_out)}

    def _survey(self, sources: _Sources, never_entered: set[str], *, most_names: int) -> None:
        device = os.stat(self._checkout).st_dev
        names = 0
        pending = [f"{self._checkout}/"]
        while pending:
            path = pending.pop()
            found = _names_in(path)
            status = os.lstat(path)  # after the names, so that it shows any change to them
            names += len(found)
            if names > most_names or status.st_dev != device:
                raise _Unfit
            sources.folders[path] = _Folder(stamp(status), status.st_mode, found)
            if ".gitignore" in found:
                sources.files[f"{path}.gitignore"] = _stamp_of(f"{path}.gitignore")
            if not path.endswith("/.git/"):  # its own names say whether the folder above is a repository
                inner = (f"{path}{name}/" for name, (is_folder, _) in found.items() if is_folder)
                pending += [folder for folder in inner if folder not in never_entered]


def _is_older(changed_ns: int, than_ns: int) -> bool:
    tick_ns = _TICK_NS if changed_ns % _NS_PER_SECOND else _COARSE_TICK_NS
    return changed_ns + tick_ns < than_ns


def _stamp_of(path: Path | str) -> Stamp | None:
    try:
        return stamp(os.stat(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def _stamp_above(missing: Path) -> Stamp:
    """Return the stamp of the nearest folder, which shows whether the file has only just been removed."""
    return next(filter(None, map(_stamp_of, missing.parents)))


def _names_in(folder: str) -> dict[str, tuple[bool, bool]]:
    with os.scandir(folder) as entries:
        return {entry.name: (entry.is_dir(follow_symlinks=False), entry.is_symlink()) for entry in entries}


def _still_hold(sources: _Sources) -> bool:
    try:
        for path, folder in sources.folders.items():
            status = os.lstat(path)
            # A save replaces a file, which changes its folder's stamp and no name.
            if stamp(status) != folder.stamp and (status.st_mode != folder.mode or _names_in(path) != folder.names):
                return False
        return all(_stamp_of(path) == mark for path, mark in sources.files.items())
    except OSError:
        return False
