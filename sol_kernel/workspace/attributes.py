"""Who may use a file or a folder: all that a tree does not record, and that a ship and an undo must keep."""

from __future__ import annotations

import errno
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from sol_kernel.domain.trees import Attributes

_CAPABILITIES = "security.capability"  # granted to a program's bytes, so any write drops them
_LABELS = ("security.", "trusted.")  # the system's own, which it may not let us set
_OTHERS_TO_GROUP_SHIFT = 3


def _extended_names(path: Path) -> list[str]:
    if sys.platform != "linux":  # Python reads them nowhere else
        return []
    try:
        return [name for name in os.listxattr(path) if name != _CAPABILITIES]
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return []


def read_attributes(path: Path) -> Attributes | None:
    """Return the attributes of a file or a folder. None for a link, and where nothing is."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(status.st_mode):
        return None
    extended = {name: os.getxattr(path, name) for name in _extended_names(path)}
    return Attributes(mode=status.st_mode, owner=status.st_uid, group=status.st_gid, extended=extended)


def apply_attributes(path: Path, wanted: Attributes) -> None:
    """Give them to a file or folder that we made. It never ends up open to more people than they allow."""
    mode = stat.S_IMODE(wanted.mode)
    if wanted.owner is not None and wanted.group is not None:
        with suppress(PermissionError):
            os.chown(path, wanted.owner, -1)
        try:
            os.chown(path, -1, wanted.group)
        except PermissionError:  # it has another group now, which gets no more than everyone does
            allowed_to_all = (mode & stat.S_IRWXO) << _OTHERS_TO_GROUP_SHIFT
            mode &= ~stat.S_IRWXG | allowed_to_all
    for name in _extended_names(path):
        if name not in wanted.extended and not name.startswith(_LABELS):
            os.removexattr(path, name)  # a list that it inherited from its folder
    # An access control list can take away our own right to write the others, so it comes last.
    for name in sorted(wanted.extended, key=lambda name: name.startswith("system.")):
        try:
            os.setxattr(path, name, wanted.extended[name])
        except OSError:
            if not name.startswith(_LABELS):
                raise
    path.chmod(mode)
