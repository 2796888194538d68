"""Renames and links across folders, which Landlock's first version always refuses.

The supervisor opens both ends itself, checks that they lie in the writable places, and acts through those
descriptors. Any other call goes on to Landlock, which refuses it.
"""

from __future__ import annotations

import errno
import os
from contextlib import ExitStack

from . import linux
from .caller import AT_EMPTY_PATH, AT_FDCWD, Caller, Places, path_to
from .linux import as_int, failure
from .seccomp import Rule

_AT_SYMLINK_FOLLOW = 0x400
_RENAME_NOREPLACE = 1
_RENAME_EXCHANGE = 2

Name = tuple[int, bytes]  # one of the caller's descriptors, and a path from there


def read_ends(caller: Caller) -> tuple[Name, Name, int]:
    """Returns the old name, the new name and the flags of any call that renames or links."""
    args = caller.args
    if caller.call in ("rename", "link"):
        return (AT_FDCWD, caller.read_string(args[0])), (AT_FDCWD, caller.read_string(args[1])), 0
    old = (as_int(args[0]), caller.read_string(args[1]))
    new = (as_int(args[2]), caller.read_string(args[3]))
    return old, new, 0 if caller.call == "renameat" else as_int(args[4])


class Moves:
    def __init__(self, writable: Places) -> None:
        self._writable = writable

    def rules(self) -> list[Rule]:
        renames = [Rule(call, self._rename) for call in ("rename", "renameat", "renameat2")]
        return [*renames, Rule("link", self._link), Rule("linkat", self._link)]

    def _rename(self, caller: Caller) -> int | None:
        old, new, flags = read_ends(caller)
        if flags & ~(_RENAME_NOREPLACE | _RENAME_EXCHANGE):
            return None
        with ExitStack() as stack:
            old_folder, old_name = _open_parent(caller, old, stack)
            new_folder, new_name = _open_parent(caller, new, stack)
            if not (self._writable.hold(old_folder) and self._writable.hold(new_folder)):
                return None
            return linux.syscall("renameat2", old_folder, old_name, new_folder, new_name, flags)

    def _link(self, caller: Caller) -> int | None:
        (dirfd, path), new, flags = read_ends(caller)
        if flags & ~(_AT_SYMLINK_FOLLOW | AT_EMPTY_PATH) or not (path or flags & AT_EMPTY_PATH):
            return None
        with ExitStack() as stack:
            if path:
                file = caller.open_path(dirfd, path, follow=bool(flags & _AT_SYMLINK_FOLLOW))
            else:
                file = caller.open_descriptor(dirfd)
            stack.callback(os.close, file)
            folder, name = _open_parent(caller, new, stack)
            if not (self._writable.hold(file) and self._writable.hold(folder)):
                return None
            return linux.syscall("linkat", AT_FDCWD, path_to(file), folder, name, _AT_SYMLINK_FOLLOW)


def _open_parent(caller: Caller, name: Name, stack: ExitStack) -> tuple[int, bytes]:
    """Returns a descriptor for the folder, which `stack` closes, and the last name with any trailing slash."""
    dirfd, path = name
    if not path.strip(b"/"):
        raise failure(errno.EBUSY if path else errno.ENOENT)
    start_of_last = path.rstrip(b"/").rfind(b"/") + 1
    folder = caller.open_path(dirfd, path[:start_of_last], follow=True)
    stack.callback(os.close, folder)
    return folder, path[start_of_last:]
