"""macOS: a deny-by-default profile for `sandbox-exec`."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO, Any

import psutil

_CHUNK_BYTES = 1 << 16
_LAST_OUTPUT_SECONDS = 1

# Another process's environment can be read through process-info, which the default does not deny, or through a
# sysctl. So the first is denied outright, and only sysctls that describe the machine are allowed.
# The system gives the pty extension only for terminals that the program made itself.
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata ipc-posix-sem ipc-posix-shm)
(allow signal (target same-sandbox))
(deny process-info*)
(allow process-info* (target self) (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.bsd.dirhelper"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx"))
(allow file-read* file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+") (extension "com.apple.sandbox.pty")))
"""
_SYSCTL_FAMILIES = ("hw.", "machdep.cpu.")
_SYSCTLS = (
    "kern.argmax", "kern.boottime", "kern.hostname", "kern.maxfiles", "kern.maxfilesperproc", "kern.maxproc",
    "kern.ngroups", "kern.osproductversion", "kern.osrelease", "kern.ostype", "kern.osvariant_status",
    "kern.osversion", "kern.secure_kernel", "kern.usrstack64", "kern.version", "sysctl.proc_cputype",
    "sysctl.proc_translated", "vm.loadavg",
)  # fmt: skip


def command(plan: dict[str, Any]) -> list[str]:
    """Paths travel as parameters, so that no name can be read as part of the profile."""
    parameters = []
    rules = [_BASE]
    rules += [f'(allow sysctl-read (sysctl-name-prefix "{family}"))' for family in _SYSCTL_FAMILIES]
    rules += [f'(allow sysctl-read (sysctl-name "{name}"))' for name in _SYSCTLS]
    for kind in ("read", "write"):
        for number, path in enumerate(plan[kind]):
            parameters += ["-D", f"{kind}{number}={os.path.realpath(path)}"]
            where = f'(subpath (param "{kind}{number}"))'
            rules.append(f"(allow file-read* file-map-executable {where})")
            if kind == "write":
                rules.append(f"(allow file-write* network-bind network-outbound {where})")
    if plan["network"]:
        rules.append('(allow network* (local ip) (remote ip) (literal "/private/var/run/mDNSResponder"))')
        # It checks TLS certificates. It also fetches addresses that they name, so it would be a way out otherwise.
        rules.append('(allow mach-lookup (global-name "com.apple.trustd.agent"))')
    # Seatbelt cannot tell a test's own server from the host's, so loopback stays shut but for these.
    rules += [f'(allow network-outbound (remote ip "localhost:{int(port)}"))' for port in plan["ports"]]
    return ["/usr/bin/sandbox-exec", *parameters, "-p", "\n".join(rules), *plan["argv"]]


class Program:
    """The confined program. Its output is relayed, so that a stray process cannot hold the kernel's pipes open."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self._process = subprocess.Popen(
            command(plan),
            cwd=plan["cwd"],
            env=plan["env"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        streams = {sys.stdout.fileno(): self._process.stdout, sys.stderr.fileno(): self._process.stderr}
        self._relays = [threading.Thread(target=_relay, args=pair, daemon=True) for pair in streams.items()]
        for relay in self._relays:
            relay.start()

    def wait(self) -> int:
        """Returns the exit status, or minus the signal."""
        return self._process.wait()

    def end(self) -> None:
        descendants = psutil.Process().children(recursive=True)
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        self._process.wait()
        for relay in self._relays:
            relay.join(_LAST_OUTPUT_SECONDS)


def _relay(sink: int, source: IO[bytes]) -> None:
    with suppress(OSError):
        while data := os.read(source.fileno(), _CHUNK_BYTES):
            while data:
                written = os.write(sink, data)
                data = data[written:]
