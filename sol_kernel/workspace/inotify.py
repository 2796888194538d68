"""Linux's inotify, as far as a watch on a folder of the cache needs it."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sol_kernel.workspace.file_systems import is_local

_MODIFY = 0x2
_ATTRIB = 0x4
_CLOSE_WRITE = 0x8  # the only trace of a write through mmap
_MOVED_FROM = 0x40
_MOVED_TO = 0x80
_CREATE = 0x100
_DELETE = 0x200
_DELETE_SELF = 0x400
_MOVE_SELF = 0x800
_ONLYDIR = 0x1000000
_DONT_FOLLOW = 0x2000000
_ANY_CHANGE = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE | _DELETE_SELF | _MOVE_SELF

_EVENT = struct.Struct("iIII")  # the watch, what happened, a cookie, and the length of the name that follows
_READ_BYTES = 1 << 16

_libc = ctypes.CDLL(None, use_errno=True)


def limit_for(folder: Path) -> int:
    """Return how many folders the user's programs may watch in all. 0 where inotify would miss writes here."""
    if sys.platform == "linux" and is_local(folder):
        with suppress(OSError, ValueError):
            return int(Path("/proc/sys/fs/inotify/max_user_watches").read_text())
    return 0


def _checked(result: int) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def open_queue() -> int:
    """Return the descriptor of a new queue of events. Raises OSError."""
    return _checked(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))


def add_watch(queue: int, folder: str) -> int:
    """Return the number by which events name this folder. Raises OSError."""
    return _checked(_libc.inotify_add_watch(queue, os.fsencode(folder), _ANY_CHANGE | _ONLYDIR | _DONT_FOLLOW))


def events(queue: int) -> Iterator[tuple[int, str]]:
    """Yield the folder's number and the name in it, for each event so far.

    The name is empty for the folder itself. The number is -1 where the queue overflowed.
    """
    with suppress(BlockingIOError):
        while data := os.read(queue, _READ_BYTES):
            position = 0
            while position < len(data):
                number, _what, _cookie, length = _EVENT.unpack_from(data, position)
                start = position + _EVENT.size
                position = start + length
                yield number, os.fsdecode(data[start:position].rstrip(b"\0"))
