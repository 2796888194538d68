"""Linux system calls that Python does not offer, or that only some builds of it do."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

# These have the same number on every architecture.
_PIDFD_SEND_SIGNAL = 424
_PIDFD_OPEN = 434
_PIDFD_GETFD = 438

_CAPABILITY_VERSION_3 = 0x20080522
_THIS_THREAD = 0

libc = ctypes.CDLL(None, use_errno=True)


class _Capabilities(ctypes.Structure):
    _fields_ = (("effective", ctypes.c_uint32), ("permitted", ctypes.c_uint32), ("inheritable", ctypes.c_uint32))


def checked(result: int) -> int:
    """Returns the result of a C library call. Raises OSError if it stands for a failure."""
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def syscall(number: int, *arguments: int | bytes | None) -> int:
    """Returns the system call's result, or raises OSError. Bytes and None are passed as pointers."""
    words = [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments]
    return checked(libc.syscall(ctypes.c_long(number), *words))


def pidfd_open(pid: int) -> int:
    """Returns a descriptor that names the process, even after its number is reused."""
    return syscall(_PIDFD_OPEN, pid, 0)


def pidfd_send_signal(pidfd: int, signal_number: int) -> None:
    """Raises ProcessLookupError if the process is gone."""
    syscall(_PIDFD_SEND_SIGNAL, pidfd, signal_number, None, 0)


def pidfd_getfd(pidfd: int, fd: int) -> int:
    """Returns our own copy of one of the process's descriptors."""
    return syscall(_PIDFD_GETFD, pidfd, fd, 0)


@contextmanager
def without_capabilities() -> Iterator[None]:
    """Within the block this thread, and no other, is an ordinary owner of files, even if it is root's."""
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, _THIS_THREAD)
    held = (_Capabilities * 2)()  # the lower and the upper 32
    checked(libc.capget(header, held))
    lowered = (_Capabilities * 2)(*held)
    for half in lowered:
        half.effective = 0
    checked(libc.capset(header, lowered))
    try:
        yield
    finally:
        checked(libc.capset(header, held))
