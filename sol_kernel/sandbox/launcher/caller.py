"""A confined thread that waits in a system call: reads its memory, and finds the files that it names."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass

AT_FDCWD = -100
_PATH_MAX = 4096
_PAGE_BYTES = 4096  # the smallest page of any architecture
_MAX_LINKS = 40


def failure(code: int) -> OSError:
    """Returns the exception that makes the caller's system call fail with this errno."""
    return OSError(code, os.strerror(code))


@dataclass(frozen=True)
class Caller:
    pid: int  # of the thread
    read_memory: Callable[[int, int], bytes | None]  # from an address and a length; None if it cannot be read

    def read(self, address: int, length: int) -> bytes:
        """Returns exactly `length` bytes. Raises EFAULT."""
        data = self.read_memory(address, length) if length else b""
        if data is None or len(data) != length:
            raise failure(errno.EFAULT)
        return data

    def read_string(self, address: int) -> bytes:
        """Returns a C string, without its terminator. Raises EFAULT or ENAMETOOLONG."""
        text = b""
        while b"\0" not in text and len(text) < _PATH_MAX:
            start = address + len(text)
            text += self.read(start, _PAGE_BYTES - start % _PAGE_BYTES)  # the next page may not be mapped
        text = text.partition(b"\0")[0]
        if len(text) >= _PATH_MAX:
            raise failure(errno.ENAMETOOLONG)
        return text

    def open_descriptor(self, fd: int) -> int:
        """Returns an O_PATH descriptor for what one of the caller's descriptors names. Raises EBADF."""
        name = "cwd" if fd == AT_FDCWD else f"fd/{fd}"
        try:
            return os.open(f"/proc/{self.pid}/{name}", os.O_PATH)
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
        if os.fstat(folder).st_dev != os.stat("/proc").st_dev:
            target = os.readlink(link, dir_fd=folder)
            start = os.open("/", os.O_PATH) if target.startswith(b"/") else os.dup(folder)
            return start, target.split(b"/")
        if link in (b"self", b"thread-self"):
            return os.open(f"/proc/{self.pid}", os.O_PATH), []
        # The other links in /proc lead to a process's open files, and only the kernel can follow them.
        owner = os.readlink(f"/proc/self/fd/{folder}").removeprefix("/proc/").partition("/")[0]
        if not (owner.isdigit() and os.path.exists(f"/proc/{self.pid}/task/{owner}")):
            raise failure(errno.EACCES)
        return os.open(link, os.O_PATH, dir_fd=folder), []
