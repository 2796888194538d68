"""The system calls that change a file's length, mode, owner, times, attributes or flags, and what each asks for."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import stat
import struct
from collections.abc import Callable
from typing import NamedTuple

from . import linux
from .caller import AT_EMPTY_PATH, AT_FDCWD, Caller
from .linux import as_int, failure

CALLS = (
    "chmod", "fchmod", "fchmodat", "fchmodat2", "chown", "fchown", "lchown", "fchownat", "utime", "utimes",
    "futimesat", "utimensat", "setxattr", "lsetxattr", "fsetxattr", "setxattrat", "removexattr", "lremovexattr",
    "fremovexattr", "removexattrat", "file_setattr",
)  # fmt: skip

# The requests that set inode flags, with the size of what each points at.
_FLAG_IOCTLS = {
    0x40086602: 4,  # FS_IOC_SETFLAGS
    0x401C5820: 28,  # FS_IOC_FSSETXATTR
}
# These also change a file through a read-only descriptor. No build or test needs them.
_REFUSED_IOCTLS = {
    0x40046602,  # FS_IOC32_SETFLAGS
    0x40087602,  # FS_IOC_SETVERSION
    0x40086604,  # EXT4_IOC_SETVERSION
    0x00006609,  # EXT4_IOC_MIGRATE
    0x40806685,  # FS_IOC_ENABLE_VERITY
    0x800C6613,  # FS_IOC_SET_ENCRYPTION_POLICY
    0x4008941A,  # BTRFS_IOC_SUBVOL_SETFLAGS
    0x40047211,  # FAT_IOCTL_SET_ATTRIBUTES
    0x50009401,  # BTRFS_IOC_SNAP_CREATE
    0x50009417,  # BTRFS_IOC_SNAP_CREATE_V2
    0x5000940E,  # BTRFS_IOC_SUBVOL_CREATE
    0x50009418,  # BTRFS_IOC_SUBVOL_CREATE_V2
    0x5000940F,  # BTRFS_IOC_SNAP_DESTROY
    0x5000943F,  # BTRFS_IOC_SNAP_DESTROY_V2
}
IOCTLS = {*_FLAG_IOCTLS, *_REFUSED_IOCTLS}

_AT_SYMLINK_NOFOLLOW = 0x100
_PERMISSION_BITS = 0o7777
_XATTR_SIZE_MAX = 65536
_STRUCT_SIZE_MAX = 4096  # of those that the kernel lets grow
_XATTR_ARGS = struct.Struct("QII")  # the value's address, its size, and flags
_TWO_TIMES = struct.Struct("4q")  # seconds and a fraction, of the last access and of the last change
_TWO_WHOLE_TIMES = struct.Struct("2q")
_NANOSECONDS_PER_MICROSECOND = 1000

Change = Callable[[bytes], object]  # makes the change to the file at a path


class Target(NamedTuple):
    fd: int
    path: bytes | None = None  # relative to `fd`; None means the descriptor's own file
    follow: bool = True


def decode(caller: Caller) -> tuple[Target, Change]:
    """Returns the file that a call names, and the change, with its own copy of all that the call points at.

    Raises OSError where the kernel would reject the arguments.
    """
    args = caller.args
    match caller.call:
        case "truncate":
            return _at(caller, AT_FDCWD, args[0]), _length(args[1])

        case "chmod":
            return _at(caller, AT_FDCWD, args[0]), _mode(args[1])
        case "fchmod":
            return _descriptor(args[0]), _mode(args[1])
        case "fchmodat":
            return _at(caller, args[0], args[1]), _mode(args[2])
        case "fchmodat2":
            return _at(caller, args[0], args[1], flags=args[3]), _mode(args[2])

        case "chown":
            return _at(caller, AT_FDCWD, args[0]), _owner(args[1], args[2])
        case "lchown":
            return _link_itself(caller, args[0]), _owner(args[1], args[2])
        case "fchown":
            return _descriptor(args[0]), _owner(args[1], args[2])
        case "fchownat":
            return _at(caller, args[0], args[1], flags=args[4]), _owner(args[2], args[3])

        case "utime":
            return _at(caller, AT_FDCWD, args[0]), _times(caller, args[1], _read_seconds)
        case "utimes":
            return _at(caller, AT_FDCWD, args[0]), _times(caller, args[1], _read_microseconds)
        case "futimesat":
            target = _at(caller, args[0], args[1]) if args[1] else _descriptor(args[0])
            return target, _times(caller, args[2], _read_microseconds)
        case "utimensat":
            target = _at(caller, args[0], args[1], flags=args[3]) if args[1] else _descriptor(args[0])
            return target, _times(caller, args[2], _read_nanoseconds)

        case "setxattr":
            return _at(caller, AT_FDCWD, args[0]), _attribute(caller, *args[1:5])
        case "lsetxattr":
            return _link_itself(caller, args[0]), _attribute(caller, *args[1:5])
        case "fsetxattr":
            return _descriptor(args[0]), _attribute(caller, *args[1:5])
        case "setxattrat":
            return _at(caller, args[0], args[1], flags=args[2]), _packed_attribute(caller, *args[3:6])
        case "removexattr":
            return _at(caller, AT_FDCWD, args[0]), _no_attribute(caller, args[1])
        case "lremovexattr":
            return _link_itself(caller, args[0]), _no_attribute(caller, args[1])
        case "fremovexattr":
            return _descriptor(args[0]), _no_attribute(caller, args[1])
        case "removexattrat":
            return _at(caller, args[0], args[1], flags=args[2]), _no_attribute(caller, args[3])

        case "ioctl":
            return _descriptor(args[0]), _ioctl_flags(caller, ctypes.c_uint(args[1]).value, args[2])
        case "file_setattr":
            return _at(caller, args[0], args[1], flags=args[4]), _file_flags(caller, args[2], args[3])
    raise failure(errno.ENOSYS)


def _descriptor(fd: int) -> Target:
    if as_int(fd) < 0:
        raise failure(errno.EBADF)
    return Target(as_int(fd))


def _link_itself(caller: Caller, address: int) -> Target:
    return _at(caller, AT_FDCWD, address, flags=_AT_SYMLINK_NOFOLLOW)


def _at(caller: Caller, dirfd: int, address: int, *, flags: int = 0) -> Target:
    if as_int(flags) & ~(_AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH):
        raise failure(errno.EINVAL)
    may_be_empty = flags & AT_EMPTY_PATH
    path = b"" if may_be_empty and not address else caller.read_string(address)
    if not path and not may_be_empty:
        raise failure(errno.ENOENT)
    return Target(as_int(dirfd), path or None, follow=not flags & _AT_SYMLINK_NOFOLLOW)


def _length(length: int) -> Change:
    return lambda path: os.truncate(path, ctypes.c_long(length).value)


def _mode(mode: int) -> Change:
    def change(path: bytes) -> None:
        if stat.S_ISLNK(os.stat(path).st_mode):  # kernels before 6.6 leave this check to the C library
            raise failure(errno.EOPNOTSUPP)
        os.chmod(path, mode & _PERMISSION_BITS)

    return change


def _owner(user: int, group: int) -> Change:
    return lambda path: linux.checked(linux.libc.chown(path, as_int(user), as_int(group)))


def _times(caller: Caller, address: int, read: Callable[[Caller, int], bytes]) -> Change:
    times = read(caller, address) if address else None  # None means now
    # os.utime cannot leave one of the two times as it is.
    return lambda path: linux.checked(linux.libc.utimensat(AT_FDCWD, path, times, 0))


def _read_nanoseconds(caller: Caller, address: int) -> bytes:
    return caller.read(address, _TWO_TIMES.size)


def _read_microseconds(caller: Caller, address: int) -> bytes:
    fields = list(_TWO_TIMES.unpack(caller.read(address, _TWO_TIMES.size)))
    for fraction in (1, 3):
        if not 0 <= fields[fraction] < 1_000_000:
            raise failure(errno.EINVAL)
        fields[fraction] *= _NANOSECONDS_PER_MICROSECOND
    return _TWO_TIMES.pack(*fields)


def _read_seconds(caller: Caller, address: int) -> bytes:
    accessed, modified = _TWO_WHOLE_TIMES.unpack(caller.read(address, _TWO_WHOLE_TIMES.size))
    return _TWO_TIMES.pack(accessed, 0, modified, 0)


def _attribute(caller: Caller, name_address: int, value_address: int, size: int, flags: int) -> Change:
    if size > _XATTR_SIZE_MAX:
        raise failure(errno.E2BIG)
    name = caller.read_string(name_address)
    value = caller.read(value_address, size)
    return lambda path: os.setxattr(path, name, value, as_int(flags))


def _packed_attribute(caller: Caller, name_address: int, address: int, size: int) -> Change:
    packed = _read_struct(caller, address, size)
    if size < _XATTR_ARGS.size:
        raise failure(errno.EINVAL)
    if any(packed[_XATTR_ARGS.size :]):  # fields of a later kernel
        raise failure(errno.E2BIG)
    return _attribute(caller, name_address, *_XATTR_ARGS.unpack_from(packed))


def _no_attribute(caller: Caller, name_address: int) -> Change:
    name = caller.read_string(name_address)
    return lambda path: os.removexattr(path, name)


def _ioctl_flags(caller: Caller, request: int, address: int) -> Change:
    if request not in _FLAG_IOCTLS:
        raise failure(errno.EPERM)
    flags = caller.read(address, _FLAG_IOCTLS[request])

    def change(path: bytes) -> None:
        if stat.S_IFMT(os.stat(path).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
            raise failure(errno.ENOTTY)
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # an O_PATH descriptor takes no ioctl
        try:
            fcntl.ioctl(fd, request, flags)
        finally:
            os.close(fd)

    return change


def _file_flags(caller: Caller, address: int, size: int) -> Change:
    flags = _read_struct(caller, address, size)
    return lambda path: linux.syscall("file_setattr", AT_FDCWD, path, flags, size, 0)


def _read_struct(caller: Caller, address: int, size: int) -> bytes:
    if size > _STRUCT_SIZE_MAX:
        raise failure(errno.E2BIG)
    return caller.read(address, size)
