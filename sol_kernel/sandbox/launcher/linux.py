"""Linux system calls that Python does not offer, or that only some builds of it do."""

from __future__ import annotations

import ctypes
import errno
import os

from .syscalls import NUMBERS

_CAPABILITY_VERSION_3 = 0x20080522
_CAPABILITY_SETS_BYTES = 24  # effective, permitted and inheritable, of 64 bits each
_THIS_THREAD = 0

libc = ctypes.CDLL(None, use_errno=True)


def failure(code: int) -> OSError:
    """Returns the exception for an errno. Raised by a handler, it makes the program's system call fail with it."""
    return OSError(code, os.strerror(code))


def checked(result: int) -> int:
    """Returns the result of a C library call. Raises OSError if it stands for a failure."""
    if result < 0:
        raise failure(ctypes.get_errno())
    return result


def as_int(register: int) -> int:
    """Returns an argument of type int as the kernel reads it, which is without the register's upper half."""
    return ctypes.c_int(register).value


def syscall(name: str, *arguments: int | bytes | None) -> int:
    """Returns the system call's result, or raises OSError. Bytes and None are passed as pointers."""
    words = [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments]
    return checked(libc.syscall(ctypes.c_long(NUMBERS[name]), *words))


def prctl(option: int, value: int) -> None:
    syscall("prctl", option, value, 0, 0, 0)


def pidfd_open(pid: int) -> int:
    """Returns a descriptor that names the process, even after its number is reused."""
    return syscall("pidfd_open", pid, 0)


def pidfd_send_signal(pidfd: int, signal_number: int, info: bytes | None = None) -> None:
    """Raises ProcessLookupError if the process is gone."""
    syscall("pidfd_send_signal", pidfd, signal_number, info, 0)


def drop_capabilities() -> None:
    """From now on this thread, and those that it starts, are an ordinary owner of files, even if they are root's."""
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, _THIS_THREAD)
    checked(libc.capset(header, bytes(_CAPABILITY_SETS_BYTES)))


def proc_field(path: str, name: str) -> int:
    """Returns a number from a file of `Name: value` lines in /proc. Raises ProcessLookupError if there is none."""
    try:
        with open(path, "rb", buffering=0) as file:
            text = file.read()
    except (FileNotFoundError, PermissionError):
        text = b""
    _, found, rest = text.partition(f"\n{name}:".encode())
    if not found:
        raise failure(errno.ESRCH)
    return int(rest.split(maxsplit=1)[0])
