"""A confined thread that waits in a system call: reads its memory, and finds the files that it names."""

from __future__ import annotations

import errno
import fcntl
import os
import stat
import struct
from collections.abc import Sequence

from . import linux
from .linux import failure

AT_FDCWD = -100
AT_EMPTY_PATH = 0x1000
_PATH_MAX = 4096
_MAX_LINKS = 40
_IS_WAITING = 0x40082102
_ADD_DESCRIPTOR = 0x40182103
_AS_RESULT = 2
_TICKET = struct.Struct("Q")
_ADDITION = struct.Struct("QIIII")  # the ticket, flags, our descriptor, a number for theirs, and its flags


class Gone(Exception):
    """The thread no longer waits: it was killed, or a signal interrupted the call."""


class Caller:
    def __init__(self, *, listener: int, ticket: int, thread: int, call: str, args: Sequence[int]) -> None:
        self._listener = listener
        self.ticket = ticket
        self.thread = thread
        self.call = call
        self.args = args
        self._seen: dict[int, bytes] = {}  # what was read, by address

    def process(self) -> int:
        """Returns the id of the thread's process."""
        return linux.proc_field(f"/proc/{self.thread}/status", "Tgid")

    def repeats(self, earlier: Caller) -> bool:
        """Whether this is the same call again, down to all that its arguments point at."""
        if self.call != earlier.call or self.args != earlier.args:
            return False
        return all(self._read_up_to(address, len(data)) == data for address, data in earlier._seen.items())

    def read(self, address: int, length: int) -> bytes:
        """Returns exactly `length` bytes. Raises EFAULT."""
        data = self._read_up_to(address, length)
        if len(data) != length:
            raise failure(errno.EFAULT)
        self._seen[address] = data
        return data

    def read_string(self, address: int) -> bytes:
        """Returns a C string, without its terminator. Raises EFAULT or ENAMETOOLONG."""
        text, terminator, _ = self._read_up_to(address, _PATH_MAX).partition(b"\0")
        if not terminator:
            raise failure(errno.ENAMETOOLONG if len(text) == _PATH_MAX else errno.EFAULT)
        self._seen[address] = text + terminator
        return text

    def write(self, address: int, data: bytes) -> None:
        """Raises EFAULT."""
        memory = self._open_memory(os.O_WRONLY)
        try:
            os.pwrite(memory, data, address)
        except (OSError, OverflowError):
            raise failure(errno.EFAULT) from None
        finally:
            os.close(memory)

    def _read_up_to(self, address: int, length: int) -> bytes:
        memory = self._open_memory(os.O_RDONLY)
        try:
            return os.pread(memory, length, address)
        except (OSError, OverflowError):
            return b""
        finally:
            os.close(memory)

    def _open_memory(self, flags: int) -> int:
        """Raises Gone, since the thread's number may then be another's."""
        memory = os.open(f"/proc/{self.thread}/mem", flags)
        try:
            fcntl.ioctl(self._listener, _IS_WAITING, _TICKET.pack(self.ticket))
        except FileNotFoundError:
            os.close(memory)
            raise Gone from None
        return memory

    def give(self, fd: int, *, close_on_exec: bool, as_result: bool = False) -> int:
        """Returns the caller's number for a copy of our descriptor. `as_result` also ends the call. Raises Gone."""
        flags = _AS_RESULT if as_result else 0
        addition = _ADDITION.pack(self.ticket, flags, fd, 0, os.O_CLOEXEC if close_on_exec else 0)
        try:
            return int(fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, bytearray(addition)))
        except (FileNotFoundError, ProcessLookupError):
            raise Gone from None

    def open_descriptor(self, fd: int) -> int:
        """Returns an O_PATH descriptor for what one of the caller's descriptors names. Raises EBADF."""
        name = "cwd" if fd == AT_FDCWD else f"fd/{fd}"
        try:
            return os.open(f"/proc/{self.thread}/{name}", os.O_PATH)
        except FileNotFoundError:
            raise failure(errno.EBADF) from None

    def open_path(self, dirfd: int, path: bytes, *, follow: bool) -> int:
        """Returns an O_PATH descriptor for what the path means to the caller. Raises what a lookup would.

        The path is walked a name at a time. Left to the kernel, /proc/self would mean this process,
        and links such as /dev/fd lead there too.
        """
        here = os.open("/", os.O_PATH) if path.startswith(b"/") else self.open_descriptor(dirfd)
        names = path.split(b"/")
        links = 0
        try:
            while names:
                name = names.pop(0)
                if not name:  # a leading, doubled or trailing slash
                    if not stat.S_ISDIR(os.fstat(here).st_mode):
                        raise failure(errno.ENOTDIR)
                    continue
                is_link = stat.S_ISLNK(os.lstat(name, dir_fd=here).st_mode)
                if is_link and (names or follow):
                    links += 1
                    if links > _MAX_LINKS:
                        raise failure(errno.ELOOP)
                    step, remainder = self._follow(here, name)
                    names = remainder + names
                else:
                    step = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=here)
                os.close(here)
                here = step
        except OSError:
            os.close(here)
            raise
        return here

    def _follow(self, folder: int, link: bytes) -> tuple[int, list[bytes]]:
        """Returns a descriptor to go on from, and the names to walk from there."""
        place = place_of(folder)
        if place == b"/proc" and link == b"self":
            return os.open(f"/proc/{self.process()}", os.O_PATH), []
        if place == b"/proc" and link == b"thread-self":
            return os.open(f"/proc/{self.process()}/task/{self.thread}", os.O_PATH), []
        owner = process_of(place)
        if owner is None:
            target = os.readlink(link, dir_fd=folder)
            start = os.open("/", os.O_PATH) if target.startswith(b"/") else os.dup(folder)
            return start, target.split(b"/")
        # The links in a process's folder lead to its open files, and only the kernel can follow them.
        if not os.path.exists(f"/proc/{self.thread}/task/{owner}"):
            raise failure(errno.EACCES)
        return os.open(link, os.O_PATH, dir_fd=folder), []


def path_to(fd: int) -> bytes:
    """Returns a path that leads to the very file that one of our descriptors names, even if that is a link."""
    return b"/proc/self/fd/%d" % fd


def place_of(fd: int) -> bytes:
    """Returns where the file that one of our descriptors names lies now."""
    return os.readlink(path_to(fd))


def process_of(place: bytes) -> int | None:
    """Returns the process whose folder in /proc holds this place, if any does."""
    name = place.removeprefix(b"/proc/").partition(b"/")[0]
    return int(name) if place.startswith(b"/proc/") and name.isdigit() else None


class Places:
    """Some folders, with all that lies below them.

    A file's place is its path. That is sound because no outside file can be linked or moved into a writable folder.
    """

    def __init__(self, folders: Sequence[str]) -> None:
        self._roots = tuple(os.fsencode(os.path.realpath(folder)) + b"/" for folder in folders)

    def hold(self, fd: int) -> bool:
        return (place_of(fd) + b"/").startswith(self._roots)
