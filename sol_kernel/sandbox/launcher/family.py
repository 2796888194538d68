"""The processes of one sandbox: who they are, how many they may be, and their end.

They are the launcher's descendants. None can leave, since the launcher adopts every orphan.
"""

from __future__ import annotations

import errno
import os
import signal
import sys
import time
from contextlib import suppress

from . import linux
from .caller import Caller
from .linux import as_int, failure
from .seccomp import ALLOW, Argument, Rule, fail, lacks_flags

_PR_SET_CHILD_SUBREAPER = 36
_CLONE_THREAD = 0x10000
_PRIO_PROCESS = 0
_IOPRIO_WHO_PROCESS = 1
_SA_RESTART = 0x10000000
_SA_FLAGS_OFFSET = 8  # in struct sigaction
_SA_FLAGS_BYTES = 8
_PAUSE_SECONDS = 0.001
# The calls that change a process's limits or its share of the machine, with the position of its id.
_ADJUSTMENTS = {
    "prlimit64": 0, "sched_setaffinity": 0, "sched_setparam": 0, "sched_setscheduler": 0, "sched_setattr": 0,
    "setpriority": 1, "ioprio_set": 1,
}  # fmt: skip
# These can also name all of a user's processes, unless their first argument is this.
_ONE_PROCESS = {"setpriority": _PRIO_PROCESS, "ioprio_set": _IOPRIO_WHO_PROCESS}


class Family:
    def __init__(self, most: int) -> None:
        linux.prctl(_PR_SET_CHILD_SUBREAPER, 1)
        self._launcher = os.getpid()
        self._most = most
        self._at_most_now = 1  # counts each birth, and learns of deaths only when it reaches the limit

    def rules(self) -> list[Rule]:
        rules = [
            Rule("fork", self._admit),
            Rule("vfork", self._admit),
            Rule("clone", self._admit, lacks_flags(0, _CLONE_THREAD)),
            Rule("rt_sigaction", _restart_after_child_exits, Argument(0, signal.SIGCHLD)),
        ]
        for call, position in _ADJUSTMENTS.items():
            one_process = [Argument(0, _ONE_PROCESS[call])] if call in _ONE_PROCESS else []
            rules += [
                Rule(call, ALLOW, *one_process, Argument(position, 0)),  # the caller itself
                Rule(call, self._adjust, *one_process),
                Rule(call, fail(errno.EPERM)),
            ]
        return rules

    def includes(self, pid: int) -> bool:
        """Whether a process or a thread is in the sandbox. The launcher is not."""
        line = _ancestry(pid, self._launcher)
        # An ancestor may end during the walk, and another process get its number. A second walk then differs.
        while line != (again := _ancestry(pid, self._launcher)):
            line = again
        return line[-1:] == [self._launcher]

    def members(self) -> list[int]:
        children: dict[int, list[int]] = {}
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            children.setdefault(_parent_of(pid), []).append(pid)
        found = children.pop(self._launcher, [])
        for member in found:  # the list grows as it is walked
            found += children.pop(member, [])
        return found

    def send_signal(self, pid: int, number: int, info: bytes | None = None) -> None:
        """Raises EPERM for an outside process. The check and the signal cannot meet two different processes."""
        handle = linux.pidfd_open(pid)
        try:
            if not self.includes(pid):
                linux.pidfd_send_signal(handle, 0)  # raises ESRCH if it has ended meanwhile
                raise failure(errno.EPERM)
            linux.pidfd_send_signal(handle, number, info)
        finally:
            os.close(handle)

    def end(self) -> None:
        """Returns once no member is left."""
        self._most = 0
        with suppress(ChildProcessError):
            while True:
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
                for pid in self.members():
                    with suppress(OSError):
                        self.send_signal(pid, signal.SIGKILL)
                time.sleep(_PAUSE_SECONDS)

    def _admit(self, _: Caller) -> None:
        """A fork bomb would outrun the kernel's watchdog."""
        if self._at_most_now >= self._most:
            self._at_most_now = len(self.members())
        if self._at_most_now >= self._most:
            raise failure(errno.EAGAIN)
        self._at_most_now += 1

    def _adjust(self, caller: Caller) -> None:
        pid = as_int(caller.args[_ADJUSTMENTS[caller.call]])
        if not self.includes(pid):
            raise failure(errno.EPERM if os.path.exists(f"/proc/{pid}") else errno.ESRCH)


def _parent_of(pid: int) -> int:
    """Returns 0 for a process that has none, or is gone."""
    try:
        return linux.proc_field(f"/proc/{pid}/status", "PPid")
    except ProcessLookupError:
        return 0


def _ancestry(pid: int, top: int) -> list[int]:
    """Returns the parent, its parent and so on, as far as `top`."""
    line: list[int] = []
    while pid != top and (pid := _parent_of(pid)) and pid not in line:
        line.append(pid)
    return line


def _restart_after_child_exits(caller: Caller) -> None:
    """A supervised call can be interrupted where a plain one cannot, so a shell's fork would fail as a child ends."""
    action = caller.args[1]
    if not action:
        return
    with suppress(OSError):
        address = action + _SA_FLAGS_OFFSET
        flags = int.from_bytes(caller.read(address, _SA_FLAGS_BYTES), sys.byteorder)
        if not flags & _SA_RESTART:
            caller.write(address, (flags | _SA_RESTART).to_bytes(_SA_FLAGS_BYTES, sys.byteorder))
