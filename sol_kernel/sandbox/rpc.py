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
from sol_kernel.sandbox.process import Output, Process, Sandbox
from sol_kernel.sandbox.protocol import SandboxSpec

_EXIT_SECONDS = 2  # to wait for the exit of a program that closed its output
_ERROR_BYTES = 1 << 16
_QUOTED_CHARACTERS = 1000


class PeerError(Exception):
    """The program ended, or stopped making sense. The message is its own text."""

    def __init__(self, message: str, *, limit: str | None = None) -> None:
        super().__init__(message)
        self.limit = limit  # the sandbox's, if that ended it


@dataclass(kw_only=True)
class Peer:
    connection: Connection
    process: Process
    gone: asyncio.Task[str]  # ends with the program, and says how it ended

    async def request(self, method: str, params: dict[str, Any]) -> Any:
        """Returns the result. Raises RequestError for an error reply, and PeerError if no reply can come."""
        asking = runtime.spawn(self.connection.send_request(method, params))
        try:
            await asyncio.wait([asking, self.gone], return_when=asyncio.FIRST_COMPLETED)
            if asking.done() and not isinstance(asking.exception(), OSError):
                return asking.result()
            await asyncio.wait([self.gone], timeout=_EXIT_SECONDS)
            raise PeerError(
                self.gone.result() if self.gone.done() else "it closed its output", limit=self.process.stopped
            )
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
    """Start the program. `hear` gets what it sends: the method, the parameters, and whether it is a notification."""
    async with sandbox.spawn(sandbox_spec, argv) as process:
        child = process.child
        assert child.stdin and child.stdout
        connection = Connection(hear, child.stdin, child.stdout)
        gone = runtime.spawn(_how_it_ended(process, masker))
        try:
            yield Peer(connection=connection, process=process, gone=gone)
        finally:
            with suppress(OSError):
                await connection.close()
            await runtime.stop(gone)


async def _how_it_ended(process: Process, masker: Masker) -> str:
    """Wait for the program to end. Returns why it did, with the last of its error output."""
    assert process.child.stderr
    errors = Output(_ERROR_BYTES)
    await errors.drain(process.child.stderr)
    exit_status = await process.child.wait()
    last_words = errors.text(masker).strip()[-_QUOTED_CHARACTERS:]
    if process.stopped:
        return f"it was stopped at the {process.stopped}: {last_words}"
    return f"it exited with {exit_status}: {last_words}"
