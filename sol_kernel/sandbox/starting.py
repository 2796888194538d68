"""Starts a back end's host command. One that is slow to come up, as a Python program is, can be started ahead."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass

from sol_kernel.base import runtime
from sol_kernel.sandbox.channels import Channels
from sol_kernel.sandbox.protocol import Backend, Channel, Launch
from sol_kernel.sandbox.proxy import LINE_LIMIT

CHUNK_BYTES = 1 << 18


@dataclass(frozen=True)
class Started:
    child: asyncio.subprocess.Process
    status_channel: socket.socket  # for the caller to close


class _Spare:
    """Keeps one launcher waiting."""

    def __init__(self, argv: list[str]) -> None:
        self.argv = argv
        self._next: asyncio.Task[Started] | None = self._start()

    def _start(self) -> asyncio.Task[Started]:
        return runtime.spawn(_start_launcher(self.argv, merge_errors=True))

    def take(self) -> Started | None:
        """None if none is waiting."""
        waiting = self._next
        if not waiting or not waiting.done() or waiting.exception() or waiting.result().child.returncode is not None:
            return None
        self._next = self._start()
        return waiting.result()

    async def end(self) -> None:
        waiting = self._next
        self._next = None
        with suppress(OSError):
            if waiting:
                started = await waiting
                started.status_channel.close()
                with suppress(ProcessLookupError):
                    started.child.kill()
                await started.child.communicate(b"")


_spare: ContextVar[_Spare | None] = ContextVar("spare_launcher", default=None)


@asynccontextmanager
async def starting_ahead(backend: Backend) -> AsyncIterator[None]:
    """The programs that this block runs find a launcher that is up already. None is left when it ends."""
    argv = backend.launcher()
    spare = _Spare(argv) if argv else None
    token = _spare.set(spare)
    try:
        yield
    finally:
        _spare.reset(token)
        if spare:
            await asyncio.shield(runtime.spawn(spare.end()))


async def start(launch: Launch, channels: Channels, *, merge_errors: bool) -> Started:
    """The caller then sends the launch's plan, if it has one."""
    if not launch.plan:
        child = await _start_command(launch.argv, launch.env, channels.theirs, merge_errors=merge_errors)
        return Started(child, channels.ours[Channel.STATUS])
    spare = _spare.get()
    waiting = spare.take() if spare and merge_errors and spare.argv == launch.argv else None
    return waiting or await _start_launcher(launch.argv, merge_errors=merge_errors)


async def _start_launcher(argv: Sequence[str], *, merge_errors: bool) -> Started:
    ours, theirs = socket.socketpair()
    try:
        child = await _start_command([*argv, str(theirs.fileno())], {}, [theirs], merge_errors=merge_errors)
    except BaseException:
        ours.close()
        raise
    return Started(child, ours)


async def _start_command(
    argv: Sequence[str], env: Mapping[str, str], inherited: Sequence[socket.socket], *, merge_errors: bool
) -> asyncio.subprocess.Process:
    """Our copies of the `inherited` sockets are closed."""
    try:
        return await asyncio.create_subprocess_exec(
            *argv,
            env=env,
            cwd="/",
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT if merge_errors else asyncio.subprocess.PIPE,
            pass_fds=[end.fileno() for end in inherited],
            start_new_session=True,
            limit=CHUNK_BYTES if merge_errors else LINE_LIMIT,
        )
    finally:
        for end in inherited:
            end.close()
