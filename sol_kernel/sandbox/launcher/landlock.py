"""Linux without namespaces: Landlock and seccomp, through sandlock.

The static policy denies all TCP and /dev/shm. The handlers give back a private share of each by acting for the
program, on their own copy of its arguments. What they pass on meets the static policy, so a race wins nothing.
Changes to a file's metadata, which no static policy governs, go to the broker.
"""

from __future__ import annotations

import ctypes
import errno
import functools
import ipaddress
import os
import platform
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import sandlock
from sandlock import NotifAction, Protection

from . import linux, side_doors
from .caller import Caller
from .metadata import MetadataBroker

_PR_CAPBSET_DROP = 24
_PR_SET_CHILD_SUBREAPER = 36
_SA_RESTART = 0x10000000
_SA_FLAGS_OFFSET = 8  # in struct sigaction
_SA_FLAGS_BYTES = 8
_TCP_LISTEN = "0A"  # a state in /proc/net/tcp
_KILLED_BY_SIGNAL = 128  # plus its number, as a shell reports it
_NOT_RUN = 125
_RT_SIGACTION = 13 if platform.machine() == "x86_64" else 134
_DEVICES = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/full"]


def _handler(act: Callable[[Any], Any]) -> Any:
    def handle(_: object, call: Any) -> Any:
        try:
            return act(call) or NotifAction.continue_()
        except OSError as error:
            return NotifAction.errno(error.errno or errno.EACCES)

    return type("Handler", (sandlock.Handler,), {"handle": handle})()


class Loopback:
    """Lets the program run servers on loopback, and reach those and no others."""

    def __init__(self, allowed: list[int]) -> None:
        self._allowed = set(allowed)
        self._listeners: set[int] = set()  # inodes

    @staticmethod
    def _socket(call: Any) -> socket.socket:
        with open(f"/proc/{call.pid}/status") as status:  # the caller may be a thread
            leader = next(int(line.split()[1]) for line in status if line.startswith("Tgid:"))
        handle = linux.pidfd_open(leader)
        try:
            fd = linux.pidfd_getfd(handle, ctypes.c_int(call.args[0]).value)
        finally:
            os.close(handle)
        return socket.socket(fileno=fd)

    @staticmethod
    def _address(call: Any) -> tuple[str, int] | None:
        raw = call.read(call.args[1], min(call.args[2], 28)) or b""
        family = int.from_bytes(raw[:2], sys.byteorder)
        if family == socket.AF_INET6 and len(raw) >= 24:
            host: Any = ipaddress.IPv6Address(raw[8:24])
            local = "::1" if host.is_unspecified else str(host)
            host = host.ipv4_mapped or host
        elif family == socket.AF_INET and len(raw) >= 8:
            host = ipaddress.IPv4Address(raw[4:8])
            local = "127.0.0.1" if host.is_unspecified else str(host)
        else:
            return None
        if not (host.is_loopback or host.is_unspecified):
            raise OSError(errno.EACCES, "not loopback")
        return local, int.from_bytes(raw[2:4], "big")

    def bind(self, call: Any) -> Any:
        address = self._address(call)
        if not address:
            return None
        with self._socket(call) as theirs:
            theirs.bind(address)
        return NotifAction.returns(0)

    def listen(self, call: Any) -> Any:
        with self._socket(call) as theirs:
            if theirs.family != socket.AF_UNIX and not theirs.getsockname()[1]:
                theirs.bind(("localhost", 0))  # else the kernel would pick every interface
            theirs.listen(ctypes.c_int(call.args[1]).value)
            self._listeners.add(os.fstat(theirs.fileno()).st_ino)
        return NotifAction.returns(0)

    def connect(self, call: Any) -> Any:
        address = self._address(call)
        if not address:
            return None
        if address[1] not in self._allowed and not self._is_ours(address[1]):
            raise OSError(errno.ECONNREFUSED, "not the sandbox's own server")
        with self._socket(call) as theirs:
            theirs.connect(address)
        return NotifAction.returns(0)

    def _is_ours(self, port: int) -> bool:
        rows = []
        for table in ("/proc/net/tcp", "/proc/net/tcp6"):
            with suppress(FileNotFoundError), open(table) as lines:
                rows += [line.split() for line in lines]
        inodes = {int(row[9]) for row in rows if row[3] == _TCP_LISTEN and row[1].endswith(f":{port:04X}")}
        return bool(inodes) and inodes <= self._listeners


class SharedMemory:
    """Serves /dev/shm, which process pools need, from a private folder."""

    def __init__(self, folder: str) -> None:
        os.mkdir(folder)
        self._folder = folder

    def _path(self, call: Any, argument: int) -> str | None:
        folder, _, name = (call.read_cstr(call.args[argument], 280) or "").rpartition("/")
        return f"{self._folder}/{name}" if folder == "/dev/shm" and name.strip(".") else None

    def open(self, call: Any) -> Any:
        path = self._path(call, 1)
        if not path:
            return None
        flags = call.args[2] & (os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC)
        return NotifAction.inject_fd_send(os.open(path, flags, 0o600), call.args[2] & os.O_CLOEXEC)

    def calling(self, function: Callable[..., None], *arguments: int) -> Callable[[Any], Any]:
        def act(call: Any) -> Any:
            paths = [self._path(call, argument) for argument in arguments]
            if not all(paths):
                return None
            function(*paths)
            return NotifAction.returns(0)

        return act


def _change_metadata(broker: MetadataBroker, call: Any) -> Any:
    if not broker.wants(call.syscall_nr, call.args):
        return None
    broker.perform(call.syscall_nr, call.args, Caller(call.pid, call.read))
    return NotifAction.returns(0)


def _restart_after_child_exits(call: Any) -> None:
    """A supervised call can be interrupted where a plain one cannot, so a shell's fork would fail as a child ends."""
    number, action = call.args[:2]
    if number != signal.SIGCHLD or not action:
        return
    address = action + _SA_FLAGS_OFFSET
    if raw := call.read(address, _SA_FLAGS_BYTES):
        flags = int.from_bytes(raw, sys.byteorder) | _SA_RESTART
        call.write(address, flags.to_bytes(_SA_FLAGS_BYTES, sys.byteorder))


def run(plan: dict[str, Any]) -> int:
    linux.libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans stay in our tree
    for capability in range(64):  # so that root is an ordinary owner of files, after exec
        linux.libc.prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0)
    side_doors.shut()
    memory_folder = f"{plan['private']}/m"
    memory = SharedMemory(memory_folder)
    loopback = Loopback(plan["ports"])
    broker = MetadataBroker([*plan["write"], memory_folder])
    acts: dict[str | int, Callable[[Any], Any]] = {_RT_SIGACTION: _restart_after_child_exits}
    acts |= {"openat": memory.open, "linkat": memory.calling(os.link, 1, 3), "unlinkat": memory.calling(os.unlink, 1)}
    acts |= dict.fromkeys(broker.numbers, functools.partial(_change_metadata, broker))
    if platform.machine() == "x86_64":
        acts |= {"link": memory.calling(os.link, 0, 1), "unlink": memory.calling(os.unlink, 0)}
    if not plan["network"]:
        acts |= {"bind": loopback.bind, "listen": loopback.listen, "connect": loopback.connect}
    os.environ.clear()
    result = sandlock.Sandbox(
        fs_readable=["/proc", *filter(os.path.exists, plan["read"])],
        fs_writable=[*_DEVICES, *plan["write"]],
        net_allow=["*"] if plan["network"] else [],
        net_allow_bind=["*"] if plan["network"] else [],
        max_processes=plan["processes"] + 8,
        env=plan["env"],
        cwd=plan["cwd"],
        # Older kernels lack these. The probe finds out what follows from that.
        allow_degraded=[Protection.FS_IOCTL_DEV, Protection.SIGNAL_SCOPE, Protection.ABSTRACT_UNIX_SOCKET_SCOPE],
    ).run_with_handlers(plan["argv"], [(name, _handler(act)) for name, act in acts.items()])
    os.write(2, result.stderr + (result.error or "").encode())
    if result.exit_code >= 0:
        return int(result.exit_code)
    if result.signal > 0:
        return _KILLED_BY_SIGNAL + int(result.signal)
    return _NOT_RUN
