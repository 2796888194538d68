"""Starts a confined program, bounds it, and ends its whole process tree."""

from __future__ import annotations

import asyncio
import os
import select
import signal
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace

from sol_kernel.base import runtime
from sol_kernel.base.codes import Degradation
from sol_kernel.base.masking import Masker
from sol_kernel.domain.config import Confinement
from sol_kernel.sandbox.channels import Channels, Status, forward_ports
from sol_kernel.sandbox.disk_meter import DiskMeter, meter_of
from sol_kernel.sandbox.inplace import furnish
from sol_kernel.sandbox.launcher import linux
from sol_kernel.sandbox.limits import first_limit_passed
from sol_kernel.sandbox.protocol import Backend, Channel, SandboxSpec
from sol_kernel.sandbox.starting import CHUNK_BYTES, start

_OUTPUT_BYTES = 1 << 18
_KILL_WAIT_MILLISECONDS = 10_000
_PLAIN_ENV = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "EDITOR": "true",
    "PAGER": "cat",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
}


class Output:
    """The start and the end of a stream of any length."""

    def __init__(self, limit: int = _OUTPUT_BYTES) -> None:
        self._head_limit = limit // 4
        self._tail_limit = limit - self._head_limit
        self.head = b""
        self.tail = b""
        self.dropped = 0  # bytes between the two

    async def drain(self, stream: asyncio.StreamReader, seen: Callable[[Output], None] | None = None) -> None:
        """Read the stream to its end. `seen` is called after each chunk."""
        while data := await stream.read(CHUNK_BYTES):
            room = self._head_limit - len(self.head)
            self.head += data[:room]
            tail = self.tail + data[room:]
            self.dropped += max(0, len(tail) - self._tail_limit)
            self.tail = tail[-self._tail_limit :]
            if seen:
                seen(self)

    def text(self, masker: Masker) -> str:
        return masker.mask_ends(self.head, self.dropped, self.tail)


@dataclass(kw_only=True)
class Process:
    child: asyncio.subprocess.Process  # the back end's command
    status: Status
    reports_exit: bool
    stopped: str | None = None  # the limit that ended it
    wrote_too_much: bool = False  # that limit is one of the disk

    def setup_failed(self) -> bool:
        """Whether the back end gave up before the program ran. False where the back end cannot tell."""
        exit_status = self.child.returncode
        if self.stopped or exit_status is None or exit_status <= 0:  # below zero, it was killed
            return False
        return self.reports_exit and not self.status.has_exit_code()


@dataclass(frozen=True, kw_only=True)
class ExecResult:
    status: int | None  # None where a limit ended it
    stopped: str | None  # that limit
    output: Output
    seconds: float
    setup_failed: bool = False  # the program never ran: the status and the output are the back end's own


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    backend: Backend
    overlays: bool = False
    degradations: Mapping[Degradation, str] = field(default_factory=dict)

    async def run(
        self,
        sandbox_spec: SandboxSpec,
        argv: Sequence[str],
        *,
        timeout: float | None,
        feed: bytes = b"",
        output: Output | None = None,
        seen: Callable[[Output], None] | None = None,
    ) -> ExecResult:
        """Run a program to its end, with `feed` as its input. Its errors are merged into its output."""
        began = time.monotonic()
        output = output or Output()
        async with self.spawn(sandbox_spec, argv, merge_errors=True) as process:
            child = process.child
            assert child.stdin and child.stdout
            child.stdin.write(feed)
            child.stdin.close()
            try:
                async with asyncio.timeout(timeout):
                    await output.drain(child.stdout, seen)
                    await child.wait()
            except TimeoutError:
                process.stopped = f"time limit of {timeout:g} s"
            setup_failed = process.setup_failed()
        return ExecResult(
            status=None if process.stopped else child.returncode,
            stopped=process.stopped,
            output=output,
            seconds=time.monotonic() - began,
            setup_failed=setup_failed,
        )

    @staticmethod
    def furnish(sandbox_spec: SandboxSpec) -> None:
        """Put the dependencies in a workspace whose worker is started by the host, and not by us."""
        sandbox_spec.expect_links()
        furnish(sandbox_spec, sandbox_spec.redeem_leases())

    @asynccontextmanager
    async def spawn(
        self, sandbox_spec: SandboxSpec, argv: Sequence[str], *, merge_errors: bool = False
    ) -> AsyncIterator[Process]:
        """Start a program. When the block ends, no process of it is left."""
        while True:
            async with self._start(sandbox_spec, argv, merge_errors=merge_errors) as process:
                # An interrupt of the kernel can hit a child in the moment before it has its own session.
                if not process.status.came_up and await process.child.wait() == -signal.SIGINT:
                    continue
                yield process
                return

    @asynccontextmanager
    async def _start(
        self, sandbox_spec: SandboxSpec, argv: Sequence[str], *, merge_errors: bool
    ) -> AsyncIterator[Process]:
        held = sandbox_spec.redeem_leases()
        for folder in (sandbox_spec.scratch, sandbox_spec.home_folder):
            folder.mkdir(parents=True, exist_ok=True)
        for name, text in sandbox_spec.home_files.items():
            # Exclusive, so it follows no link that an earlier program left, and that program's settings stay.
            with suppress(FileExistsError, PermissionError), (sandbox_spec.home_folder / name).open("x") as file:
                file.write(text)
        sandbox_spec = replace(sandbox_spec, env=_environment(sandbox_spec))
        async with AsyncExitStack() as stack:
            channels = Channels(stack)
            launch = await runtime.offload(self.backend.launch, sandbox_spec, argv, held, channels.open)
            if not launch.marks_links:
                sandbox_spec.expect_links()
            meter = meter_of(sandbox_spec)
            started = await start(launch, channels, merge_errors=merge_errors)
            status = Status(stack.enter_context(started.status_channel))
            process = Process(child=started.child, status=status, reports_exit=launch.reports_exit)
            starting = runtime.spawn(status.wait_for_start(launch.plan))
            stack.push_async_callback(_settle_disk, process, meter)
            # Both waits are shielded, so that a cancellation cannot leave a process behind.
            stack.push_async_callback(lambda: asyncio.shield(runtime.spawn(_end(process, starting))))
            watching = runtime.spawn(_enforce_limits(process, sandbox_spec.settings))
            stack.push_async_callback(runtime.stop, watching)
            stack.push_async_callback(runtime.stop, runtime.spawn(_enforce_disk_limits(process, meter)))
            if Channel.PORTS in channels.ours:
                forwarding = runtime.spawn(forward_ports(channels.ours[Channel.PORTS]))
                stack.push_async_callback(runtime.stop, forwarding)
            await asyncio.shield(starting)
            if temp := process.status.temp_folder():
                meter.watch_temp(temp)
            yield process


def _environment(sandbox_spec: SandboxSpec) -> dict[str, str]:
    """Returns the program's variables. Of the kernel's own, it gets only those that the operator named."""
    passed = {name: os.environ[name] for name in sandbox_spec.settings.env if name in os.environ}
    return {"PATH": os.defpath, **_PLAIN_ENV, **passed, "HOME": str(sandbox_spec.home_folder), **sandbox_spec.env}


async def _enforce_limits(process: Process, settings: Confinement) -> None:
    process.stopped = await first_limit_passed(process.child.pid, settings)
    with suppress(ProcessLookupError):
        os.kill(process.child.pid, signal.SIGTERM)


async def _enforce_disk_limits(process: Process, meter: DiskMeter) -> None:
    process.stopped = await meter.first_limit_passed(process.child.pid)
    process.wrote_too_much = True
    with suppress(ProcessLookupError):
        os.kill(process.child.pid, signal.SIGTERM)
    await process.child.wait()
    await runtime.offload(meter.free_space)  # now, since the caller may leave its block much later


async def _settle_disk(process: Process, meter: DiskMeter) -> None:
    """After the program's end. One that passed a limit since it was last measured counts as stopped too."""
    if not process.wrote_too_much and meter.is_due() and (limit := await runtime.offload(meter.limit_passed)):
        process.stopped = limit
        process.wrote_too_much = True
    if process.wrote_too_much:
        await runtime.offload(meter.free_space)


async def _end(process: Process, starting: asyncio.Task[None]) -> None:
    """End every process of the program, and wait until they are gone."""
    await starting
    if process.status.init_pidfd is not None:
        await _kill_namespace(process.status.init_pidfd)
    child = process.child
    if child.returncode is None:
        with suppress(ProcessLookupError):
            os.kill(child.pid, signal.SIGTERM)
    if child.stdin:
        child.stdin.close()
    for stream in filter(None, (child.stdout, child.stderr)):
        with suppress(RuntimeError):  # someone else is reading it
            await Output().drain(stream)
    await child.wait()


async def _kill_namespace(init_pidfd: int) -> None:
    with suppress(ProcessLookupError):
        linux.pidfd_send_signal(init_pidfd, signal.SIGKILL)
    ended = select.poll()
    ended.register(init_pidfd)
    await runtime.offload(ended.poll, _KILL_WAIT_MILLISECONDS)
    os.close(init_pidfd)
