"""Lists a parcel's files, in the same way on the kernel's machine and on a node."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from sol_kernel.checks.cluster.messages import Item
from sol_kernel.checks.copies import fingerprint_of
from sol_kernel.sandbox.bubblewrap import must_stay_a_link

ABSENT = "absent"
_BYTECODE = "__pycache__"
_OPTIMISED = (".opt-1.pyc", ".opt-2.pyc")  # only `python -O` reads these, and it can do without


def place_of(root: str, name: str) -> str:
    return f"{root}/{name}" if name else root


def walk(root: str, left_out: Collection[str] = (), *, bytecode: bool) -> Iterator[tuple[str, os.stat_result]]:
    """The root and all that can be read below it, each folder before its contents. Nothing if it is missing."""
    try:
        status = os.lstat(root) if must_stay_a_link(root) else os.stat(root)
    except OSError:
        return
    yield "", status
    pending = [""] if stat.S_ISDIR(status.st_mode) else []
    while pending:
        prefix = pending.pop()
        with suppress(FileNotFoundError, PermissionError), os.scandir(f"{root}/{prefix}") as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if entry.name == _BYTECODE and not bytecode:
                    continue
                name = prefix + entry.name
                with suppress(FileNotFoundError):
                    yield name, entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False) and name not in left_out:
                        pending.append(f"{name}/")


def mark_of(root: str, left_out: Collection[str] = ()) -> str:
    """Changes whenever a file does. It holds inode numbers, so it is the same only for the very same files."""
    entries = list(walk(root, left_out, bytecode=False))
    return fingerprint_of(entries, ours=False) if entries else ABSENT


def list_items(root: str, left_out: Collection[str] = (), *, bytecode: bool, whole: bool = False) -> list[Item]:
    """Reads every file. Sockets and devices are passed over, and so is optimised bytecode unless `whole` is set."""
    items = []
    for name, status in walk(root, left_out, bytecode=bytecode):
        path = place_of(root, name)
        with suppress(FileNotFoundError, PermissionError):
            if stat.S_ISDIR(status.st_mode):
                items.append(Item(name, status.st_mode, size=0, mtime_ns=0, content=""))
            elif stat.S_ISLNK(status.st_mode):
                items.append(Item(name, status.st_mode, size=0, mtime_ns=0, content=os.readlink(path)))
            elif stat.S_ISREG(status.st_mode) and (whole or not name.endswith(_OPTIMISED)):
                items.append(Item(name, status.st_mode, status.st_size, status.st_mtime_ns, digest_of(path)))
    return items


def digest_of(file: str | os.PathLike[str]) -> str:
    with open(file, "rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def has_the_same(root: str, left_out: Collection[str], items: Iterable[Item]) -> bool:
    """Whether this machine has these very contents at `root`. Times and bytecode may differ."""
    theirs = [item for item in items if _BYTECODE not in item.name.split("/")]
    sizes = {name: status.st_size for name, status in walk(root, left_out, bytecode=False)}
    if any(stat.S_ISREG(item.mode) and sizes.get(item.name) != item.size for item in theirs):
        return False  # without reading a file
    return _contents(list_items(root, left_out, bytecode=False)) == _contents(theirs)


def _contents(items: Iterable[Item]) -> set[tuple[str, int, int, str]]:
    return {(item.name, stat.S_IFMT(item.mode), item.mode & stat.S_IXUSR, item.content) for item in items}
