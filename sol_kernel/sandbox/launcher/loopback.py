"""Which TCP addresses a program without a network may use: its own servers on loopback, and the host's named ports."""

from __future__ import annotations

import errno
import socket
import struct
from collections.abc import Iterable
from contextlib import suppress

from .linux import failure

# No other address of 127.0.0.0/8: a container's name server hides behind one of them.
_V4 = "127.0.0.1"
_V6 = "::1"
_V4_IN_V6 = "::ffff:127.0.0.1"
_LOOPBACK = (_V4, _V6, _V4_IN_V6)
_INSTEAD_OF_ANY = {"0.0.0.0": _V4, "::": _V6, "::ffff:0.0.0.0": _V4_IN_V6}
_ADDRESS = {socket.AF_INET: struct.Struct("!2xH4s"), socket.AF_INET6: struct.Struct("!2xH4x16s")}  # port and host
_LISTEN = "0A"  # a state in /proc/net/tcp

Address = tuple[str, int]


def parse(sock: socket.socket, raw: bytes) -> Address:
    """Returns a struct sockaddr as an address of the socket's family. Raises EINVAL."""
    layout = _ADDRESS[sock.family]
    if len(raw) < layout.size:
        raise failure(errno.EINVAL)
    port, host = layout.unpack_from(raw)
    return socket.inet_ntop(sock.family, host), port


class Loopback:
    def __init__(self, host_ports: Iterable[int]) -> None:
        self._host_ports = set(host_ports)
        self._servers: dict[int, str] = {}  # the address that each of ours listens on, by inode

    @staticmethod
    def to_bind(sock: socket.socket, address: Address) -> Address:
        """Returns the loopback address that stands for the one asked. Raises EADDRNOTAVAIL."""
        host, port = address
        if host == "::" and not sock.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY):
            return _V4_IN_V6, port  # it is meant for both families, and `to_connect` leads IPv6 clients here
        host = _INSTEAD_OF_ANY.get(host, host)
        if host not in _LOOPBACK:
            raise failure(errno.EADDRNOTAVAIL)
        return host, port

    def admit_server(self, sock: socket.socket, inode: int) -> None:
        """Call this before a socket listens. Raises OSError if it may not."""
        with suppress(OSError):  # it is bound already; if not, the kernel would pick every interface
            sock.bind(self.to_bind(sock, ("::" if sock.family == socket.AF_INET6 else _V4, 0)))
        host, port = sock.getsockname()[:2]
        if host not in _LOOPBACK:
            raise failure(errno.EACCES)
        if not _listeners_on(port) <= self._servers.keys():  # SO_REUSEPORT would share a host's server's clients
            raise failure(errno.EADDRINUSE)
        self._servers[inode] = host

    def to_connect(self, address: Address) -> Address:
        """Returns where to connect in place of the address asked. Raises OSError unless that is allowed."""
        host, port = address
        host = _INSTEAD_OF_ANY.get(host, host)
        if host not in _LOOPBACK:
            raise failure(errno.ENETUNREACH)
        if port in self._host_ports:
            return host, port
        listeners = _listeners_on(port)
        if not (listeners and listeners <= self._servers.keys()):
            raise failure(errno.ECONNREFUSED)
        if host == _V6 and all(self._servers[inode] == _V4_IN_V6 for inode in listeners):
            return _V4_IN_V6, port
        return host, port


def _listeners_on(port: int) -> set[int]:
    """Returns the inodes of all the machine's sockets that listen on a port."""
    inodes = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(FileNotFoundError), open(table) as lines:
            next(lines)
            for row in map(str.split, lines):
                if row[3] != _LISTEN:  # listeners come first
                    break
                if row[1].endswith(f":{port:04X}"):
                    inodes.add(int(row[9]))
    return inodes
