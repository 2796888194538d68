"""An HTTP proxy on loopback that reaches the listed hosts alone."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from socket import socket
from urllib.parse import urlsplit

from sol_kernel.base import runtime

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
LINE_LIMIT = 32 << 20


@asynccontextmanager
async def serving(
    handle: Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]], listener: socket | None = None
) -> AsyncIterator[int]:
    """Serve on a free loopback port, or on `listener`. No connection outlives the block."""
    tasks: set[asyncio.Task[None]] = set()

    async def guarded(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError):
                await handle(reader, writer)
        finally:
            writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.add(task := runtime.spawn(guarded(reader, writer)))
        task.add_done_callback(tasks.discard)

    host, port = (None, None) if listener else ("127.0.0.1", 0)
    server = await asyncio.start_server(accept, host, port, sock=listener, limit=LINE_LIMIT)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for task in list(tasks):
            await runtime.stop(task)


async def splice(near: Streams, far: Streams) -> None:
    async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
                await writer.drain()
            writer.write_eof()

    try:
        await asyncio.gather(pump(near[0], far[1]), pump(far[0], near[1]))
    finally:
        far[1].close()


def allowing_proxy(allowed: Collection[tuple[str, int]]) -> AbstractAsyncContextManager[int]:
    async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        request, _, headers = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
        method, target, version = request.decode().split(" ")
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        if (where := (url.hostname or "", url.port or 80)) not in allowed:
            writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            return
        far = await asyncio.open_connection(*where)
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            # One request for each connection, so that each is checked.
            kept = [h for h in headers.split(b"\r\n") if h and not h.lower().startswith((b"connection:", b"proxy-"))]
            path = url._replace(scheme="", netloc="").geturl() or "/"
            far[1].write(b"\r\n".join([f"{method} {path} {version}".encode(), *kept, b"Connection: close", b"", b""]))
        await splice((reader, writer), far)

    return serving(handle)
