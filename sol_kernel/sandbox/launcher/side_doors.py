"""Shuts the ways around a supervisor that knows system calls by their numbers."""

from __future__ import annotations

import ctypes
import errno
import os
import struct

from . import linux

_PR_SET_SECCOMP = 22
_PR_SET_NO_NEW_PRIVS = 38
_SECCOMP_MODE_FILTER = 2
_AUDIT_ARCH = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_IO_URING_SETUP = 425
_NEWEST_KNOWN_CALL = 469  # before raising it, add the later calls that change files to metadata_calls.py

_INSTRUCTION = struct.Struct("HBBI")  # an operation, how many to skip if true and if false, and an operand
_LOAD = 0x20
_IF_EQUAL = 0x15
_IF_GREATER = 0x25
_RETURN = 0x06
_NUMBER_OFFSET = 0
_ARCH_OFFSET = 4
_ALLOW = 0x7FFF0000
_NO_SUCH_CALL = 0x00050000 | errno.ENOSYS


def shut() -> None:
    """Make some calls fail as on a kernel without them, for this thread and all that it starts. Raises OSError.

    They are the 32-bit calls, io_uring, which can set extended attributes, and calls newer than any that we know.
    """
    program = [
        (_LOAD, 0, 0, _ARCH_OFFSET),
        (_IF_EQUAL, 1, 0, _AUDIT_ARCH[os.uname().machine]),
        (_RETURN, 0, 0, _NO_SUCH_CALL),
        (_LOAD, 0, 0, _NUMBER_OFFSET),
        (_IF_GREATER, 0, 1, _NEWEST_KNOWN_CALL),  # x32's numbers are above it too
        (_RETURN, 0, 0, _NO_SUCH_CALL),
        (_IF_EQUAL, 0, 1, _IO_URING_SETUP),
        (_RETURN, 0, 0, _NO_SUCH_CALL),
        (_RETURN, 0, 0, _ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(_INSTRUCTION.pack(*instruction) for instruction in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    linux.checked(linux.libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    linux.checked(linux.libc.prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, header, 0, 0))
