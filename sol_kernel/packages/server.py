"""A package's MCP server, in a sandbox of its own. Only the agent's listed tools get through.

The client is written out here, over the JSON-RPC that ACP uses too, so that packages work without the `mcp` extra.
"""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, TypeVar

from acp import RequestError

from sol_kernel.base import runtime
from sol_kernel.base.masking import Masker
from sol_kernel.packages.binding import Binding
from sol_kernel.sandbox.process import Sandbox
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.sandbox.rpc import Peer, PeerError, peer
from sol_kernel.sandbox.toolchain import Toolchain

T = TypeVar("T")

_GREETING = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "sol-kernel", "version": "1"}}
_MOST_PAGES = 100  # of the list of tools, which a faulty server may never end


class ServerFailed(Exception):
    """The server crashed, hung, or is not what its package says."""


class ToolServer:
    def __init__(self, binding: Binding, server: Peer, timeout: float) -> None:
        self.listed: list[dict[str, Any]] = []  # the agent's tools, as the server describes them
        self.called: set[str] = set()  # the tools that have answered without an error
        self._binding = binding
        self._server = server
        self._timeout = timeout
        self._failure: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def start(self) -> None:
        """Greet the server, and list its tools. Raises ServerFailed unless it offers all of the agent's."""
        try:
            await self._ask("initialize", _GREETING)
            await self._server.connection.send_notification("notifications/initialized", {})
            offered = await self._offered_tools()
        except (RequestError, OSError, LookupError, TypeError) as error:
            raise self._failed(f"does not speak MCP: {error}") from error
        wanted = self._binding.agent.tools
        if missing := [name for name in wanted if name not in offered]:
            raise self._failed(f"does not offer {', '.join(missing)}")
        self.listed = [offered[name] for name in wanted]

    async def guard(self, work: Coroutine[Any, Any, T]) -> T:
        """Run a worker, and stop it if the server fails under it."""
        running = runtime.spawn(work)
        try:
            either: list[asyncio.Future[Any]] = [running, self._failure]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await runtime.stop(running)
        if self._failure.done():
            raise ServerFailed(self._failure.result())
        return running.result()

    async def call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """The tool's MCP result. A failure is an error result; one of the server itself also ends `guard`."""
        if name not in self._binding.agent.tools:
            return _error(f"there is no tool {name!r}")
        try:
            result = await self._ask("tools/call", {"name": name, "arguments": arguments})
        except RequestError as error:
            return _error(str(error))
        except ServerFailed as error:
            if not self._failure.done():
                self._failure.set_result(str(error))
            return _error(str(error))
        if not result.get("isError"):
            self.called.add(name)
        return result

    async def _offered_tools(self) -> dict[str, dict[str, Any]]:
        offered = {}
        params: dict[str, Any] = {}
        for _ in range(_MOST_PAGES):
            page = await self._ask("tools/list", params)
            for tool in page["tools"]:
                offered[tool["name"]] = {"inputSchema": {"type": "object"}, **tool}
            if not page.get("nextCursor"):
                break
            params = {"cursor": page["nextCursor"]}
        return offered

    async def _ask(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """The server's answer. Raises RequestError if that is an error, and ServerFailed if there is none."""
        try:
            return dict(await asyncio.wait_for(self._server.request(method, params), self._timeout))
        except TimeoutError as error:
            raise self._failed(f"failed: it gave no answer in {self._timeout:g} s") from error
        except (PeerError, TypeError, ValueError) as error:
            raise self._failed(f"failed: {error}") from error

    def _failed(self, how: str) -> ServerFailed:
        return ServerFailed(f"the server of {self._binding.package} {how}")


def _error(text: str) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": f"Error: {text}"}], "isError": True}


async def _hear(method: str, _params: Any, is_notification: bool) -> Any:
    """Answer what the server sends unasked. It is offered nothing but a ping."""
    if method == "ping" or is_notification:
        return {}
    raise RequestError.method_not_found(method)


def _in_package(word: str, binding: Binding) -> str:
    """A word of the server's argv: as an absolute path, if it names a file of the package."""
    path = binding.folder / word
    return str(path) if os.path.isfile(path) else word


@asynccontextmanager
async def serve(
    binding: Binding, sandbox: Sandbox, sandbox_spec: SandboxSpec, masker: Masker
) -> AsyncIterator[ToolServer]:
    """Start the server in the workspace, with the kernel's own Python first on its PATH."""
    assert binding.server
    argv = [_in_package(word, binding) for word in binding.server.argv]
    tools = Toolchain.find(sandbox_spec.checkout, argv[:1])
    env = {
        **sandbox_spec.env,
        "PATH": f"{os.path.dirname(sys.executable)}:{tools.search}",
        "PYTHONPATH": "",
        "SOL_PACKAGE": str(binding.folder),
    }
    read_only = (*sandbox_spec.read_only, *tools.read_only, str(binding.folder))
    server_spec = replace(sandbox_spec, part="server", env=env, read_only=read_only)
    async with peer(sandbox, server_spec, argv, _hear, masker) as process:
        server = ToolServer(binding, process, binding.server.timeout)
        await server.start()
        yield server
