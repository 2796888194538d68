"""Finds what a confined program has written, and deletes the bulk of it."""

from __future__ import annotations

import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sol_kernel.domain.filekinds import is_code

ENTRY_BYTES = 4096  # the least that a file or a folder counts for, since a disk holds only so many
_BLOCK_BYTES = 512
_IN_MEMORY = ("/memfd:", "/dev/", "/SYSV")  # how Linux names open files that are on no disk


class Amount(NamedTuple):
    """Of each of the two things that a disk can run out of."""

    size: int
    entries: int


class _Entry(NamedTuple):
    folder: str
    folder_fd: int  # open only until the walk goes on
    name: str
    status: os.stat_result


def _size_of(status: os.stat_result) -> int:
    return max(ENTRY_BYTES, status.st_blocks * _BLOCK_BYTES)


def _changed_since(folders: Sequence[Path], since_ns: int) -> Iterator[_Entry]:
    """Yields each folder after its contents. It follows no link, even one that is swapped in meanwhile."""
    for top in folders:
        with suppress(OSError, RecursionError):
            for folder, subfolders, files, fd in os.fwalk(top, topdown=False):
                for name in (*files, *subfolders):
                    with suppress(OSError):
                        status = os.lstat(name, dir_fd=fd)
                        if status.st_ctime_ns > since_ns:  # which no program can set back
                            yield _Entry(folder, fd, name, status)


def deleted_but_open(pids: Iterable[int]) -> Iterator[os.stat_result]:
    """Yields the files that these processes hold open under no name. Only Linux tells of them."""
    for pid in pids:
        with suppress(OSError):
            for number in os.listdir(f"/proc/{pid}/fd"):
                link = f"/proc/{pid}/fd/{number}"
                with suppress(OSError):
                    status = os.stat(link)
                    is_deleted = stat.S_ISREG(status.st_mode) and not status.st_nlink
                    if is_deleted and not os.readlink(link).startswith(_IN_MEMORY):
                        yield status


def written_since(folders: Sequence[Path], since_ns: int, nameless: Iterable[os.stat_result]) -> Amount:
    """Returns what was written in these folders, together with some files that have no name."""
    sizes = {entry.status.st_ino: _size_of(entry.status) for entry in _changed_since(folders, since_ns)}
    sizes |= {status.st_ino: _size_of(status) for status in nameless}
    return Amount(size=sum(sizes.values()), entries=len(sizes))


def delete_bulk(folders: Sequence[Path], since_ns: int, *, room: int, workspace: Path) -> None:
    """Delete all but `room` bytes of what was written.

    What is likeliest to be an edit goes last: a file in the workspace, then one of code, then a small one with few
    beside it.
    """
    found = list(_changed_since(folders, since_ns))
    crowds = Counter(entry.folder for entry in found)

    def rank(entry: _Entry) -> tuple[bool, bool, int]:
        is_outside = not f"{entry.folder}/".startswith(f"{workspace}/")
        return is_outside, not is_code(entry.name), _size_of(entry.status) * crowds[entry.folder]

    kept = set()
    for entry in sorted(found, key=rank):
        if _size_of(entry.status) <= room:
            room -= _size_of(entry.status)
            kept.add(entry.status.st_ino)
    for entry in _changed_since(folders, since_ns):
        if entry.status.st_ino in kept:
            continue
        with suppress(OSError):  # such as a folder with something left in it
            if stat.S_ISDIR(entry.status.st_mode):
                os.rmdir(entry.name, dir_fd=entry.folder_fd)
            elif not stat.S_ISCHR(entry.status.st_mode):  # an overlay's record of a deletion
                os.unlink(entry.name, dir_fd=entry.folder_fd)
