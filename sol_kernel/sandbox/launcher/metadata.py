"""Keeps changes of mode, owner, times, extended attributes and flags inside the writable places.

Landlock does not govern them, nor at first did it govern truncation, so the supervisor hands each such call to the
broker. The broker opens the file itself, checks where that file lies, and changes it through the same descriptor. The
program's own call never goes on, so swapping a link or rewriting an argument meanwhile wins nothing.
"""

from __future__ import annotations

import errno
import os

from . import metadata_calls
from .caller import Caller, Places, path_to, place_of
from .linux import failure
from .seccomp import Argument, Rule

# How /proc names pipes, sockets and files in memory, which lie in no folder.
_PLACELESS = (b"pipe:[", b"socket:[", b"/memfd:")


class MetadataBroker:
    def __init__(self, writable: Places) -> None:
        self._writable = writable

    def rules(self, *, truncation: bool) -> list[Rule]:
        rules = [Rule(call, self._perform) for call in metadata_calls.CALLS]
        rules += [Rule("ioctl", self._perform, Argument(1, request)) for request in metadata_calls.IOCTLS]
        if truncation:
            rules.append(Rule("truncate", self._perform))
        return rules

    def _perform(self, caller: Caller) -> int:
        """Raises EPERM for a file outside the writable places."""
        target, change = metadata_calls.decode(caller)
        if target.path is None:
            fd = caller.open_descriptor(target.fd)
        else:
            fd = caller.open_path(target.fd, target.path, follow=target.follow)
        try:
            if not (self._writable.hold(fd) or place_of(fd).startswith(_PLACELESS)):
                raise failure(errno.EPERM)
            change(path_to(fd))
        finally:
            os.close(fd)
        return 0
