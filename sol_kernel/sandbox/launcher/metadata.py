"""Keeps changes of mode, owner, times, extended attributes and flags inside the writable places.

Landlock does not govern them, so a seccomp supervisor hands each such call to the broker. The broker opens the file
itself, checks where that file lies, and changes it through the same descriptor. The program's own call never goes on,
so swapping a link or rewriting an argument meanwhile wins nothing.

A file's place is its path. That is sound because Landlock lets no outside file be linked or moved into a writable one.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Sequence

from . import linux, metadata_calls
from .caller import Caller, failure

# How /proc names pipes, sockets and files in memory, which lie in no folder.
_PLACELESS = (b"pipe:[", b"socket:[", b"/memfd:")


class MetadataBroker:
    def __init__(self, writable: Iterable[str]) -> None:
        self._roots = tuple(os.fsencode(os.path.realpath(root)) + b"/" for root in writable)
        self._names = {number: name for name, number in metadata_calls.NUMBERS[os.uname().machine].items()}

    @property
    def numbers(self) -> list[int]:
        """The system calls that the supervisor must stop."""
        return list(self._names)

    def wants(self, number: int, args: Sequence[int]) -> bool:
        """Whether a stopped call is the broker's to perform. Any other may go on, since only registers decide this."""
        return self._names[number] != "ioctl" or metadata_calls.ioctl_request(args) in metadata_calls.IOCTLS

    def perform(self, number: int, args: Sequence[int], caller: Caller) -> None:
        """Make the change for the caller, whose call must then return 0.

        Raises OSError with the errno that the call must fail with: EPERM for a file outside the writable places.
        """
        target, change = metadata_calls.decode(self._names[number], args, caller)
        with linux.without_capabilities():  # the program has none, even as root
            if target.path is None:
                fd = caller.open_descriptor(target.fd)
            else:
                fd = caller.open_path(target.fd, target.path, follow=target.follow)
            try:
                opened = b"/proc/self/fd/%d" % fd  # leads to that very file, even if it is a link
                if not self._is_writable(os.readlink(opened)):
                    raise failure(errno.EPERM)
                change(opened)
            finally:
                os.close(fd)

    def _is_writable(self, place: bytes) -> bool:
        return (place + b"/").startswith(self._roots) or place.startswith(_PLACELESS)
