"""Shows the readable parts of the user's home folder at their usual places in the sandbox's own."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from sol_kernel.base import disk

# Tools add entries of their own to these, so each stays a writable folder, with a link to each thing that it holds.
_SHARED = {
    ".cache", ".config", ".local", ".local/share", ".local/state", ".cargo", ".npm", "go", "Library", "Library/Caches",
}  # fmt: skip
_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def link_into_home(home: Path, paths: Iterable[str], users_home: Path | None = None) -> None:
    """Link each path that lies in the user's home folder from the same place in `home`. A link grants no access."""
    own_homes = {users_home} if users_home else {Path.home(), Path.home().resolve()}
    targets: dict[Path, Path] = {}
    for path in map(Path, paths):
        for own_home in own_homes:
            if own_home in path.parents:
                targets.update(_links_for(path.relative_to(own_home), path))
    for place, target in targets.items():
        if targets.keys().isdisjoint(place.parents):
            with suppress(OSError):  # the program keeps something of its own there
                _link(home, place, target)


def _links_for(place: Path, target: Path) -> Iterator[tuple[Path, Path]]:
    if place.as_posix() not in _SHARED or not target.is_dir():
        yield place, target
        return
    for child in disk.children(target):
        yield from _links_for(place / child.name, child)


def _link(home: Path, place: Path, target: Path) -> None:
    """Follows no link, since an earlier program could write anything in `home`. Raises OSError if a file is there."""
    with ExitStack() as stack:
        folder = os.open(home, _OPEN_FOLDER)
        stack.callback(os.close, folder)
        for name in place.parent.parts:
            _remove_link(name, folder)
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=folder)
            folder = os.open(name, _OPEN_FOLDER, dir_fd=folder)
            stack.callback(os.close, folder)
        with suppress(OSError):
            if os.readlink(place.name, dir_fd=folder) == str(target):
                return
        _remove_link(place.name, folder)
        os.symlink(target, place.name, dir_fd=folder)


def _remove_link(name: str, folder: int) -> None:
    with suppress(FileNotFoundError):
        if stat.S_ISLNK(os.lstat(name, dir_fd=folder).st_mode):
            os.unlink(name, dir_fd=folder)
