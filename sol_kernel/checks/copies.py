"""Copies a folder of dependencies, and tells cheaply whether one has changed."""

from __future__ import annotations

import hashlib
import marshal
import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.locate.installed_copies import left_out_of
from sol_kernel.checks.shared_files import Family
from sol_kernel.sandbox.mirrors import NODE_CACHES, NODE_MODULES, climbs_out

MAX_ENTRIES = 1_000_000
MAX_BYTES = 30 << 30
_MARSHAL_VERSION = 2  # later ones depend on object identity
_LARGEST_SCRIPT = 1 << 20
# Scripts and path files, in which an installer writes absolute paths.
_MAY_NAME_CHECKOUT = re.compile(
    r"(?:.+/)?(?:\.?bin/[^/]+|site-packages/[^/]+\.(?:pth|py|egg-link)|\.tox-info\.json)", re.DOTALL
)
# What tools leave in a folder of dependencies. It changes with each run, and can quote tests.
_NODE_CACHE = "|".join(map(re.escape, NODE_CACHES))
_DOWNLOADS = r"[^/]*(?:memory-server|binaries|prisma|puppeteer|playwright)"  # which cannot be fetched again offline
_LEFT_BY_NODE = re.compile(rf"(?:{_NODE_CACHE})/(?!{_DOWNLOADS})[^/]+")
_LEFT_BY_TOX = re.compile(r"(?:[^/]+/)?(?:log|\.?tmp|dist|\.pytest_cache)")  # in one environment, or above them all

_Entries = Iterable[tuple[str, os.stat_result]]


def _leftovers_in(folder: Path) -> re.Pattern[str] | None:
    if folder.name == NODE_MODULES:
        return _LEFT_BY_NODE
    return _LEFT_BY_TOX if {".tox", ".nox"} & {folder.name, folder.parent.name} else None


def _entries(folder: str, *, bytecode: bool, leftovers: bool = False) -> Iterator[tuple[str, os.stat_result]]:
    """The relative path and the status of all that can be read under a folder, in a fixed order."""
    leftover = None if leftovers else _leftovers_in(Path(folder))
    pending = [""]
    while pending:
        prefix = pending.pop()
        try:
            fd = os.open(f"{folder}/{prefix}", os.O_RDONLY | os.O_DIRECTORY)  # spares the kernel each whole path
        except (FileNotFoundError, PermissionError):  # a check could not read it either
            continue
        try:
            for name in sorted(os.listdir(fd)):
                if name == "__pycache__" and not bytecode:
                    continue
                if leftover and leftover.fullmatch(prefix + name):
                    continue
                try:
                    status = os.lstat(name, dir_fd=fd)
                except (FileNotFoundError, PermissionError):
                    continue
                yield prefix + name, status
                if stat.S_ISDIR(status.st_mode):
                    pending.append(f"{prefix}{name}/")
        finally:
            os.close(fd)


def fingerprint(path: Path | str, *, ours: bool = False, most: int | None = None) -> str:
    """Changes whenever a file does, among the first `most` entries.

    In the user's folders, bytecode and change times are left out: any import writes the one, and an installer that
    hard-links from its cache moves the other.
    """
    if not os.path.exists(path):
        return "absent"
    found = _entries(str(path), bytecode=ours, leftovers=ours) if os.path.isdir(path) else [("", os.stat(path))]
    return fingerprint_of(islice(found, most), ours=ours)


def fingerprint_of(entries: _Entries, *, ours: bool) -> str:
    rows: list[tuple[str | int, ...]] = []
    for name, status in entries:
        if stat.S_ISDIR(status.st_mode):
            if ours or name not in NODE_CACHES:  # those come and go
                rows.append((name, status.st_mode))
        else:
            changed = status.st_ctime_ns if ours else status.st_mtime_ns
            rows.append((name, status.st_mode, status.st_ino, status.st_size, changed))
    return hashlib.sha256(marshal.dumps(rows, _MARSHAL_VERSION)).hexdigest()


def entries_of_copy(folder: Path) -> list[tuple[str, os.stat_result]]:
    return list(_entries(str(folder), bytecode=True, leftovers=True))


def shape_of(entries: _Entries) -> str:
    """A copy's fingerprint without the change times of its files, which sharing them moves."""
    rows: list[tuple[str | int, ...]] = []
    for name, status in entries:
        if stat.S_ISDIR(status.st_mode):
            rows.append((name, status.st_mode))
        else:
            written = status.st_mtime_ns if stat.S_ISREG(status.st_mode) else status.st_ctime_ns
            rows.append((name, status.st_mode, status.st_ino, status.st_size, written))
    return hashlib.sha256(marshal.dumps(rows, _MARSHAL_VERSION)).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Target:
    """Where a copy is made."""

    folder: Path
    family: Family
    earlier: Path | None  # an intact copy in that family, whose files it may share
    keeps_times: bool  # each file needs its original's modification time, as build tools compare those


@dataclass(frozen=True, kw_only=True)
class Copy:
    name: str  # of the folder that was copied
    digest: str
    size: int
    entries: int
    movable: tuple[str, ...]  # links and scripts that depend on where the checkout is
    files: tuple[str, ...] = ()  # where it is a copy of chosen files, and not of a folder


def chosen_entries(checkout: Path, files: Sequence[str]) -> _Entries:
    """The status of each of these files that is there, after those of the folders that it lies in."""
    folders: set[str] = set()
    for folder in set(map(os.path.dirname, files)) - {""}:
        folders.update([folder, *disk.folders_above(folder)])
    for name in sorted({*folders, *files}):
        with suppress(FileNotFoundError, NotADirectoryError):
            yield name, (os.stat if name in folders else os.lstat)(f"{checkout}/{name}")


def copy_folder(source: Path, target: Target, checkout: Path) -> Copy:
    """Raises a Refusal if the folder is too large."""
    entries = list(islice(_entries(str(source), bytecode=True), MAX_ENTRIES + 1))
    size = sum(status.st_size for _, status in entries)
    if len(entries) > MAX_ENTRIES or size > MAX_BYTES:
        problem = f"{source} is over the limit of {MAX_ENTRIES:,} entries or {MAX_BYTES >> 30} GiB."
        remedy = "Move it out of the checkout, where it is mounted and not copied."
        raise Refusal(RefusalCode.TOO_LARGE, problem, remedy)
    left_out = left_out_of(source, checkout)
    entries = [(name, status) for name, status in entries if name not in left_out]
    if source.name != NODE_MODULES:
        return copy_entries(source, entries, target, checkout)
    # A sandbox with no overlays mounts a writable folder on each of these.
    missing = sorted(set(NODE_CACHES).difference(name for name, _ in entries))
    return copy_entries(source, [*entries, *((name, source.stat()) for name in missing)], target, checkout)


def copy_entries(source: Path, entries: Collection[tuple[str, os.stat_result]], target: Target, checkout: Path) -> Copy:
    """Copy into files of our own and hash those, so that the digest is of what will be read."""
    target.folder.mkdir()
    whole = hashlib.sha256(os.fsencode(target.folder.name))
    movable = []
    for name, status in entries:
        original = f"{source}/{name}"
        copy = f"{target.folder}/{name}"
        content = ""  # a link's target, or a file's digest
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(copy)
        elif stat.S_ISLNK(status.st_mode):
            content = os.readlink(original)
            os.symlink(content, copy)
            if _leads_to_checkout(name, content, checkout):
                movable.append(name)
        elif stat.S_ISREG(status.st_mode):
            earlier = f"{target.earlier}/{name}" if target.earlier else None
            same_time = target.keeps_times or name.endswith(".py")  # bytecode is valid only for its source's time
            content = target.family.add(original, status, copy, earlier=earlier, same_time=same_time)
            may_name_checkout = status.st_size < _LARGEST_SCRIPT and _MAY_NAME_CHECKOUT.fullmatch(name)
            if may_name_checkout and _is_text_that_names(copy, checkout):
                movable.append(name)
        whole.update(ascii((name, status.st_mode, content)).encode())
    whole.update(ascii(movable).encode())
    size = sum(status.st_size for _, status in entries)
    return Copy(
        name=target.folder.name, digest=whole.hexdigest(), size=size, entries=len(entries), movable=tuple(movable)
    )


def _leads_to_checkout(link: str, target: str, checkout: Path) -> bool:
    """Whether a link climbs out of the copied folder, or names the checkout outright."""
    return climbs_out(link, target) or Path(target).is_relative_to(checkout)


def _is_text_that_names(file: str, checkout: Path) -> bool:
    data = Path(file).read_bytes()
    return os.fsencode(checkout) in data and b"\0" not in data
