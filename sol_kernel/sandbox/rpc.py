"""JSON-RPC with a confined program, over its standard streams. ACP and MCP both speak it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from acp.connection import Connection

from sol_kernel.base import runtime
from sol_kernel.base.masking import Masker
from sol_kernel.sandbox.process import Output, Sandbox
from sol_kernel.sandbox.protocol import SandboxSpec


class PeerError(Exception):
    """The program ended, or stopped making sense. The message is its own text."""


@dataclass(kw_only=True)
class Peer:
    connection: Connection
    gone: asyncio.Task[str]

    async def request(self, method: str, params: dict[str, Any]) -> Any:
        asking = runtime.spawn(self.connection.send_request(method, params))
        try:
            await asyncio.wait([asking, self.gone], return_when=asyncio.FIRST_COMPLETED)
            if asking.done() and not isinstance(asking.exception(), OSError):
                return asking.result()
            await asyncio.wait([self.gone], timeout=2)
            raise PeerError(self.gone.result() if self.gone.done() else "it closed its output")
        finally:
            await runtime.stop(asking)


@asynccontextmanager
async def peer(
    sandbox: Sandbox,
    sandbox_spec: SandboxSpec,
    argv: Sequence[str],
    hear: Callable[[str, Any, bool], Awaitable[Any]],
    masker: Masker,
) -> AsyncIterator[Peer]:
    async with sandbox.spawn(sandbox_spec, argv) as process:
        child = process.child
        assert child.stdin and child.stdout and child.stderr

        async def last_words(stream: asyncio.StreamReader) -> str:
            await (errors := Output(1 << 16)).drain(stream)
            await child.wait()
            why = (
                f"it was stopped at the {process.stopped}" if process.stopped else f"it exited with {child.returncode}"
            )
            return f"{why}: {errors.text(masker).strip()[-1000:]}"

        connection = Connection(hear, child.stdin, child.stdout)
        gone = runtime.spawn(last_words(child.stderr))
        try:
            yield Peer(connection=connection, gone=gone)
        finally:
            with suppress(OSError):
                await connection.close()
            await runtime.stop(gone)
