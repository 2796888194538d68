"""Starts a confined program, bounds it, and ends its whole process tree."""

from __future__ import annotations

import asyncio
import functools
import json
import os
import select
import signal
import socket
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace

import psutil

from sol_kernel.base import runtime
from sol_kernel.base.codes import Degradation
from sol_kernel.base.masking import Masker
from sol_kernel.sandbox.inplace import furnish
from sol_kernel.sandbox.launcher import linux
from sol_kernel.sandbox.leases import redeem
from sol_kernel.sandbox.protocol import Backend, SandboxSpec
from sol_kernel.sandbox.proxy import LINE_LIMIT, serving, splice

_PLAIN_ENV = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "EDITOR": "true",
    "PAGER": "cat",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
}


class Output:
    """The start and the end of a stream of any length."""

    def __init__(self, limit: int = 1 << 18) -> None:
        self._head_limit, self._tail_limit = limit // 4, limit - limit // 4
        self.head, self.tail, self.dropped = b"", b"", 0

    async def drain(self, stream: asyncio.StreamReader, seen: Callable[[Output], None] = lambda _: None) -> None:
        while data := await stream.read(1 << 18):
            room = self._head_limit - len(self.head)
            self.head += data[:room]
            tail = self.tail + data[room:]
            self.dropped += max(0, len(tail) - self._tail_limit)
            self.tail = tail[-self._tail_limit :]
            seen(self)

    def text(self, masker: Masker) -> str:
        return masker.mask_ends(self.head, self.dropped, self.tail)


@dataclass(kw_only=True)
class Process:
    child: asyncio.subprocess.Process
    stopped: str | None = None  # the limit that ended it


@dataclass(frozen=True, kw_only=True)
class ExecResult:
    status: int | None  # None where a limit ended it
    stopped: str | None
    output: Output
    seconds: float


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
        seen: Callable[[Output], None] = lambda _: None,
    ) -> ExecResult:
        output, began = output or Output(), time.monotonic()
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
        return ExecResult(
            status=None if process.stopped else child.returncode,
            stopped=process.stopped,
            output=output,
            seconds=time.monotonic() - began,
        )

    @staticmethod
    def furnish(sandbox_spec: SandboxSpec) -> None:
        """Put the dependencies in a workspace whose worker the host starts, out of our hands."""
        furnish(sandbox_spec, {name: redeem(lease, sandbox_spec.owner) for name, lease in sandbox_spec.leases.items()})

    @asynccontextmanager
    async def spawn(
        self, sandbox_spec: SandboxSpec, argv: Sequence[str], *, merge_errors: bool = False
    ) -> AsyncIterator[Process]:
        """When the block ends, no process of the program is left."""
        while True:
            async with self._start(sandbox_spec, argv, merge_errors) as (process, reported):
                # An interrupt of the kernel can hit a child in the moment before it has its own session.
                if reported or await process.child.wait() != -signal.SIGINT:
                    yield process
                    return

    @asynccontextmanager
    async def _start(
        self, sandbox_spec: SandboxSpec, argv: Sequence[str], merge_errors: bool
    ) -> AsyncIterator[tuple[Process, bool]]:
        held = {name: redeem(lease, sandbox_spec.owner) for name, lease in sandbox_spec.leases.items()}
        for folder in (sandbox_spec.scratch, sandbox_spec.home_folder):
            folder.mkdir(parents=True, exist_ok=True)
        passed = {name: os.environ[name] for name in sandbox_spec.settings.env if name in os.environ}
        sandbox_spec = replace(
            sandbox_spec,
            env={"PATH": os.defpath, **_PLAIN_ENV, **passed, "HOME": str(sandbox_spec.home_folder), **sandbox_spec.env},
        )
        async with AsyncExitStack() as stack:
            ours: dict[str, socket.socket] = {}
            theirs: list[socket.socket] = []

            def channel(name: str) -> int:
                ours[name], other = map(stack.enter_context, socket.socketpair())
                theirs.append(other)
                return other.fileno()

            launch = await runtime.offload(self.backend.launch, sandbox_spec, argv, held, channel)
            pipe = asyncio.subprocess.PIPE
            child = await asyncio.create_subprocess_exec(
                *launch.argv,
                env=launch.env,
                cwd="/",
                stdin=pipe,
                stdout=pipe,
                stderr=asyncio.subprocess.STDOUT if merge_errors else pipe,
                pass_fds=[end.fileno() for end in theirs],
                start_new_session=True,
                limit=1 << 18 if merge_errors else LINE_LIMIT,
            )
            for end in theirs:
                end.close()
            process = Process(child=child)
            init = runtime.spawn(_first_report(ours["init"]))
            stack.push_async_callback(lambda: asyncio.shield(runtime.spawn(_end(child, init))))
            stack.push_async_callback(runtime.stop, runtime.spawn(_watch(process, sandbox_spec)))
            if "ports" in ours:
                stack.push_async_callback(runtime.stop, runtime.spawn(_forward(ours["ports"])))
            yield process, (await asyncio.shield(init))[0]


async def _first_report(channel: socket.socket) -> tuple[bool, int | None]:
    """Whether the back end came up, and a descriptor for its PID namespace's first process, which ends last."""
    channel.setblocking(False)
    report = b""
    while b"}" not in report and (more := await asyncio.get_running_loop().sock_recv(channel, 4096)):
        report += more
    with suppress(ValueError, LookupError, OSError):
        pid = json.loads(report)["child-pid"]
        return True, linux.pidfd_open(pid)
    return bool(report), None


async def _end(child: asyncio.subprocess.Process, init: asyncio.Task[tuple[bool, int | None]]) -> None:
    if (handle := (await init)[1]) is not None:
        with suppress(ProcessLookupError):
            linux.pidfd_send_signal(handle, signal.SIGKILL)
        (ended := select.poll()).register(handle)
        await runtime.offload(ended.poll, 10_000)
        os.close(handle)
    if child.returncode is None:
        with suppress(ProcessLookupError):
            os.kill(child.pid, signal.SIGTERM)
    if child.stdin:
        child.stdin.close()
    for stream in filter(None, (child.stdout, child.stderr)):
        with suppress(RuntimeError):  # someone else is reading it
            await Output().drain(stream)
    await child.wait()


async def _watch(process: Process, sandbox_spec: SandboxSpec) -> None:
    while not process.stopped:
        await asyncio.sleep(0.5)
        count, memory = await asyncio.to_thread(_usage, process.child.pid)
        if count > sandbox_spec.settings.processes:
            process.stopped = f"limit of {sandbox_spec.settings.processes} processes"
        elif memory > sandbox_spec.settings.memory_mb << 20:
            process.stopped = f"memory limit of {sandbox_spec.settings.memory_mb} MB"
    with suppress(ProcessLookupError):
        os.kill(process.child.pid, signal.SIGTERM)


def _usage(pid: int) -> tuple[int, int]:
    family = _children(int(time.monotonic() * 2))
    tree, memory = list(family.get(pid, ())), 0
    for member in tree:
        tree += family.get(member, ())
        with suppress(psutil.Error):
            memory += psutil.Process(member).memory_info().rss
    return len(tree), memory


@functools.lru_cache(maxsize=1)
def _children(_tick: int) -> dict[int, list[int]]:
    """One reading of the process table serves every sandbox."""
    family: dict[int, list[int]] = {}
    for pid in psutil.pids():
        with suppress(psutil.Error):
            family.setdefault(psutil.Process(pid).ppid(), []).append(pid)
    return family


async def _forward(channel: socket.socket) -> None:
    """Join each listener inside the sandbox to the same port on the host's loopback."""

    async def join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        port = writer.get_extra_info("sockname")[1]
        await splice((reader, writer), await asyncio.open_connection("127.0.0.1", port))

    _, listeners, _, _ = await runtime.offload(socket.recv_fds, channel, 1, 64)
    async with AsyncExitStack() as stack:
        for fd in listeners:
            await stack.enter_async_context(serving(join, socket.socket(fileno=fd)))
        await asyncio.Event().wait()
