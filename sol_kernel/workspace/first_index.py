"""Starts the private index with the files whose bytes the user's git has packed.

The index is written here because git hashes several times more slowly than hashlib does.
"""

from __future__ import annotations

import hashlib
import os
import stat
import struct
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sol_kernel.workspace import user_packs
from sol_kernel.workspace.objects import id_of, mode_of, stays_in_the_tree
from sol_kernel.workspace.store import Store

# As in gitformat-index(5), version 2.
_HEADER = struct.Struct(">4sII")  # a signature, the version and the number of entries
_ENTRY = struct.Struct(">10I20sH")  # the status, the object's id, and the length of the name that follows
_VERSION = 2
_LONG_NAME = 0xFFF  # stands for any greater length too
_ALIGNMENT = 8
_LOW_32_BITS = 0xFFFFFFFF
_NS_PER_SECOND = 10**9
_LARGE_BYTES = 64 << 10


def write_first_index(
    store: Store, index: Path, checkout: Path, files: Mapping[str, os.stat_result], nested: Iterable[str]
) -> set[str]:
    """Store and index those of the files that the packs hold, and return their names. With none, write no index."""
    packs = user_packs.pack_folders(checkout / folder for folder in ("", *nested))
    if not packs:
        return set()
    oids = _hash(checkout, files)
    lacking = user_packs.copy_objects(store, oids.values(), packs)
    names = sorted((name for name, oid in oids.items() if oid not in lacking), key=os.fsencode)
    entries = (_entry(name, files[name], oids[name]) for name in names)
    data = _HEADER.pack(b"DIRC", _VERSION, len(names)) + b"".join(entries)
    index.write_bytes(data + hashlib.sha1(data).digest())
    return set(names)


def _hash(checkout: Path, files: Mapping[str, os.stat_result]) -> dict[str, str]:
    """Return the id of each file's working bytes. Links, odd names and files that cannot be read are left to git."""
    # Small files keep Python busy, and large ones do not. So two threads gain only if they are divided in this way.
    large = {name: status for name, status in files.items() if status.st_size >= _LARGE_BYTES}
    small = {name: status for name, status in files.items() if name not in large}
    with ThreadPoolExecutor(1) as beside:
        of_large = beside.submit(_hash_in_turn, checkout, large)
        return _hash_in_turn(checkout, small) | of_large.result()


def _hash_in_turn(checkout: Path, files: Mapping[str, os.stat_result]) -> dict[str, str]:
    oids = {}
    for name in sorted(files):
        status = files[name]
        if not stat.S_ISREG(status.st_mode) or (".git" in name.casefold() and not stays_in_the_tree(name)):
            continue
        try:
            with open(os.open(f"{checkout}/{name}", os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
                oids[name] = id_of(file, kind="blob", size=status.st_size)
        except OSError:
            continue
    return oids


def _entry(name: str, status: os.stat_result, oid: str) -> bytes:
    numbers = (
        *divmod(status.st_ctime_ns, _NS_PER_SECOND),
        *divmod(status.st_mtime_ns, _NS_PER_SECOND),
        status.st_dev,
        status.st_ino,
        mode_of(status),
        status.st_uid,
        status.st_gid,
        status.st_size,
    )
    path = os.fsencode(name)
    fixed = _ENTRY.pack(*[number & _LOW_32_BITS for number in numbers], bytes.fromhex(oid), min(len(path), _LONG_NAME))
    padding = _ALIGNMENT - (len(fixed) + len(path)) % _ALIGNMENT
    return fixed + path + bytes(padding)
