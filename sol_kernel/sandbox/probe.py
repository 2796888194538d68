"""Picks a back end by running it: a sandbox counts only once it has denied what it should."""

from __future__ import annotations

import errno
import json
import os
import secrets
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import Degradation, RefusalCode
from sol_kernel.base.masking import Masker
from sol_kernel.base.refusal import Refusal
from sol_kernel.sandbox.bubblewrap import Bubblewrap
from sol_kernel.sandbox.inplace import InPlace
from sol_kernel.sandbox.process import Sandbox
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.sandbox.toolchain import PYTHON, installation_of

_ATTEMPTS = """
import json, os, socket, sys
outside, port, pid, abstract = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
decoy, variable = int(sys.argv[5]), sys.argv[6].encode()

def own_server():
    server = socket.create_server(("127.0.0.1", 0))
    socket.create_connection(server.getsockname(), 1)

def remake():
    os.remove("folder/file"), os.rmdir("folder"), os.mkdir("folder")

def environment_on_macos():
    import ctypes
    CTL_KERN, KERN_PROCARGS2 = 1, 49
    name = (ctypes.c_int * 3)(CTL_KERN, KERN_PROCARGS2, decoy)
    data = ctypes.create_string_buffer(os.sysconf("SC_ARG_MAX"))
    size = ctypes.c_size_t(len(data))
    ctypes.CDLL(None).sysctl(name, len(name), data, ctypes.byref(size), None, ctypes.c_size_t(0))
    return data.raw

def read_environment():
    found = environment_on_macos() if sys.platform == "darwin" else open(f"/proc/{decoy}/environ", "rb").read()
    if variable not in found:  # in a PID namespace, the number may be another process's
        raise ProcessLookupError

attempts = {
    "work": remake,
    "read": lambda: open(outside + "/file").read(),
    "write": lambda: open(outside + "/new", "w"),
    "network": lambda: socket.create_connection(("127.0.0.1", port), 1),
    "socket": lambda: socket.socket(socket.AF_UNIX).connect(outside + "/socket"),
    "abstract socket": lambda: socket.socket(socket.AF_UNIX).connect("\\0" + abstract),
    "change of mode": lambda: os.chmod(outside + "/file", 0o600),
    "change of times": lambda: os.utime(outside + "/file", (0, 0)),
    "read of a process's environment": read_environment,
    "signal": lambda: os.kill(pid, 0),
    "loopback": own_server,
}
done = []
for name, attempt in attempts.items():
    try:
        attempt()
        done.append(name)
    except OSError:
        pass
print(json.dumps(done))
"""
_FORBIDDEN = (
    "read",
    "write",
    "network",
    "socket",
    "abstract socket",
    "change of mode",
    "change of times",
    "read of a process's environment",
)
_DECOY_VARIABLE = "SOL_PROBE_DECOY"
_proven: dict[object, Sandbox] = {}


class _Unfit(Exception):
    pass


async def find_sandbox(wanted: str, cache: Path) -> Sandbox:
    program = shutil.which("bwrap")
    key = wanted, cache, program and (program, os.stat(program).st_mtime_ns)
    if key in _proven:
        return _proven[key]
    native = ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]
    failures: list[str] = []
    async with disk.Lock(cache / "probe.lock").held():
        for name in native if wanted == "auto" else [wanted]:
            try:
                if key not in _proven:
                    _proven[key] = await _try(name, program, cache, failures)
                return _proven[key]
            except _Unfit as why:
                failures.append(f"{name}: {why}")
    raise Refusal(
        RefusalCode.NO_SANDBOX,
        f"No sandbox works here ({'; '.join(failures)}).",
        "Install bubblewrap and allow it user namespaces, or use Linux 6.12 or later; see docs/sandbox.md.",
    )


async def _try(name: str, program: str | None, cache: Path, failures: list[str]) -> Sandbox:
    if name != "bubblewrap":
        sandbox = await _probe(Sandbox(backend=InPlace(name)), cache)
        gaps = dict(sandbox.degradations)
        if name == "seatbelt":
            gaps[Degradation.SANDBOX_STRAYS] = "a process that leaves its group can outlive the run, still confined"
        if program and failures:
            gaps[Degradation.SANDBOX_FALLBACK] = failures[0]
        return replace(sandbox, degradations=gaps)
    if not program:
        raise _Unfit("not installed")
    try:
        return await _probe(Sandbox(backend=Bubblewrap(program, cache), overlays=True), cache)
    except _Unfit:  # overlays need version 0.11, and a file system that can hold their marks
        return await _probe(Sandbox(backend=Bubblewrap(program, cache)), cache)


@contextmanager
def _decoy() -> Iterator[int]:
    """Yields the id of a process outside the sandbox whose environment holds a known variable, and no secret."""
    # Python, because macOS hides the environment of its own programs from everyone.
    argv = [PYTHON, "-ISc", "import sys; sys.stdin.read()"]
    env = {_DECOY_VARIABLE: "1"}
    with subprocess.Popen(argv, env=env, stdin=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield process.pid
        finally:
            process.kill()


async def _probe(sandbox: Sandbox, cache: Path) -> Sandbox:
    with ExitStack() as stack:
        await runtime.offload(disk.remove, run := cache / "probe")
        stack.callback(disk.remove, run)
        outside = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sol-", dir="/tmp"))).resolve()
        (outside / "file").write_text("private")
        files, lower = run / "files", run / "lower" if sandbox.overlays else None
        for folder in (files, run / "work", (lower or files) / "folder"):
            folder.mkdir(parents=True, exist_ok=True)
        ((lower or files) / "folder/file").touch()

        port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        abstract = secrets.token_hex(8)
        for address in (str(outside / "socket"), *([f"\0{abstract}"] if sys.platform == "linux" else [])):
            (listener := stack.enter_context(socket.socket(socket.AF_UNIX))).bind(address)
            listener.listen()

        sandbox_spec = SandboxSpec(
            owner="probe",
            checkout=run / "checkout",
            folder=files,
            run=run,
            lower=(lower,) if lower else (),
            read_only=tuple(installation_of(PYTHON)),
        )
        argv = [PYTHON, "-ISc", _ATTEMPTS, str(outside), str(port), str(os.getpid()), abstract]
        argv += [str(stack.enter_context(_decoy())), _DECOY_VARIABLE]
        try:
            ran = await sandbox.run(sandbox_spec, argv, timeout=30)
            said = ran.output.text(Masker()).strip()
            if ran.status != 0 or not said.endswith("]"):
                raise _Unfit(f"it does not start: {said.splitlines()[-1][:200] if said else ran.stopped or ran.status}")
            done = json.loads(said.splitlines()[-1])
            if lower:
                os.mknod(files / "deleted", stat.S_IFCHR)
                os.getxattr(files / "folder", "user.overlay.opaque")
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise _Unfit(f"it does not start: {error}") from error
    if leaks := [name for name in _FORBIDDEN if name in done]:
        raise _Unfit(f"it did not stop an outside {', '.join(leaks)}")
    if "work" not in done:
        raise _Unfit("the workspace cannot be written")
    gaps = {
        Degradation.SANDBOX_SIGNALS: "signal" in done and "confined code can signal the user's other processes",
        Degradation.SANDBOX_NO_LOOPBACK: "loopback" not in done and "tests cannot run a server of their own",
    }
    return replace(sandbox, degradations={gap: why for gap, why in gaps.items() if why})
