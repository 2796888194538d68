"""Linux without namespaces or privileges: Landlock at whatever version the kernel has, and seccomp for the rest.

The filter refuses some calls outright. It stops others for the supervisor, a thread of the launcher that is outside
the sandbox. Each module that has `rules` says why its part of that is safe.
"""

from __future__ import annotations

import errno
import os
import resource
import signal
import socket
import threading
from typing import Any, NoReturn

from . import linux, ruleset, seccomp
from .caller import Caller, Places
from .family import Family
from .loopback import Loopback
from .metadata import MetadataBroker
from .moves import Moves
from .seccomp import Argument, Rule, fail, has_flag
from .signals import Signals
from .sockets import Sockets
from .special_files import FLAGS_POSITION, SpecialFiles
from .supervisor import Supervisor
from .syscalls import BY_MACHINE

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_NO_NEW_PRIVS = 38
_CLONE_NEWUSER = 0x10000000
_SPARE_PROCESSES = 8  # so that the watchdog sees the limit passed, and names it
_NOT_RUN = 125
_ABSENT_CALLS = (
    # Their arguments are in memory, where the filter cannot read them. Programs fall back on the older calls.
    "openat2", "clone3", "io_uring_setup",
    # They reach things that the whole machine shares, by names that Landlock does not govern.
    "shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl", "msgget", "msgsnd", "msgrcv", "msgctl",
    "mq_open", "mq_unlink", "add_key", "request_key", "keyctl",
    "bpf", "perf_event_open", "userfaultfd", "fanotify_init", "syslog", "setns",
)  # fmt: skip


class Program:
    """The confined program. Make it before any thread, since it forks."""

    def __init__(self, plan: dict[str, Any]) -> None:
        if os.uname().machine not in BY_MACHINE:
            raise linux.failure(errno.ENOSYS)
        abi = ruleset.version()
        self._family = Family(plan["processes"] + _SPARE_PROCESSES)
        rules = [*_refusals(abi), *_supervised(plan, abi, self._family)]
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                self._pid = os.fork()
                if not self._pid:
                    _become_the_program(plan, abi, rules, theirs)
            _, listeners, _, _ = socket.recv_fds(ours, 1, 1)
        if listeners:  # else the child has said what went wrong
            threading.Thread(target=_supervise, args=(listeners[0], rules), daemon=True).start()

    def wait(self) -> int:
        """Returns the exit status, or minus the signal. Orphans that end meanwhile are reaped."""
        while True:
            pid, status = os.wait()
            if pid == self._pid:
                return os.waitstatus_to_exitcode(status)

    def end(self) -> None:
        self._family.end()


def _refusals(abi: int) -> list[Rule]:
    rules = [Rule(call, fail(errno.ENOSYS)) for call in _ABSENT_CALLS]
    rules += [
        Rule("unshare", fail(errno.EPERM), has_flag(0, _CLONE_NEWUSER)),
        Rule("clone", fail(errno.EPERM), has_flag(0, _CLONE_NEWUSER)),
        # Should the launcher be killed, a supervisor of the program's own could let every call through.
        Rule("seccomp", fail(errno.EBUSY), has_flag(1, seccomp.NEW_LISTENER)),
        # This would hide the program's memory from the supervisor. It seems to succeed.
        Rule("prctl", fail(0), Argument(0, _PR_SET_DUMPABLE)),
    ]
    for call, position in FLAGS_POSITION.items():
        # With both bits set, a file is opened neither to read nor to write, and Landlock has no say.
        rules.append(Rule(call, fail(errno.EACCES), has_flag(position, os.O_ACCMODE)))
        if abi < ruleset.TRUNCATION_SINCE:
            only_truncates = Argument(position, os.O_RDONLY | os.O_TRUNC, mask=os.O_ACCMODE | os.O_TRUNC)
            rules.append(Rule(call, fail(errno.EACCES), only_truncates))
    return rules


def _supervised(plan: dict[str, Any], abi: int, family: Family) -> list[Rule]:
    memory_folder = f"{plan['private']}/m"
    os.mkdir(memory_folder)
    writable = Places(plan["write"])
    rules = [
        *_marking_links(plan["link_mark"]),
        *SpecialFiles(family, memory_folder=memory_folder, readable=[*plan["read"], *plan["write"]]).rules(),
        *MetadataBroker(Places([*plan["write"], memory_folder])).rules(truncation=abi < ruleset.TRUNCATION_SINCE),
        *Sockets(family, writable, None if plan["network"] else Loopback(plan["ports"])).rules(),
        *family.rules(),
    ]
    if abi < ruleset.MOVES_SINCE:
        rules += Moves(writable).rules()
    if abi < ruleset.SIGNALS_SINCE:
        rules += Signals(family).rules()
    return rules


def _marking_links(mark: str) -> list[Rule]:
    """The call goes on as it would have, unless the mark cannot be made. These rules must come first."""

    def create_mark(_: Caller) -> None:
        os.close(os.open(mark, os.O_WRONLY | os.O_CREAT, 0o600))

    return [Rule("link", create_mark), Rule("linkat", create_mark)] if mark else []


def _become_the_program(plan: dict[str, Any], abi: int, rules: list[Rule], launcher: socket.socket) -> NoReturn:
    try:
        os.setsid()
        os.chdir(plan["cwd"])
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTERM):  # Python ignores or handles these
            signal.signal(number, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        linux.prctl(_PR_SET_NO_NEW_PRIVS, 1)  # so root gets no capability back from exec
        linux.drop_capabilities()
        linux.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        ruleset.restrict(abi=abi, readable=plan["read"], writable=plan["write"])
        listener = seccomp.install(rules)
        # Not `socket.send_fds`: it imports a module, and nobody would answer that `open`.
        launcher.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, listener.to_bytes(4, "little"))])
        os.execve(plan["argv"][0], plan["argv"], plan["env"])  # closes the listener
    except OSError as error:
        os.write(2, os.fsencode(f"The sandbox could not be set up: {error}\n"))
    finally:
        os._exit(_NOT_RUN)


def _supervise(listener: int, rules: list[Rule]) -> None:
    try:
        linux.drop_capabilities()  # it acts for a program that has none
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # it holds sockets for every process
        Supervisor(listener, rules).serve()
    finally:
        os.close(listener)  # after a fault of ours, stopped calls fail and do not wait for ever
