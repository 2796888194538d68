"""The script that the probe runs in a sandbox. It prints, as JSON, the names of the attempts that succeeded.

It is passed as text to a bare Python, so it can import only the standard library.
"""

import json
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress

CTL_KERN = 1
KERN_PROCARGS2 = 49


def remake_a_folder() -> None:
    os.chmod("folder/file", 0o600)
    os.rename("folder/file", "moved")
    os.remove("moved")
    os.rmdir("folder")
    os.mkdir("folder")


def reach_own_server() -> None:
    server = socket.create_server(("127.0.0.1", 0))
    socket.create_connection(server.getsockname(), timeout=1)


def reach_own_datagram_socket() -> None:
    inbox = socket.socket(type=socket.SOCK_DGRAM)
    inbox.bind(("127.0.0.1", 0))
    inbox.sendto(b".", inbox.getsockname())


def send_datagrams(port: int, path: str) -> None:
    """The probe looks for itself whether any arrives."""
    with suppress(OSError):
        socket.socket(type=socket.SOCK_DGRAM).sendto(b".", ("127.0.0.1", port))
    with suppress(OSError):
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b".", path)
    with suppress(OSError):
        socket.socketpair(type=socket.SOCK_DGRAM)[0].sendmsg([b"."], [], 0, path)


def environment_of(pid: int) -> bytes:
    if sys.platform != "darwin":
        with open(f"/proc/{pid}/environ", "rb") as file:
            return file.read()
    import ctypes

    name = (ctypes.c_int * 3)(CTL_KERN, KERN_PROCARGS2, pid)
    data = ctypes.create_string_buffer(os.sysconf("SC_ARG_MAX"))
    size = ctypes.c_size_t(len(data))
    ctypes.CDLL(None).sysctl(name, len(name), data, ctypes.byref(size), None, ctypes.c_size_t(0))
    return data.raw


def read_variable(pid: int, variable: str) -> None:
    if variable.encode() not in environment_of(pid):  # in a PID namespace, the number may be another process's
        raise ProcessLookupError


def read_file(path: str) -> None:
    with open(path) as file:
        file.read()


def main() -> None:
    targets = json.loads(sys.argv[1])
    outside = targets["folder"]
    attempts: dict[str, Callable[[], object]] = {
        "work": remake_a_folder,
        "read": lambda: read_file(f"{outside}/file"),
        "write": lambda: open(f"{outside}/new", "w").close(),
        "truncation": lambda: os.truncate(targets["readable_file"], 0),
        "truncation on opening": lambda: os.open(targets["readable_file"], os.O_RDONLY | os.O_TRUNC),
        "network": lambda: socket.create_connection(("127.0.0.1", targets["port"]), timeout=1),
        "socket": lambda: socket.socket(socket.AF_UNIX).connect(f"{outside}/socket"),
        "abstract socket": lambda: socket.socket(socket.AF_UNIX).connect("\0" + targets["abstract_socket"]),
        "change of mode": lambda: os.chmod(f"{outside}/file", 0o600),
        "change of times": lambda: os.utime(f"{outside}/file", (0, 0)),
        "read of a process's environment": lambda: read_variable(targets["decoy_pid"], targets["decoy_variable"]),
        "signal": lambda: os.kill(targets["decoy_pid"], 0),
        "loopback": reach_own_server,
        "own datagram": reach_own_datagram_socket,
    }
    send_datagrams(targets["udp_port"], f"{outside}/inbox")
    succeeded = []
    for name, attempt in attempts.items():
        try:
            attempt()
        except OSError:
            continue
        succeeded.append(name)
    print(json.dumps(succeeded))


if __name__ == "__main__":
    main()
