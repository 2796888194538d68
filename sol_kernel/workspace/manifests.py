"""A view's list of the files that it was laid out with, which tells them from those written since."""

from __future__ import annotations

import functools
import marshal
import os
import secrets
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sol_kernel.workspace.watches import Scope

_MOST_SECONDS_FOR_A_TICK = 2
_POLL_SECONDS = 0.001
_MOST_RECENT = 500
_MOST_BULKS_IN_MEMORY = 4
_BULK_PREFIX = "stamps-"

Stamp = tuple[int, ...]
Stamps = dict[str, Stamp]  # by path


class ViewDamaged(Exception):
    """The cache lost part of a view, so what was written in it cannot be told from what was lost."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """The bulk of the stamps lies in a file that never changes, so that a few changes cost little in a large tree."""

    tree: str
    id: str = ""  # new each time that it is written; release 0.1.0 wrote none
    links: frozenset[str] = frozenset()
    bulk_name: str = ""
    bulk: Stamps = field(default_factory=dict)
    recent: dict[str, Stamp | None] = field(default_factory=dict)  # outranks the bulk; None for a file that is gone

    def stamp_of(self, path: str) -> Stamp | None:
        return self.recent[path] if path in self.recent else self.bulk.get(path)

    def stamps(self, scope: Scope | None = None) -> Stamps:
        """Return the stamps within a scope, or all of them."""
        if scope is None:
            marks = self.bulk | self.recent
        else:
            known = (*self.bulk, *self.recent) if scope.folders else ()
            below = [path for path in known if path.startswith(scope.folders)]
            marks = {path: self.stamp_of(path) for path in (*scope.paths, *below)}
        return {path: mark for path, mark in marks.items() if mark}


def stamp(status: os.stat_result) -> Stamp:
    """Return what changes whenever a file is written.

    No program can set the inode or the change time. A power cut can empty a file and leave both, hence the size.
    """
    return status.st_ino, status.st_ctime_ns, status.st_size


@functools.lru_cache(maxsize=_MOST_BULKS_IN_MEMORY)
def _memory_of(bulk_name: str) -> list[Stamps]:
    """Return the list in which this bulk is kept, once it has been read. Its file moves with the slot."""
    return []


def _load(file: Path) -> Any:
    return marshal.loads(file.read_bytes())


def read_manifest(slot: Path) -> Manifest:
    """Raises ViewDamaged if it is lost."""
    try:
        tree, recent, *newer_fields = _load(slot / "manifest")
        if not newer_fields:
            return Manifest(tree=tree, recent=recent)
        manifest_id, links, bulk_name = newer_fields
        memory = _memory_of(bulk_name) if bulk_name else [{}]
        if not memory:
            memory.append(_load(slot / bulk_name))
    except (FileNotFoundError, EOFError, ValueError, TypeError) as error:
        raise ViewDamaged("its list of files is lost") from error
    return Manifest(tree=tree, id=manifest_id, links=links, bulk_name=bulk_name, bulk=memory[0], recent=recent)


def write_manifest(slot: Path, earlier: Manifest, tree: str, changed: Mapping[str, os.stat_result | None]) -> Manifest:
    """Write the `earlier` manifest with these files changed, or for None removed, and return it.

    It returns once the file system's clock has passed every stamp. A write within the same tick of that clock would
    look like no write at all.
    """
    recent = earlier.recent | {path: stamp(status) if status else None for path, status in changed.items()}
    new_links = (path for path, status in changed.items() if status and stat.S_ISLNK(status.st_mode))
    links = earlier.links.difference(changed).union(new_links)
    bulk_name = earlier.bulk_name
    bulk = earlier.bulk
    if len(recent) > _MOST_RECENT:
        bulk = Manifest(tree=tree, bulk=bulk, recent=recent).stamps()
        bulk_name = _write_bulk(slot, bulk)
        recent = {}
    manifest_id = secrets.token_hex(8)
    path = slot / "manifest"
    path.write_bytes(marshal.dumps((tree, recent, manifest_id, links, bulk_name)))

    newest_ns = max((status.st_ctime_ns for status in changed.values() if status), default=0)
    deadline = time.monotonic() + _MOST_SECONDS_FOR_A_TICK
    while path.stat().st_ctime_ns <= newest_ns and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        path.touch()
    return Manifest(tree=tree, id=manifest_id, links=links, bulk_name=bulk_name, bulk=bulk, recent=recent)


def _write_bulk(slot: Path, stamps: Stamps) -> str:
    """Return the name of the file."""
    for old in slot.glob(f"{_BULK_PREFIX}*"):
        old.unlink()
    name = _BULK_PREFIX + secrets.token_hex(8)
    (slot / name).write_bytes(marshal.dumps(stamps))
    _memory_of(name).append(stamps)
    return name


def walk(
    folder: Path, enter: Callable[[str], bool], scope: Scope | None = None
) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the path and status of all but folders, never through a link. `enter` is asked about each subfolder."""
    pending = [_statuses_of(folder, scope.paths) if scope else _statuses_in(folder, "")]
    while pending:
        for path, status in pending.pop():
            if not stat.S_ISDIR(status.st_mode):
                yield path, status
            elif enter(path):
                pending.append(_statuses_in(folder, f"{path}/"))


def _statuses_of(folder: Path, paths: list[str]) -> Iterator[tuple[str, os.stat_result]]:
    for path in paths:
        try:
            status = os.lstat(f"{folder}/{path}")
        except FileNotFoundError:
            continue
        yield path, status


def _statuses_in(folder: Path, prefix: str) -> Iterator[tuple[str, os.stat_result]]:
    here = f"{folder}/{prefix}"
    if os.stat(here).st_mode & stat.S_IRWXU != stat.S_IRWXU:  # a worker locked it
        os.chmod(here, 0o755)
    # Through a descriptor, the system does not follow the whole path again for each file.
    fd = os.open(here, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with os.scandir(fd) as entries:
            for entry in entries:
                yield prefix + entry.name, entry.stat(follow_symlinks=False)
    finally:
        os.close(fd)
