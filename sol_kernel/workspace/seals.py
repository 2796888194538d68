"""Folders of the cache that are built once, and verified each time that they are used."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from sol_kernel.base import disk

_SEAL = "seal"
_PACK_TIME = 1_000_000_000
_CHECKSUM_BYTES = 20


def _state(folder: Path) -> str:
    """Return a digest that changes when anything below the folder is written, added or lost, but not when linked to."""
    root = str(folder)
    seal = f"{root}/{_SEAL}"
    rows = []
    for parent, subfolders, files in os.walk(root):
        subfolders.sort()
        rows.append(parent.removeprefix(root).lstrip("/") or ".")
        for name in sorted(files):
            path = f"{parent}/{name}"
            if path == seal:
                continue
            if name.endswith(".pack"):
                _excuse_a_touch(path)
            status = os.lstat(path)
            rows.append(f"{name} {status.st_mode} {status.st_size} {status.st_mtime_ns}")
    return disk.digest(rows)


def _excuse_a_touch(pack: str) -> None:
    """Give a pack its fixed time back if its checksum holds, since git touches a pack that it finds an object in."""
    if os.stat(pack).st_mtime == _PACK_TIME:
        return
    data = memoryview(Path(pack).read_bytes())
    if hashlib.sha1(data[:-_CHECKSUM_BYTES]).digest() == data[-_CHECKSUM_BYTES:]:
        os.utime(pack, (_PACK_TIME, _PACK_TIME))


def is_sealed(folder: Path) -> bool:
    """Return whether the folder is there as it was built."""
    try:
        return disk.load(folder / _SEAL, str) == _state(folder)
    except OSError:
        return False


def ensure(folder: Path, build: Callable[[Path], None]) -> None:
    """Build the folder, unless it is there as it was built. The caller holds a lock for it."""
    if is_sealed(folder):
        return
    draft = folder.with_name(f".{folder.name}.draft")
    disk.remove(draft)
    disk.make_folder(draft)
    build(draft)
    disk.save(draft / _SEAL, _state(draft))
    if folder.exists():
        disk.discard(folder)
    disk.publish(draft, folder)
