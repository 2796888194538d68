"""Gives the program a private share of /proc, /dev/shm and the pseudo-terminals, all of which Landlock denies it.

The supervisor opens such a file itself, and hands it over. Any other call goes on to Landlock, so a race wins nothing.
"""

from __future__ import annotations

import errno
import fcntl
import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress

from .caller import AT_FDCWD, Caller, path_to, place_of, process_of
from .family import Family
from .linux import as_int, failure
from .moves import read_ends
from .seccomp import Argument, Descriptor, Rule, lacks_flags

FLAGS_POSITION = {"open": 1, "openat": 2}  # the path comes just before the flags, and the mode just after
_TIOCGPTN = 0x80045430
_TERMINAL_MAKERS = (b"/dev/ptmx", b"/dev/pts/ptmx")
_PASSED_FLAGS = os.O_ACCMODE | os.O_NONBLOCK | os.O_APPEND
_CREATION_FLAGS = os.O_CREAT | os.O_EXCL | os.O_TRUNC


class SpecialFiles:
    def __init__(self, family: Family, *, memory_folder: str, readable: Iterable[str]) -> None:
        self._family = family
        self._memory_folder = os.fsencode(memory_folder)
        self._readable = tuple(os.fsencode(path).rstrip(b"/") + b"/" for path in readable)
        # By path. Each descriptor names one terminal for good: it leads to no later one that gets the same number.
        self._terminals: dict[bytes, int] = {}

    def rules(self) -> list[Rule]:
        rules = [
            Rule(call, self._open, lacks_flags(position, os.O_DIRECTORY | os.O_PATH))
            for call, position in FLAGS_POSITION.items()
        ]
        rules += [Rule("link", self._link), Rule("linkat", self._link)]
        return [*rules, Rule("unlink", self._unlink), Rule("unlinkat", self._unlink, Argument(2, 0))]

    def _open(self, caller: Caller) -> Descriptor | None:
        position = FLAGS_POSITION[caller.call]
        flags = as_int(caller.args[position])
        dirfd = as_int(caller.args[0]) if caller.call == "openat" else AT_FDCWD
        try:
            path = caller.read_string(caller.args[position - 1])
        except OSError:
            return None
        if path.startswith(b"/etc/") and not (os.path.normpath(path) + b"/").startswith(self._readable):
            raise failure(errno.ENOENT)  # programs do without a missing settings file, but fail on a forbidden one
        fd: int | None = None
        if path in _TERMINAL_MAKERS:
            fd = self._make_terminal(flags)
        elif path in self._terminals:
            fd = os.open(path_to(self._terminals[path]), flags & _PASSED_FLAGS | os.O_NOCTTY)
        elif private := self._in_memory_folder(path):
            fd = os.open(private, flags & (_PASSED_FLAGS | _CREATION_FLAGS) | os.O_NOFOLLOW, 0o600)
        elif flags & os.O_ACCMODE == os.O_RDONLY and _starts_in_proc(caller, dirfd, path):
            fd = self._open_in_proc(caller, dirfd, path, flags)
        return None if fd is None else Descriptor(fd, close_on_exec=bool(flags & os.O_CLOEXEC))

    def _make_terminal(self, flags: int) -> int:
        master = os.open("/dev/ptmx", flags & _PASSED_FLAGS | os.O_NOCTTY)
        path = b"/dev/pts/%d" % int.from_bytes(fcntl.ioctl(master, _TIOCGPTN, bytes(4)), sys.byteorder)
        if path in self._terminals:
            os.close(self._terminals.pop(path))
        self._terminals[path] = os.open(path, os.O_PATH)
        return master

    def _open_in_proc(self, caller: Caller, dirfd: int, path: bytes, flags: int) -> int | None:
        """Raises ESRCH for a file of an outside process, whose command line may hold a secret."""
        try:
            found = caller.open_path(dirfd, path, follow=not flags & os.O_NOFOLLOW)
        except OSError:
            return None
        try:
            place = place_of(found)
            if not (place.startswith(b"/proc/") and stat.S_ISREG(os.fstat(found).st_mode)):
                return None
            owner = process_of(place)
            if owner is not None and not self._family.includes(owner):
                raise failure(errno.ESRCH)
            return os.open(path_to(found), flags & _PASSED_FLAGS)
        finally:
            os.close(found)

    def _in_memory_folder(self, path: bytes) -> bytes | None:
        """Returns our own path for a file directly in /dev/shm."""
        folder, _, name = path.rpartition(b"/")
        return self._memory_folder + b"/" + name if folder == b"/dev/shm" and name.strip(b".") else None

    def _link(self, caller: Caller) -> int | None:
        """The C library makes a named semaphore under another name, and then links it."""
        (_, old), (_, new), _ = read_ends(caller)
        source = self._in_memory_folder(old)
        target = self._in_memory_folder(new)
        if not (source and target):
            return None
        os.link(source, target)
        return 0

    def _unlink(self, caller: Caller) -> int | None:
        try:
            path = caller.read_string(caller.args[1 if caller.call == "unlinkat" else 0])
        except OSError:
            return None
        private = self._in_memory_folder(path)
        if not private:
            return None
        os.unlink(private)
        return 0


def _starts_in_proc(caller: Caller, dirfd: int, path: bytes) -> bool:
    if path.startswith(b"/") or dirfd == AT_FDCWD:
        return path.startswith(b"/proc/")
    with suppress(OSError):
        return f"{os.readlink(f'/proc/{caller.thread}/fd/{dirfd}')}/".startswith("/proc/")
    return False
