"""An HTTP proxy on loopback that reaches the listed hosts alone."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from socket import socket
from urllib.parse import urlsplit

from sol_kernel.base import runtime

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
LINE_LIMIT = 32 << 20  # bytes; a JSON-RPC message is one line
_CHUNK_BYTES = 1 << 16
_HTTP_PORT = 80
_FORBIDDEN = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


@asynccontextmanager
async def serving(
    handle: Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]], listener: socket | None = None
) -> AsyncIterator[int]:
    """Serve on a free loopback port, or on `listener`, and yield the port. No connection outlives the block."""
    tasks: set[asyncio.Task[None]] = set()

    async def guarded(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError):
                await handle(reader, writer)
        finally:
            writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = runtime.spawn(guarded(reader, writer))
        tasks.add(task)
        task.add_done_callback(tasks.discard)

    if listener:
        server = await asyncio.start_server(accept, sock=listener, limit=LINE_LIMIT)
    else:
        server = await asyncio.start_server(accept, "127.0.0.1", 0, limit=LINE_LIMIT)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for task in list(tasks):
            await runtime.stop(task)


async def splice(near: Streams, far: Streams) -> None:
    """Carry bytes both ways until both sides have ended, then close the far one."""
    near_reader, near_writer = near
    far_reader, far_writer = far
    try:
        await asyncio.gather(_pump(near_reader, far_writer), _pump(far_reader, near_writer))
    finally:
        far_writer.close()


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(_CHUNK_BYTES):
            writer.write(data)
            await writer.drain()
        writer.write_eof()


def allowing_proxy(allowed: Collection[tuple[str, int]]) -> AbstractAsyncContextManager[int]:
    """Serve a proxy to these pairs of host and port, and yield its own port."""

    async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = await reader.readuntil(b"\r\n\r\n")
        request, _, headers = head.partition(b"\r\n")
        method, target, version = request.decode().split(" ")
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        host = url.hostname or ""
        port = url.port or _HTTP_PORT
        if (host, port) not in allowed:
            writer.write(_FORBIDDEN)
            return
        far_reader, far_writer = await asyncio.open_connection(host, port)
        if method == "CONNECT":
            writer.write(_ESTABLISHED)
        else:
            path = url._replace(scheme="", netloc="").geturl() or "/"
            far_writer.write(_single_request(f"{method} {path} {version}", headers))
        await splice((reader, writer), (far_reader, far_writer))

    return serving(handle)


def _single_request(request_line: str, headers: bytes) -> bytes:
    """Returns the head of a request that closes its connection, so that the next request is checked too."""
    lines = [request_line.encode()]
    for header in headers.split(b"\r\n"):
        if header and not header.lower().startswith((b"connection:", b"proxy-")):
            lines.append(header)
    lines.append(b"Connection: close")
    return b"\r\n".join(lines) + b"\r\n\r\n"
