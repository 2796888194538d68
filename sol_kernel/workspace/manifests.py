"""A view's list of the files that it was laid out with, which tells them from those written since."""

from __future__ import annotations

import marshal
import os
import stat
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

_MOST_SECONDS_FOR_A_TICK = 2
_POLL_SECONDS = 0.001

Stamps = dict[str, tuple[int, ...]]  # by path


class ViewDamaged(Exception):
    """The cache lost part of a view, so what was written in it cannot be told from what was lost."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    tree: str
    stamps: Stamps


def stamp(status: os.stat_result) -> tuple[int, ...]:
    """Return what changes whenever a file is written.

    No program can set the inode or the change time. A power cut can empty a file and leave both, hence the size.
    """
    return status.st_ino, status.st_ctime_ns, status.st_size


def read_manifest(slot: Path) -> Manifest:
    """Raises ViewDamaged if it is lost."""
    try:
        tree, stamps = marshal.loads((slot / "manifest").read_bytes())
    except (FileNotFoundError, EOFError, ValueError, TypeError) as error:
        raise ViewDamaged("its list of files is lost") from error
    return Manifest(tree=tree, stamps=stamps)


def write_manifest(slot: Path, manifest: Manifest) -> None:
    """Write it, and return once the file system's clock has passed every stamp.

    A write within the same tick of that clock would look like no write at all.
    """
    path = slot / "manifest"
    path.write_bytes(marshal.dumps((manifest.tree, manifest.stamps)))
    newest_ns = max((changed_ns for _, changed_ns, _ in manifest.stamps.values()), default=0)
    deadline = time.monotonic() + _MOST_SECONDS_FOR_A_TICK
    while path.stat().st_ctime_ns <= newest_ns and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        path.touch()


def walk(folder: Path, enter: Callable[[str], bool]) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the path and status of all but folders, never through a link. `enter` is asked about each subfolder."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        here = os.path.join(folder, prefix)
        if os.stat(here).st_mode & stat.S_IRWXU != stat.S_IRWXU:  # a worker locked it
            os.chmod(here, 0o755)
        with os.scandir(here) as entries:
            for entry in entries:
                path = prefix + entry.name
                status = entry.stat(follow_symlinks=False)
                if not stat.S_ISDIR(status.st_mode):
                    yield path, status
                elif enter(path):
                    pending.append(f"{path}/")
