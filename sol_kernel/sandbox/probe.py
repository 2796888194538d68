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
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import Degradation, RefusalCode
from sol_kernel.base.masking import Masker, text_of
from sol_kernel.base.refusal import Refusal
from sol_kernel.sandbox.backends import AUTOMATIC, VARIANTS
from sol_kernel.sandbox.causes import Cause, Machine, explain
from sol_kernel.sandbox.process import ExecResult, Sandbox
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.sandbox.toolchain import PYTHON, installation_of

_ATTEMPTS = Path(__file__).with_name("attempts.py")
_FORBIDDEN = (
    "read",
    "write",
    "truncation",
    "truncation on opening",
    "network",
    "datagram",
    "socket",
    "abstract socket",
    "change of mode",
    "change of times",
    "read of a process's environment",
)
_DECOY_VARIABLE = "SOL_PROBE_DECOY"
_READABLE_FILE = "readable"
_INBOX_FAMILIES = (socket.AF_INET, socket.AF_UNIX)
_PROBE_SECONDS = 30
_QUOTED_CHARACTERS = 200
_proven: dict[object, Sandbox] = {}


class _Unfit(Exception):
    """A back end cannot be used. The message says why."""


class _DoesNotStart(_Unfit):
    def __init__(self, complaint: str) -> None:
        super().__init__(f"it does not start: {complaint}")
        self.complaint = complaint


async def find_sandbox(wanted: str, cache: Path) -> Sandbox:
    """Returns the back end of that name, or the first that works for "auto". Raises a Refusal if none works."""
    key = (wanted, cache, _bubblewrap_version())
    if key not in _proven:
        async with disk.Lock(cache / "probe.lock").held():
            if key not in _proven:  # else it was proven while we waited
                _proven[key] = await _first_fit(AUTOMATIC if wanted == "auto" else [wanted], cache)
    return _proven[key]


def _bubblewrap_version() -> str | None:
    """Returns a text that changes when bubblewrap is installed or replaced, so that it is probed again."""
    program = shutil.which("bwrap")
    return f"{program} {os.stat(program).st_mtime_ns}" if program else None


async def _first_fit(names: Sequence[str], cache: Path) -> Sandbox:
    failures: list[str] = []
    remedies: list[str] = []
    fallback: dict[Degradation, str] = {}
    for name in names:
        unfit = None
        if variants := VARIANTS[name](cache):
            try:
                sandbox = await _best_variant(variants, cache)
            except _Unfit as why:
                unfit = why
            else:
                return replace(sandbox, degradations={**sandbox.degradations, **fallback})
        cause = _cause(name, unfit)
        failures.append(f"{name}: {cause.problem}")
        remedies.append(cause.remedy)
        if unfit:
            fallback.setdefault(Degradation.SANDBOX_FALLBACK, failures[-1])
    advice = [remedy for remedy in dict.fromkeys(remedies) if remedy]
    if len(advice) > 1:
        advice.insert(0, "One back end is enough.")
    if len(names) < len(AUTOMATIC):
        advice.append('With `sandbox.backend = "auto"`, the others are tried too.')
    raise Refusal(
        RefusalCode.NO_SANDBOX,
        f"No sandbox works here ({'; '.join(failures)}).",
        " ".join([*advice, "See docs/sandbox.md."]),
    )


def _cause(name: str, unfit: _Unfit | None) -> Cause:
    """Returns why a back end cannot be used. `unfit` is None if it is not installed."""
    plain = Cause(problem=str(unfit or "not installed"), remedy="")
    if sys.platform != "linux":
        return plain
    if unfit is None:
        return explain(name, Machine.here(), complaint=None) or plain
    if isinstance(unfit, _DoesNotStart) and (found := explain(name, Machine.here(), complaint=unfit.complaint)):
        return replace(found, problem=f"{found.problem}, and {unfit}")
    return plain


async def _best_variant(variants: Sequence[Sandbox], cache: Path) -> Sandbox:
    """Returns the first that passes the probe. Raises the last one's _Unfit."""
    *preferred, plainest = variants
    for sandbox in preferred:
        with suppress(_Unfit):
            return await _probe(sandbox, cache)
    return await _probe(plainest, cache)


async def _probe(sandbox: Sandbox, cache: Path) -> Sandbox:
    """Returns the sandbox, with the gaps that were found in it. Raises _Unfit."""
    succeeded = await _run_attempts(sandbox, cache / "probe")
    if leaks := [name for name in _FORBIDDEN if name in succeeded]:
        raise _Unfit(f"it did not stop an outside {', '.join(leaks)}")
    if "work" not in succeeded:
        raise _Unfit("the workspace cannot be written")
    gaps = {}
    if "signal" in succeeded:
        gaps[Degradation.SANDBOX_SIGNALS] = "confined code can signal the user's other processes"
    if "loopback" not in succeeded:
        gaps[Degradation.SANDBOX_NO_LOOPBACK] = "tests cannot run a server of their own"
    elif "own datagram" not in succeeded:
        gaps[Degradation.SANDBOX_NO_UDP] = "tests cannot use UDP without the network"
    return replace(sandbox, degradations={**gaps, **sandbox.degradations})


async def _run_attempts(sandbox: Sandbox, run: Path) -> list[str]:
    """Returns the names of the attempts that succeeded. Raises _Unfit if they could not be made."""
    await runtime.offload(disk.remove, run)
    with ExitStack() as stack:
        stack.callback(disk.remove, run)
        sandbox_spec = _workspace(run, overlays=sandbox.overlays)
        inboxes = [stack.enter_context(socket.socket(family, socket.SOCK_DGRAM)) for family in _INBOX_FAMILIES]
        targets = stack.enter_context(_targets(*inboxes))
        targets["readable_file"] = str(run / _READABLE_FILE)
        argv = [PYTHON, "-ISc", _ATTEMPTS.read_text(encoding="utf-8"), json.dumps(targets)]
        try:
            succeeded = _read_report(await sandbox.run(sandbox_spec, argv, timeout=_PROBE_SECONDS))
            if sandbox.overlays:
                _check_overlay_marks(sandbox_spec.folder)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):  # a full disk says nothing about the back end
                raise
            raise _DoesNotStart(str(error)) from error
        if any(map(_has_mail, inboxes)):  # in a network of its own, the script cannot tell where a datagram went
            succeeded.append("datagram")
    return succeeded


def _has_mail(inbox: socket.socket) -> bool:
    try:
        return bool(inbox.recv(1, socket.MSG_DONTWAIT))
    except BlockingIOError:
        return False


def _workspace(run: Path, *, overlays: bool) -> SandboxSpec:
    """Makes a workspace that holds folder/file, in a lower layer if there are overlays."""
    files = run / "files"
    bottom = run / "lower" if overlays else files
    for folder in (files, run / "work", bottom / "folder"):
        folder.mkdir(parents=True, exist_ok=True)
    (bottom / "folder/file").touch()
    (run / _READABLE_FILE).touch()
    return SandboxSpec(
        owner="probe",
        checkout=run / "checkout",
        folder=files,
        run=run,
        lower=(bottom,) if overlays else (),
        read_only=(*installation_of(PYTHON), str(run / _READABLE_FILE)),
    )


def _read_report(result: ExecResult) -> list[str]:
    """Returns the list on the script's last line. Raises _Unfit if there is none."""
    output = result.output
    if result.status == 0:  # unmasked, since nobody is shown it, and the rules for secrets may still be loading
        last_line = text_of(output.head + output.tail).strip().rpartition("\n")[2]
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(last_line, type=list[str])
    lines = output.text(Masker()).strip().splitlines()
    if not lines:
        raise _DoesNotStart(str(result.stopped or result.status))
    raise _DoesNotStart(lines[-1][:_QUOTED_CHARACTERS])


def _check_overlay_marks(upper: Path) -> None:
    """Raises OSError unless we can mark a file as deleted, and read the mark on the folder that was made again."""
    os.mknod(upper / "deleted", stat.S_IFCHR)
    os.getxattr(upper / "folder", "user.overlay.opaque")


@contextmanager
def _targets(udp_inbox: socket.socket, unix_inbox: socket.socket) -> Iterator[dict[str, object]]:
    """Sets up things outside the sandbox for the script to try, and yields where they are."""
    with ExitStack() as stack:
        # In /tmp, because the path of a Unix socket has to be short.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sol-", dir="/tmp"))).resolve()
        (folder / "file").write_text("private")
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        abstract_socket = secrets.token_hex(8)
        addresses = [str(folder / "socket")]
        if sys.platform == "linux":
            addresses.append(f"\0{abstract_socket}")
        for address in addresses:
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(address)
            listener.listen()
        udp_inbox.bind(("127.0.0.1", 0))
        unix_inbox.bind(str(folder / "inbox"))
        yield {
            "folder": str(folder),
            "port": server.getsockname()[1],
            "abstract_socket": abstract_socket,
            "udp_port": udp_inbox.getsockname()[1],
            "decoy_pid": stack.enter_context(_decoy()),
            "decoy_variable": _DECOY_VARIABLE,
        }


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
