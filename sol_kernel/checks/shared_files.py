"""Lets the copies of one folder share their unchanged files, as hard links.

A file's change time shows that nobody has written to it, but making or removing a link moves that time too. So the
copies that share files, a *family*, keep one table of the change time that each file should have now.
"""

from __future__ import annotations

import hashlib
import os
import secrets
import shutil
import stat
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from sol_kernel.base import disk

_BLOCK_BYTES = 512
_SECOND_NS = 1_000_000_000
_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2 * _SECOND_NS  # of a file system that keeps whole seconds


class _Known(msgspec.Struct, array_like=True, gc=False, kw_only=True):
    changed_ns: int
    links: int
    content: str  # its SHA-256
    original: str  # the stamp of the user's file, when that last had this content


_TABLE_DECODER = msgspec.msgpack.Decoder(dict[int, _Known])


class Family:
    """The table, by inode. Get one from `Families`, which locks it and saves it."""

    def __init__(self, table: dict[int, _Known]) -> None:
        self.table = table
        self.is_edited = False

    def holds(self, folder: Path, entries: Iterable[tuple[str, os.stat_result]]) -> bool:
        """Whether each file among these entries of a copy is as it was written."""
        files = ((name, status) for name, status in entries if stat.S_ISREG(status.st_mode))
        return all(self._sound(f"{folder}/{name}", status) for name, status in files)

    def add(self, original: str, status: os.stat_result, copy: str, *, earlier: str | None, same_time: bool) -> str:
        """Make `copy` of the user's file `original`, and return its SHA-256.

        It is a link to `earlier` if that has the same bytes and mode, and with `same_time` the same modification time.
        """
        self.is_edited = True
        if earlier:
            with suppress(OSError):  # it is gone, or this file system has no links
                if content := self._link(original, status, copy, earlier=earlier, same_time=same_time):
                    return content
        shutil.copy2(original, copy)
        written = os.lstat(copy)
        content = _sha256_of(copy)
        known = _Known(changed_ns=written.st_ctime_ns, links=1, content=content, original=_settled_stamp(status))
        self.table[written.st_ino] = known
        return content

    def _link(self, original: str, status: os.stat_result, copy: str, *, earlier: str, same_time: bool) -> str | None:
        before = os.lstat(earlier)
        if (before.st_mode, before.st_size) != (status.st_mode, status.st_size):
            return None
        if same_time and before.st_mtime_ns != status.st_mtime_ns:
            return None
        known = self._sound(earlier, before)
        if not known:
            return None
        if known.original != _stamp(status):
            if _sha256_of(original) != known.content:
                return None
            known.original = _settled_stamp(status)
            return self._link_if_sound(earlier, os.lstat(earlier), copy)  # reading took time
        return self._link_if_sound(earlier, before, copy)

    def _link_if_sound(self, earlier: str, before: os.stat_result, copy: str) -> str | None:
        known = self._sound(earlier, before)
        if not known:
            return None
        os.link(earlier, copy)
        self._note_links(before, os.lstat(copy))
        return known.content

    def unlink(self, path: str) -> int:
        """Remove one name of a file, and return the bytes that this frees."""
        self.is_edited = True
        before = os.lstat(path)
        if before.st_nlink == 1 or not stat.S_ISREG(before.st_mode) or not self._sound(path, before):
            os.unlink(path)
            self.table.pop(before.st_ino, None)
            return before.st_blocks * _BLOCK_BYTES if before.st_nlink == 1 else 0
        fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        try:
            os.unlink(path)
            self._note_links(before, os.fstat(fd))
        finally:
            os.close(fd)
        return 0

    def _note_links(self, before: os.stat_result, after: os.stat_result) -> None:
        """Accept the change time that we caused, unless the file was also written in that moment."""
        if _apart_from_links(before) != _apart_from_links(after):
            del self.table[before.st_ino]
            return
        known = self.table[before.st_ino]
        known.changed_ns = after.st_ctime_ns
        known.links = after.st_nlink

    def _sound(self, path: str, status: os.stat_result) -> _Known | None:
        """What is known of a file, or None if it may have been written to."""
        known = self.table.get(status.st_ino)
        if not known or known.changed_ns == status.st_ctime_ns:
            return known
        self.is_edited = True
        # A crash, a backup or a cleaner can make or remove links that the table lacks. Then only the bytes can tell.
        with suppress(OSError):
            if known.links != status.st_nlink and _sha256_of(path) == known.content:
                known.changed_ns = status.st_ctime_ns
                known.links = status.st_nlink
                return known
        del self.table[status.st_ino]
        return None


class Families:
    """The tables of all families. A *holder* is the folder that has one copy in it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def enrol(self, holder: Path, *, beside: Path | None) -> None:
        """Make a holder, in the family of another or else in a new one."""
        name = self._name_of(beside) if beside else None
        disk.make_folder(holder)
        disk.save(self._membership(holder), name or secrets.token_hex(8))

    @contextmanager
    def of(self, holder: Path) -> Iterator[Family]:
        """Lock the holder's family. If its table is lost or damaged, no file is known."""
        name = self._name_of(holder)
        if not name:
            yield Family({})
            return
        path = self._folder / "families" / name
        with disk.Lock(self._folder / "locks" / f"family-{name}"):
            family = Family(_load(path))
            try:
                yield family
            finally:
                if family.is_edited:
                    _save(path, family.table)

    def remove(self, holder: Path) -> int:
        """Delete a holder and leave its family sound. Returns the bytes freed."""
        freed = 0
        with self.of(holder) as family:
            for folder, _, names in os.walk(holder):
                for name in names:
                    with suppress(OSError):
                        freed += family.unlink(f"{folder}/{name}")
            with suppress(FileNotFoundError):
                self._membership(holder).unlink()
            disk.remove(holder)
        return freed

    def _membership(self, holder: Path) -> Path:
        """The file that names the holder's family. It goes by the inode, since a holder is renamed."""
        return self._folder / "members" / str(holder.stat().st_ino)

    def _name_of(self, holder: Path) -> str | None:
        with suppress(OSError):
            name = disk.load(self._membership(holder), str)
            if name and name.isalnum():
                return name
        return None


def _load(path: Path) -> dict[int, _Known]:
    try:
        return _TABLE_DECODER.decode(zlib.decompress(path.read_bytes()))
    except (OSError, zlib.error, msgspec.DecodeError):
        return {}


def _save(path: Path, table: dict[int, _Known]) -> None:
    if not table:
        path.unlink(missing_ok=True)
        return
    disk.make_folder(path.parent)
    draft = path.with_suffix(".draft")
    draft.write_bytes(zlib.compress(msgspec.msgpack.encode(table), level=0))  # only for the checksum
    draft.replace(path)


def _sha256_of(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _apart_from_links(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_dev} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"


def _settled_stamp(status: os.stat_result) -> str:
    """Empty for a file so new that another write could leave its stamp as it is."""
    tick = _TICK_NS if status.st_ctime_ns % _SECOND_NS else _COARSE_TICK_NS
    return _stamp(status) if time.time_ns() - status.st_ctime_ns > tick else ""
