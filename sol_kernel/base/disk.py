"""Locks that die with their process, and file operations that survive a crash."""

from __future__ import annotations

import asyncio
import errno
import fcntl
import hashlib
import json
import os
import secrets
import shutil
import subprocess
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")

_LOCK_POLL_SECONDS = 0.02
_KILOBYTE = 1024
_RENAME_ATTEMPTS = 8
_RENAME_PAUSE_SECONDS = 0.02  # times the number of the attempt
_PASSING_ERRORS = (errno.EACCES, errno.EBUSY, errno.ENOTEMPTY, errno.EPERM)

_held: set[Lock] = set()


def _drop_inherited_locks() -> None:
    """A forked child shares its parent's locks, and would keep them alive after the parent died."""
    while _held:
        _held.pop().abandon()


os.register_at_fork(after_in_child=_drop_inherited_locks)


def make_folder(folder: Path) -> None:
    """Make a folder, and any above it, for the owner alone. A cleaner may have removed the whole cache."""
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
    except FileNotFoundError:
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


class Lock:
    """An flock on a file that exists only while it is needed."""

    def __init__(self, path: Path, *, shared: bool = False) -> None:
        self.path = path
        self.shared = shared
        self._fd: int | None = None

    def acquire(self, *, wait: bool = True) -> bool:
        """Take the lock. Returns False if another holds it, and `wait` is off."""
        operation = fcntl.LOCK_SH if self.shared else fcntl.LOCK_EX
        if not wait:
            operation |= fcntl.LOCK_NB
        make_folder(self.path.parent)
        while True:
            fd = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
            try:
                fcntl.flock(fd, operation)
            except BlockingIOError:
                os.close(fd)
                return False
            if os.fstat(fd).st_nlink:  # else the last holder removed the file while we waited
                self._fd = fd
                _held.add(self)
                return True
            os.close(fd)

    def _take_descriptor(self) -> int | None:
        fd = self._fd
        self._fd = None
        return fd

    def abandon(self) -> None:
        """Close this process's descriptor, and leave the lock to the process that shares it."""
        fd = self._take_descriptor()
        if fd is not None:
            os.close(fd)

    def release(self) -> None:
        """Let go of the lock, if it is held."""
        _held.discard(self)
        fd = self._take_descriptor()
        if fd is None:
            return
        with suppress(BlockingIOError):  # the last holder removes the file
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(fd).st_nlink:
                self.path.unlink(missing_ok=True)
        fcntl.flock(fd, fcntl.LOCK_UN)  # a child that is being started may still hold the descriptor
        os.close(fd)

    def __enter__(self) -> Lock:
        self.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    @contextmanager
    def if_free(self) -> Iterator[bool]:
        """Hold the lock if nobody else does, and yield whether it is held."""
        try:
            yield self.acquire(wait=False)
        finally:
            self.release()

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Wait for the lock without blocking the loop or tying up a thread."""
        while not self.acquire(wait=False):
            await asyncio.sleep(_LOCK_POLL_SECONDS)
        try:
            yield
        finally:
            self.release()


def encode(value: object) -> str:
    # The standard encoder, unlike msgspec's, carries the surrogates of file names that are not UTF-8.
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":"), sort_keys=True)


def digest(value: object) -> str:
    return hashlib.sha256(encode(value).encode()).hexdigest()


def save(path: Path, value: object, *, durable: bool = False) -> None:
    """Replace a JSON file, whole or not at all."""
    make_folder(path.parent)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("w") as file:
            file.write(encode(value))
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
        if durable:
            flush(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Make a file, or a folder's list of names, survive a power cut."""
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def load(path: Path, kind: type[T]) -> T | None:
    """Return what `save` wrote. None if it is missing, or damaged, as a power cut can leave it."""
    try:
        return msgspec.convert(json.loads(path.read_text()), kind)
    except (FileNotFoundError, ValueError, msgspec.ValidationError):
        return None


def publish(staged: Path, final: Path) -> None:
    """Rename a finished folder into place. Scanners and indexers can hold it for a moment."""
    for attempt in range(1, _RENAME_ATTEMPTS + 1):
        try:
            os.rename(staged, final)
            return
        except OSError as error:
            if attempt == _RENAME_ATTEMPTS or error.errno not in _PASSING_ERRORS:
                raise
            time.sleep(_RENAME_PAUSE_SECONDS * attempt)


def remove(path: Path) -> None:
    """Delete a file or a folder, even one that a worker locked or nested very deep."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        subprocess.run(["chmod", "-R", "u+rwX", path], capture_output=True, check=False)
        subprocess.run(["rm", "-rf", path], capture_output=True, check=False)


def discard(folder: Path) -> None:
    """Delete a published folder so that a crash never leaves half of it under its name."""
    doomed = folder.with_name(f".{folder.name}.{secrets.token_hex(4)}")
    folder.rename(doomed)
    remove(doomed)


def children(folder: Path) -> list[Path]:
    """Return what the folder holds, in the order of the names. A missing folder holds nothing."""
    try:
        return sorted(folder.iterdir())
    except FileNotFoundError:
        return []


def size_of(folder: Path) -> int:
    """The bytes that a folder takes on the disk. A file with several names counts once."""
    # In a process of its own, so that a large cache does not hold up the kernel's threads.
    printed = subprocess.run(["du", "-sk", folder], capture_output=True, check=False).stdout.split()
    return int(printed[0]) * _KILOBYTE if printed else 0


def folders_above(relative: str) -> list[str]:
    """Return the folders that a relative path lies in, nearest first, without the root."""
    return [str(folder) for folder in Path(relative).parents[:-1]]


def through_link(root: Path, relative: str) -> bool:
    """Return whether a folder on the way from `root` to `relative` is a symbolic link."""
    return any((root / folder).is_symlink() for folder in folders_above(relative))
