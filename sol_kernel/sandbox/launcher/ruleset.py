"""Landlock itself: which files a program may open, with as many rights as this kernel knows."""

from __future__ import annotations

import os
import stat
import struct
from collections.abc import Iterable

from . import linux

# The version of Landlock that first governs each of these.
MOVES_SINCE = 2
TRUNCATION_SINCE = 3
SIGNALS_SINCE = 6
_DEVICE_IOCTLS_SINCE = 5

_EXECUTE = 1 << 0
_WRITE_FILE = 1 << 1
_READ_FILE = 1 << 2
_READ_DIR = 1 << 3
_MAKE_CHAR = 1 << 6
_MAKE_BLOCK = 1 << 11
_REFER = 1 << 13
_TRUNCATE = 1 << 14
_IOCTL_DEV = 1 << 15
_FIRST_RIGHTS = _REFER - 1
_LATER_RIGHTS = {_REFER: MOVES_SINCE, _TRUNCATE: TRUNCATION_SINCE, _IOCTL_DEV: _DEVICE_IOCTLS_SINCE}
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV  # the others need a folder
_SCOPE_SIGNAL = 1 << 1

_ASK_VERSION = 1
_PATH_BENEATH = 1
_RULESET = struct.Struct("3Q")  # rights to files, rights to ports, and scopes
_RULE = struct.Struct("=Qi")  # rights, and a descriptor
# /dev/tty can only be a terminal that the program made, since it starts a session without one.
_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/full", "/dev/tty")


def version() -> int:
    """Returns the kernel's version of Landlock. Raises ENOSYS if it has none, and EOPNOTSUPP if it is turned off."""
    return linux.syscall("landlock_create_ruleset", None, 0, _ASK_VERSION)


def restrict(*, abi: int, readable: Iterable[str], writable: Iterable[str]) -> None:
    """Confine this thread and all that it starts. They can also no longer trace an outside process. Raises OSError."""
    known = _FIRST_RIGHTS
    for right, since in _LATER_RIGHTS.items():
        if abi >= since:
            known |= right
    attributes = _RULESET.pack(known, 0, _SCOPE_SIGNAL if abi >= SIGNALS_SINCE else 0)
    ruleset = linux.syscall("landlock_create_ruleset", attributes, len(attributes), 0)
    _allow(ruleset, "/proc", _READ_DIR)  # the supervisor opens its files
    for path in readable:
        _allow(ruleset, path, _EXECUTE | _READ_FILE | _READ_DIR)
    for path in (*_DEVICES, *writable):
        _allow(ruleset, path, known & ~(_MAKE_CHAR | _MAKE_BLOCK))
    linux.syscall("landlock_restrict_self", ruleset, 0)
    os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        fd = os.open(path, os.O_PATH)
    except OSError:  # then the program could not reach it either
        return
    if not stat.S_ISDIR(os.fstat(fd).st_mode):
        rights &= _FILE_RIGHTS
    linux.syscall("landlock_add_rule", ruleset, _PATH_BENEATH, _RULE.pack(rights, fd), 0)
    os.close(fd)
