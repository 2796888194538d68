"""Serves on the standard streams, until the client goes."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from contextlib import suppress

import anyio
from mcp.server.stdio import stdio_server

from sol_kernel.mcp.server import ToolServer


class _Requests(anyio.AsyncFile[str]):
    async def readline(self) -> str:
        """It can be cancelled, since a client may end the command and still hold the pipe open."""
        return await anyio.to_thread.run_sync(self.wrapped.readline, abandon_on_cancel=True)


def serve(server: ToolServer) -> None:
    """Returns at the end of the input, at an interrupt, or when the client stops reading.

    From here on, what this process prints goes to stderr. The SDK would see to that only while it serves.
    """
    incoming = os.dup(0)
    outgoing = os.dup(1)
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    try:
        asyncio.run(_serve(server, incoming, outgoing))
    except* (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError):
        pass
    finally:
        for descriptor in (incoming, outgoing):  # not closed, since a thread may still be using its number
            os.dup2(nothing, descriptor, inheritable=False)


async def _serve(server: ToolServer, incoming: int, outgoing: int) -> None:
    requests = _Requests(os.fdopen(incoming, encoding="utf-8", errors="replace", closefd=False))
    replies = anyio.wrap_file(os.fdopen(outgoing, "w", encoding="utf-8", newline="\n", closefd=False))
    loop = asyncio.get_running_loop()
    with anyio.CancelScope() as serving:

        def stop(*_: object) -> None:
            """It never raises: a client that closes the pipe and kills the command at once must not end the work."""
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(serving.cancel)

        signal.signal(signal.SIGINT, stop)
        async with stdio_server(requests, replies) as (reading, writing):
            await server.protocol.run(reading, writing, server.protocol.create_initialization_options())
