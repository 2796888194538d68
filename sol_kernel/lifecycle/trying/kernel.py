"""Starts a kernel in the sandbox, on a view of its own, and speaks to its relay.

The host uses only the relay's standard streams. It connects to no socket, and writes only in a folder that the sandbox
cannot, so nothing that the tried code plants can lead it elsewhere.
"""

from __future__ import annotations

import asyncio
import dataclasses
import json
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import msgspec

from sol_kernel.base import runtime
from sol_kernel.base.masking import text_of
from sol_kernel.checks.confinement import confine
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.config import Confinement
from sol_kernel.domain.tried import CellStatus
from sol_kernel.lifecycle.trying.lending import lend
from sol_kernel.lifecycle.trying.replies import RawOutput, Reply
from sol_kernel.lifecycle.trying.stage import Stage
from sol_kernel.live import session_guest
from sol_kernel.live.installing import install_guest
from sol_kernel.live.session_guest.outputs import END_CHARACTERS
from sol_kernel.live.session_guest.start import PROJECT_FIRST
from sol_kernel.sandbox.process import Output, Process, Sandbox
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.sandbox.toolchain import PYTHON, installation_of

START_SECONDS = 30
_INTERRUPT_SECONDS = 10  # longer than the relay itself waits before it kills the kernel
_EXIT_SECONDS = 2  # to wait for the exit of a relay that closed its output


@asynccontextmanager
async def started(workbench: Workbench, sandbox: Sandbox, stage: Stage, settings: Confinement) -> AsyncIterator[Kernel]:
    """A kernel that is on its way up. When the block ends, none of its processes and files is left."""
    environment = stage.environment
    async with AsyncExitStack() as stack:
        opening = workbench.views.open(
            stage.tree, stage.head, overlay=sandbox.overlays, names=environment.git, private=True
        )
        view = await stack.enter_async_context(runtime.entered(opening))
        spec = await stack.enter_async_context(runtime.entered(confine(workbench, view, environment, settings)))
        given = view.run / "given"
        root = sandbox.backend.root(spec)
        spec = await runtime.offload(_furnished, spec, stage, given=given, root=root)
        argv = [stage.python, str(given / "sol_session/start.py"), str(given / "plan.json"), PROJECT_FIRST]
        kernel = Kernel(await stack.enter_async_context(sandbox.spawn(spec, argv)), given=given, root=root)
        stack.push_async_callback(kernel.stop_listening)
        yield kernel


def _furnished(spec: SandboxSpec, stage: Stage, *, given: Path, root: Path) -> SandboxSpec:
    """Lay out the guest code in `given`, and return the spec that shows it."""
    source = Path(session_guest.__file__).parent
    shutil.copytree(source, given / "sol_session", ignore=shutil.ignore_patterns("__pycache__"))
    install_guest(given)
    lent = lend(given / "lent", checkout=spec.checkout, root=root)
    plan = {
        "root": str(root),
        "first": [os.path.normpath(root / folder) for folder in stage.first],
        "last": [os.path.normpath(root / folder) for folder in stage.last],
        "lent": str(given / "lent"),
        "own_python": PYTHON,
    }
    (given / "plan.json").write_text(json.dumps(plan))
    own_python = [path for path in installation_of(PYTHON) if not Path(path).is_relative_to(spec.checkout)]
    return dataclasses.replace(
        spec,
        cwd=stage.cwd,
        env={**spec.env, **stage.env},
        untrusted=tuple(stage.env),
        read_only=(*spec.read_only, *lent, *own_python, *stage.read_only, str(given)),
        linked={**spec.linked, **stage.linked},
    )


class Kernel:
    def __init__(self, process: Process, *, given: Path, root: Path) -> None:
        self.given = given  # a folder that it can read and cannot write
        self.root = root  # where it finds the tree
        self.failure = ""  # why it is of no more use, in our own words
        self._process = process
        self._errors = Output(END_CHARACTERS // 4)  # a byte that is no text is spelt out in four characters
        self._number = 0
        self._awaited: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        assert process.child.stderr
        self._draining = runtime.spawn(self._errors.drain(process.child.stderr))
        self.listening = runtime.spawn(self._listen())  # ends once nothing more can come
        self.greeting = runtime.spawn(self._reply(START_SECONDS, f"it was not ready after {START_SECONDS} s"))

    async def execute(self, code: str, interrupt: asyncio.Event, *, is_cell: bool = True) -> Reply:
        """Run code until it ends or is interrupted. If the kernel is lost meanwhile, `failure` says how."""
        if interrupt.is_set():
            return Reply(number=self._number, status=CellStatus.INTERRUPTED)
        self._number += 1
        self._awaited = asyncio.get_running_loop().create_future()
        self._send({"number": self._number, "code": code, "is_cell": is_cell})
        await first_of(interrupt, self._awaited, self.listening)
        if interrupt.is_set():
            self._send({"interrupt": True})
        return await self._reply(_INTERRUPT_SECONDS, "it did not answer the interrupt")

    def _send(self, request: dict[str, object]) -> None:
        stdin = self._process.child.stdin
        if stdin and not stdin.is_closing():
            stdin.write(f"{json.dumps(request)}\n".encode())

    async def _reply(self, seconds: float, if_late: str) -> Reply:
        awaited = self._awaited
        either: list[asyncio.Future[Any]] = [awaited, self.listening]
        await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if awaited.done():
            return awaited.result()
        self.failure = self.failure or if_late
        has_died = self.listening.done() and not self.listening.cancelled()
        errors = self._errors
        last_words = RawOutput(
            kind="stream", head=text_of(errors.head), dropped=errors.dropped, tail=text_of(errors.tail)
        )
        status = CellStatus.DIED if has_died else CellStatus.KILLED
        return Reply(number=self._number, status=status, outputs=[last_words] if errors.head else [])

    async def _listen(self) -> None:
        assert self._process.child.stdout
        try:
            while line := await self._process.child.stdout.readline():
                if not self._number and not line.startswith(b'{"number"'):
                    continue  # a project's start-up file may print
                reply = msgspec.json.decode(line, type=Reply)
                if reply.number != self._number or self._awaited.done():
                    raise ValueError("nothing was asked")
                if reply.status is CellStatus.KILLED:
                    self.failure = "it did not answer the interrupt"
                elif reply.status is CellStatus.DIED:
                    self.failure = _exited(reply.exit_status)
                self._awaited.set_result(reply)
        except (ValueError, RecursionError, msgspec.DecodeError):
            self.failure = "it sent something that is no reply"
            return
        await asyncio.wait([self._draining, runtime.spawn(self._process.child.wait())], timeout=_EXIT_SECONDS)
        if self._process.stopped:
            self.failure = f"it was stopped at the {self._process.stopped}"
        self.failure = self.failure or _exited(self._process.child.returncode)

    async def stop_listening(self) -> None:
        await runtime.stop(self.listening)
        await runtime.stop(self._draining)


def _exited(status: int | None) -> str:
    return "it exited" if status is None else f"it exited with status {status}"


async def first_of(event: asyncio.Event, *others: asyncio.Future[Any], timeout: float | None = None) -> None:
    """Wait until the event is set, one of the others is done, or the time is up."""
    waiting: asyncio.Future[Any] = runtime.spawn(event.wait())
    try:
        await asyncio.wait([waiting, *others], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    finally:
        waiting.cancel()
