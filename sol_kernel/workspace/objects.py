"""git's formats for objects, which are written and parsed here to save a process for each."""

from __future__ import annotations

import hashlib
import os
import secrets
import stat
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

FILE = 0o100644
RUNNABLE = 0o100755
LINK = 0o120000
FOLDER = 0o40000
SUBMODULE = 0o160000  # in the user's commits; no stored tree has one

CHUNK_BYTES = 1 << 20
_OID_BYTES = 20
_UNFIT_NAMES = frozenset(("", ".", "..", ".git"))


class Entry(NamedTuple):
    mode: int
    oid: str


def file_or_none(entry: Entry | None) -> Entry | None:
    """Return the entry of a file or a link, and None for a folder's."""
    return entry if entry and entry.mode != FOLDER else None


def stays_in_the_tree(path: str) -> bool:
    """Return whether a path from outside names a file of the checkout, and not one above it or in a .git."""
    return _UNFIT_NAMES.isdisjoint(path.casefold().split("/"))


def loose_path(objects: Path, oid: str) -> Path:
    return objects / oid[:2] / oid[2:]


def mode_of(status: os.stat_result) -> int:
    """Return the mode that a tree gives a regular file."""
    return RUNNABLE if status.st_mode & stat.S_IXUSR else FILE


def id_of(source: IO[bytes], *, kind: str, size: int) -> str:
    """Return the id of an object with the first `size` bytes of `source`. Raises OSError if it has fewer."""
    hasher = hashlib.sha1()
    for chunk in _chunks(source, kind=kind, size=size):
        hasher.update(chunk)
    return hasher.hexdigest()


def write_loose(objects: Path, source: IO[bytes], *, kind: str, size: int) -> str:
    """Store the first `size` bytes of `source`, and return the object's id. Raises OSError if it has fewer."""
    oid = id_of(source, kind=kind, size=size)
    with suppress(FileNotFoundError):
        if loose_path(objects, oid).stat().st_size:  # a power cut leaves it empty
            return oid

    draft = objects / f"tmp_{secrets.token_hex(8)}"
    hasher = hashlib.sha1()  # hashed again as it is written, in case the file changed in between
    packer = zlib.compressobj(zlib.Z_BEST_SPEED)
    try:
        with draft.open("wb") as file:
            for chunk in _chunks(source, kind=kind, size=size):
                hasher.update(chunk)
                file.write(packer.compress(chunk))
            file.write(packer.flush())
        oid = hasher.hexdigest()
        final = loose_path(objects, oid)
        final.parent.mkdir(exist_ok=True)
        draft.replace(final)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    return oid


def _chunks(source: IO[bytes], *, kind: str, size: int) -> Iterator[bytes]:
    """Yield the object's header, then its bytes."""
    source.seek(0)
    yield f"{kind} {size}\0".encode()
    for left in range(size, 0, -CHUNK_BYTES):
        wanted = min(left, CHUNK_BYTES)
        chunk = source.read(wanted)
        if len(chunk) < wanted:
            raise OSError("a file shrank while it was being read")
        yield chunk


def parse_tree(data: bytes) -> dict[str, Entry]:
    """Return a tree's entries by name. Each is stored as its mode, a space, its name, a NUL and its id."""
    entries = {}
    position = 0
    while position < len(data):
        name_end = data.index(b"\0", position)
        mode, name = data[position:name_end].split(b" ", 1)
        oid_start = name_end + 1
        position = oid_start + _OID_BYTES
        entries[os.fsdecode(name)] = Entry(int(mode, 8), data[oid_start:position].hex())
    return entries


def format_tree(entries: Mapping[str, Entry]) -> bytes:
    """Return the bytes of the tree that has these entries."""
    rows = {}
    for name, entry in entries.items():
        encoded = os.fsencode(name)
        # git sorts a folder as if its name ended in a slash.
        sort_key = encoded + b"/" if entry.mode == FOLDER else encoded
        rows[sort_key] = b"%o %s\0%s" % (entry.mode, encoded, bytes.fromhex(entry.oid))
    return b"".join(rows[sort_key] for sort_key in sorted(rows))
