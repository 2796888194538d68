"""Offers a capability package's tools to a coding agent, as an MCP server.

The `mcp` library is not used: it is an optional extra and slow to import, and only four methods are needed.
"""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from acp import RequestError
from acp.connection import Connection

from sol_kernel.sandbox.proxy import serving
from sol_kernel.sandbox.toolchain import PYTHON
from sol_kernel.workers.protocol import Tools

_NAME = "package"
_GREETING = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": _NAME, "version": "1"},
}

# The agent starts this as a stdio MCP server. It only carries bytes to the kernel, which holds the real one.
_RELAY = """
import os, socket, sys, threading
line = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
line.sendall(sys.argv[2].encode() + b"\\n")
def up():
    while data := os.read(0, 65536):
        line.sendall(data)
    os._exit(0)
threading.Thread(target=up, daemon=True).start()
while data := line.recv(65536):
    sys.stdout.buffer.write(data)
    sys.stdout.flush()
"""


@dataclass(frozen=True, kw_only=True)
class Gateway:
    port: int
    token: str  # the first line of each connection, so that no other local program gets the tools

    def as_mcp_server(self) -> dict[str, Any]:
        """Returns its entry for a session's `mcpServers`."""
        return {"name": _NAME, "command": PYTHON, "args": ["-ISc", _RELAY, str(self.port), self.token], "env": []}


@asynccontextmanager
async def gateway_to(tools: Tools) -> AsyncIterator[Gateway]:
    token = secrets.token_hex(16)

    async def answer(method: str, params: Any, is_notification: bool) -> Any:
        if method == "initialize":
            return _GREETING
        if method == "tools/list":
            return {"tools": tools.listed}
        if method == "tools/call":
            return await tools.call(params["name"], params.get("arguments") or {})
        if method == "ping" or is_notification:
            return {}
        raise RequestError.method_not_found(method)

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        first_line = await reader.readline()
        if secrets.compare_digest(first_line.strip(), token.encode()):
            async with Connection(answer, writer, reader, listening=False) as connection:
                await connection.main_loop()

    async with serving(serve) as port:
        yield Gateway(port=port, token=token)
