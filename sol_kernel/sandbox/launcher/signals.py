"""Keeps signals inside the sandbox, where Landlock is too old to.

The kernel delivers those that a process sends to itself or to its own group. The supervisor sends any other.
"""

from __future__ import annotations

import errno
import fcntl
import os
import signal
from contextlib import suppress

from . import linux
from .caller import Caller
from .family import Family
from .linux import as_int, failure
from .seccomp import ALLOW, Argument, Rule, fail

_OWN_GROUP = 0
_EVERYONE = -1
_SIGINFO_BYTES = 128
# These name the process that gets SIGIO, in memory that could change after a check.
_F_SETOWN_EX = 15
_FIOSETOWN = 0x8901
_SIOCSPGRP = 0x8902


class Signals:
    def __init__(self, family: Family) -> None:
        self._family = family

    def rules(self) -> list[Rule]:
        return [
            Rule("kill", ALLOW, Argument(0, _OWN_GROUP)),  # the sandbox has a session of its own
            Rule("kill", self._kill),
            Rule("rt_sigqueueinfo", self._queue),
            Rule("pidfd_send_signal", self._send_by_descriptor),
            Rule("tkill", _only_to_own_threads),
            Rule("tgkill", _only_to_own_threads),
            Rule("rt_tgsigqueueinfo", _only_to_own_threads),
            Rule("fcntl", _only_owned_by_itself, Argument(1, fcntl.F_SETOWN)),
            Rule("fcntl", fail(errno.EPERM), Argument(1, _F_SETOWN_EX)),
            Rule("ioctl", fail(errno.EPERM), Argument(1, _FIOSETOWN)),
            Rule("ioctl", fail(errno.EPERM), Argument(1, _SIOCSPGRP)),
        ]

    def _kill(self, caller: Caller) -> int | None:
        target = as_int(caller.args[0])
        number = as_int(caller.args[1])
        if target in (caller.process(), -os.getpgid(caller.thread)):
            return None
        if target > 0:
            self._family.send_signal(target, number)
            return 0
        reached = self._send_to_group(caller, target, number, skipped=set())
        if not reached:
            raise failure(errno.ESRCH)
        # A member may have forked just before it was killed.
        while number == signal.SIGKILL and (more := self._send_to_group(caller, target, number, skipped=reached)):
            reached |= more
        return 0

    def _send_to_group(self, caller: Caller, target: int, number: int, *, skipped: set[int]) -> set[int]:
        """Returns the processes that got the signal."""
        reached = set()
        for pid in set(self._family.members()) - skipped - {caller.process()}:
            with suppress(ProcessLookupError):
                if target in (_EVERYONE, -os.getpgid(pid)):
                    self._family.send_signal(pid, number)
                    reached.add(pid)
        return reached

    def _queue(self, caller: Caller) -> int | None:
        target = as_int(caller.args[0])
        if target == caller.process():
            return None
        self._family.send_signal(target, as_int(caller.args[1]), caller.read(caller.args[2], _SIGINFO_BYTES))
        return 0

    def _send_by_descriptor(self, caller: Caller) -> int:
        fd, number, info, flags = caller.args[:4]
        if as_int(flags):
            raise failure(errno.EINVAL)
        try:
            target = linux.proc_field(f"/proc/{caller.thread}/fdinfo/{as_int(fd)}", "Pid")
        except ProcessLookupError:
            raise failure(errno.EBADF) from None
        if target <= 0:
            raise failure(errno.ESRCH)
        self._family.send_signal(target, as_int(number), caller.read(info, _SIGINFO_BYTES) if info else None)
        return 0


def _only_to_own_threads(caller: Caller) -> None:
    """The first argument is the process, or for tkill the thread."""
    if not os.path.exists(f"/proc/{caller.thread}/task/{as_int(caller.args[0])}"):
        raise failure(errno.EPERM)


def _only_owned_by_itself(caller: Caller) -> None:
    if as_int(caller.args[2]) not in (0, caller.process()):
        raise failure(errno.EPERM)
