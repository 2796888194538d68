"""Gathers the many small parts of /etc into one folder in the cache, because each mount adds to the start-up."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sol_kernel.base import disk


def gathered(parts: Sequence[str], cache: Path, *, etc: Path = Path("/etc")) -> Path:
    """Returns a folder that holds a copy of these paths below `etc`. A copy that was damaged is made again."""
    versions = [(part, os.path.exists(part) and os.stat(part).st_ctime_ns) for part in parts]
    entry = cache / "etc" / disk.digest(versions)[:16]
    if not _is_whole(entry):
        with disk.Lock(entry.with_name("lock")):
            if not _is_whole(entry):  # else it was made while we waited
                _build(parts, etc, entry)
    return entry / "files"


def _is_whole(entry: Path) -> bool:
    try:
        return (entry / "seal").read_bytes() == _seal(entry / "files")
    except OSError:
        return False


def _seal(files: Path) -> bytes:
    """Returns a digest of every name, and of each file's size and time. No file is read."""
    return disk.digest(sorted(_listing(str(files), ""))).encode()


def _listing(folder: str, prefix: str) -> Iterator[str]:
    with os.scandir(folder) as children:
        for child in children:
            name = f"{prefix}/{child.name}"
            if child.is_symlink():
                yield name
            elif child.is_dir():
                yield f"{name}/"
                yield from _listing(child.path, name)
            else:
                found = child.stat()
                yield f"{name} {found.st_size} {found.st_mtime_ns}"


def _build(parts: Sequence[str], etc: Path, entry: Path) -> None:
    draft = entry.with_name("draft")
    disk.remove(draft)
    files = draft / "files"
    files.mkdir(parents=True)
    for part in parts:
        target = files / Path(part).relative_to(etc)
        target.parent.mkdir(parents=True, exist_ok=True)
        _copy(Path(part), target)
    (draft / "seal").write_bytes(_seal(files))
    # A running sandbox may have the damaged copy mounted, so it is moved aside and not emptied further.
    damaged = entry.with_name("damaged")
    disk.remove(damaged)
    with suppress(FileNotFoundError):
        entry.rename(damaged)
    draft.rename(entry)


def _copy(source: Path, target: Path) -> None:
    """Copy what we may read. Any other error is raised, so that a full disk leaves no partial copy with a seal."""
    with suppress(PermissionError):  # then the program could not read it either
        if source.is_file():
            shutil.copy2(source, target)
        elif source.is_dir():
            target.mkdir()
            for child in source.iterdir():
                if child.is_symlink():
                    (target / child.name).symlink_to(os.readlink(child))
                else:
                    _copy(child, target / child.name)
