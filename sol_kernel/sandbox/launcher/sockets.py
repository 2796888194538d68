"""Lets the program reach its own servers, the host's named ports, and no other socket.

The supervisor makes each socket, and keeps a copy until it listens or connects. It makes those two calls itself, on
its copy and with its own reading of the address, so a race wins nothing. `bind` may go on to the kernel, because
`listen` checks what came of it.

A datagram names its receiver in memory, which no filter can read. So there is no UDP without the network, and a Unix
datagram socket is really a sequenced one, which speaks only to its peer.
"""

from __future__ import annotations

import errno
import functools
import os
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress

from . import linux, loopback
from .caller import AT_FDCWD, Caller, Places, path_to
from .family import Family
from .linux import as_int, failure
from .loopback import Loopback
from .seccomp import ALLOW, Argument, Descriptor, Rule, Slow, fail, has_flag

_INTERNET = (socket.AF_INET, socket.AF_INET6)
_KIND_BITS = 0xF
_FAMILY_BYTES = 2
_LONGEST_ADDRESS = 128
_FEWEST_BEFORE_SWEEP = 128
_NETLINK_ROUTE = 0  # lists the machine's interfaces
_MSG_FASTOPEN = 0x20000000  # connects as it sends
_SEND_FLAGS_POSITION = {"sendto": 3, "sendmsg": 2, "sendmmsg": 3}
# Each of these could lead a connection elsewhere than to the address that was checked.
_REFUSED_OPTIONS = (
    (socket.SOL_SOCKET, 25),  # SO_BINDTODEVICE
    (socket.SOL_SOCKET, 62),  # SO_BINDTOIFINDEX
    (socket.IPPROTO_IP, 4),  # IP_OPTIONS
    (socket.IPPROTO_IPV6, 6),  # IPV6_2292PKTOPTIONS
    (socket.IPPROTO_IPV6, 57),  # IPV6_RTHDR
    (socket.IPPROTO_TCP, 30),  # TCP_FASTOPEN_CONNECT
)


class Sockets:
    def __init__(self, family: Family, writable: Places, limited_to: Loopback | None) -> None:
        """`limited_to` is None where the program may use the network."""
        self._family = family
        self._writable = writable
        self._loopback = limited_to
        self._held: dict[int, socket.socket] = {}  # by inode
        self._listening: set[int] = set()
        self._sweep_at = _FEWEST_BEFORE_SWEEP
        self._abstract_prefix = b"\0" + os.urandom(6).hex().encode()  # gives the run abstract names of its own

    def rules(self) -> list[Rule]:
        unix = Argument(0, socket.AF_UNIX)
        rules = [
            Rule("socket", ALLOW, Argument(0, socket.AF_NETLINK), Argument(2, _NETLINK_ROUTE)),
            Rule("socket", self._socket),
            Rule("socketpair", ALLOW, unix, Argument(1, socket.SOCK_STREAM, mask=_KIND_BITS)),
            Rule("socketpair", ALLOW, unix, Argument(1, socket.SOCK_SEQPACKET, mask=_KIND_BITS)),
            Rule("socketpair", _sequenced_pair, unix, Argument(1, socket.SOCK_DGRAM, mask=_KIND_BITS)),
            Rule("socketpair", fail(errno.EOPNOTSUPP)),
            Rule("bind", self._bind),
            Rule("listen", self._listen),
            Rule("connect", self._connect),
        ]
        if self._loopback:
            for call, position in _SEND_FLAGS_POSITION.items():
                rules.append(Rule(call, fail(errno.EOPNOTSUPP), has_flag(position, _MSG_FASTOPEN)))
            for level, option in _REFUSED_OPTIONS:
                rules.append(Rule("setsockopt", fail(errno.ENOPROTOOPT), Argument(1, level), Argument(2, option)))
        return rules

    def _socket(self, caller: Caller) -> Descriptor:
        family, flags, protocol = map(as_int, caller.args[:3])
        kind = flags & _KIND_BITS
        if family == socket.AF_UNIX:
            kind = socket.SOCK_STREAM if kind == socket.SOCK_STREAM else socket.SOCK_SEQPACKET
        elif family not in _INTERNET:
            raise failure(errno.EAFNOSUPPORT)
        elif self._loopback and kind != socket.SOCK_STREAM:
            raise failure(errno.EACCES)
        elif self._loopback and protocol not in (0, socket.IPPROTO_TCP):
            raise failure(errno.EPROTONOSUPPORT)
        if len(self._held) >= self._sweep_at:
            self._sweep()
        sock = socket.socket(family, kind, protocol)
        # Not `setblocking`: Python is to leave the waiting to the kernel, whatever the program makes of this flag.
        os.set_blocking(sock.fileno(), not flags & socket.SOCK_NONBLOCK)
        self._held[os.fstat(sock.fileno()).st_ino] = sock
        return Descriptor(os.dup(sock.fileno()), close_on_exec=bool(flags & socket.SOCK_CLOEXEC))

    def _bind(self, caller: Caller) -> int | None:
        sock = self._held.get(_inode_named(caller))
        if sock is None:
            return None
        raw = _read_address(caller)
        if sock.family == socket.AF_UNIX:
            name = raw[_FAMILY_BYTES:] or b"\0" + os.urandom(3).hex().encode()  # no name asks for any that is free
            if not name.startswith(b"\0"):
                return None  # Landlock decides where the file may be made
            sock.bind(self._private(name))
            return 0
        address = loopback.parse(sock, raw)
        if address[1]:
            self._sweep()  # our copy of a socket that was closed may still hold the port
        if not self._loopback:
            return linux.syscall("bind", sock.fileno(), raw, len(raw))
        sock.bind(self._loopback.to_bind(sock, address))
        return 0

    def _listen(self, caller: Caller) -> int:
        inode = _inode_named(caller)
        if inode in self._listening:
            return 0
        sock = self._held.get(inode)
        if sock is None:
            raise failure(errno.EINVAL)
        if sock.family == socket.AF_UNIX:
            name = os.fsencode(sock.getsockname())
            if not name or (name.startswith(b"\0") and name != self._private(name)):
                raise failure(errno.EINVAL)
        elif self._loopback:
            self._loopback.admit_server(sock, inode)
        linux.syscall("listen", sock.fileno(), as_int(caller.args[1]))
        self._listening.add(inode)
        self._held.pop(inode).close()
        return 0

    def _connect(self, caller: Caller) -> int | Slow:
        inode = _inode_named(caller)
        sock = self._held.get(inode)
        if sock is None:
            raise failure(errno.EISCONN)
        connect = self._approve(caller, sock, _read_address(caller))
        del self._held[inode]  # so that nothing else is done to it meanwhile

        def result() -> int:
            code = connect()
            if code in (0, errno.EINPROGRESS) and sock.type != socket.SOCK_DGRAM:
                sock.close()
            else:
                self._held[inode] = sock  # the program may connect it again
            return -code

        return Slow(result) if os.get_blocking(sock.fileno()) else result()

    def _approve(self, caller: Caller, sock: socket.socket, raw: bytes) -> Callable[[], int]:
        """Returns a function that connects, and returns 0 or an errno. Raises OSError for a forbidden address."""
        if sock.family in _INTERNET and self._loopback:
            return functools.partial(sock.connect_ex, self._loopback.to_connect(loopback.parse(sock, raw)))
        if sock.family in _INTERNET:
            return functools.partial(_connect_raw, sock, raw)
        name = raw[_FAMILY_BYTES:]
        if not name:
            raise failure(errno.EINVAL)
        if name.startswith(b"\0"):
            return functools.partial(_connect_raw, sock, _unix_address(self._private(name)))
        file = caller.open_path(AT_FDCWD, name.partition(b"\0")[0], follow=True)
        if not self._writable.hold(file):
            os.close(file)
            raise failure(errno.EACCES)
        return functools.partial(_connect_to_file, sock, file)

    def _private(self, abstract_name: bytes) -> bytes:
        """The program may have the name from getsockname, with the prefix on it already."""
        if abstract_name.startswith(self._abstract_prefix):
            return abstract_name
        return self._abstract_prefix + abstract_name[1:].rstrip(b"\0")  # some pad the name to the greatest length

    def _sweep(self) -> None:
        """Close our copies of the sockets that the program has closed."""
        still_open = set()
        for pid in self._family.members():
            with suppress(OSError):
                for fd in os.listdir(f"/proc/{pid}/fd"):
                    with suppress(OSError):
                        still_open.add(os.readlink(f"/proc/{pid}/fd/{fd}"))
        for inode in list(self._held):
            if f"socket:[{inode}]" not in still_open:
                self._held.pop(inode).close()
        self._sweep_at = max(_FEWEST_BEFORE_SWEEP, 2 * len(self._held))


def _inode_named(caller: Caller) -> int:
    """Returns the inode of the socket in the call's first argument. Raises EBADF or ENOTSOCK."""
    try:
        name = os.readlink(f"/proc/{caller.thread}/fd/{as_int(caller.args[0])}")
    except FileNotFoundError:
        raise failure(errno.EBADF) from None
    if not name.startswith("socket:["):
        raise failure(errno.ENOTSOCK)
    return int(name.removeprefix("socket:[").removesuffix("]"))


def _read_address(caller: Caller) -> bytes:
    length = as_int(caller.args[2])
    if not _FAMILY_BYTES <= length <= _LONGEST_ADDRESS:
        raise failure(errno.EINVAL)
    return caller.read(caller.args[1], length)


def _unix_address(name: bytes) -> bytes:
    return socket.AF_UNIX.to_bytes(_FAMILY_BYTES, sys.byteorder) + name


def _connect_raw(sock: socket.socket, raw: bytes) -> int:
    """Returns 0 or an errno."""
    try:
        return linux.syscall("connect", sock.fileno(), raw, len(raw))
    except OSError as error:
        return error.errno or errno.EINVAL


def _connect_to_file(sock: socket.socket, file: int) -> int:
    """Returns 0 or an errno, and closes `file`."""
    code = _connect_raw(sock, _unix_address(path_to(file)))
    os.close(file)
    return code


def _sequenced_pair(caller: Caller) -> int:
    flags = as_int(caller.args[1])
    first, second = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET | flags & socket.SOCK_NONBLOCK)
    with first, second:
        close_on_exec = bool(flags & socket.SOCK_CLOEXEC)
        numbers = [caller.give(end.fileno(), close_on_exec=close_on_exec) for end in (first, second)]
    caller.write(caller.args[3], struct.pack("2i", *numbers))
    return 0
