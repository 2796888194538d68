"""A package's MCP server, in a sandbox of its own. Only the agent's listed tools get through."""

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


class ServerFailed(Exception):
    pass


class ToolServer:
    def __init__(self, binding: Binding, server: Peer, timeout: float) -> None:
        self._binding, self._server, self._timeout = binding, server, timeout
        self.listed: list[dict[str, Any]] = []
        self.called: set[str] = set()
        self._failure: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def _ask(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        try:
            return dict(await asyncio.wait_for(self._server.request(method, params), self._timeout))
        except (TimeoutError, PeerError, TypeError, ValueError) as error:
            why = f"it gave no answer in {self._timeout:g} s" if isinstance(error, TimeoutError) else error
            raise ServerFailed(f"the server of {self._binding.package} failed: {why}") from error

    async def start(self) -> None:
        about = {"name": "sol-kernel", "version": "1"}
        try:
            await self._ask("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about})
            await self._server.connection.send_notification("notifications/initialized", {})
            offered: dict[str, Any] = {}
            page: dict[str, Any] = {"nextCursor": ""}
            for _ in range(100):
                page = await self._ask("tools/list", {"cursor": page["nextCursor"]} if page["nextCursor"] else {})
                offered.update({tool["name"]: {"inputSchema": {"type": "object"}, **tool} for tool in page["tools"]})
                if not page.get("nextCursor"):
                    break
        except (RequestError, OSError, LookupError, TypeError) as error:
            raise ServerFailed(f"the server of {self._binding.package} does not speak MCP: {error}") from error
        if missing := [name for name in self._binding.agent.tools if name not in offered]:
            raise ServerFailed(f"the server of {self._binding.package} does not offer {', '.join(missing)}")
        self.listed = [offered[name] for name in self._binding.agent.tools]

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


def _error(text: str) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": f"Error: {text}"}], "isError": True}


async def _hear(method: str, _params: Any, is_notification: bool) -> Any:
    if method == "ping" or is_notification:
        return {}
    raise RequestError.method_not_found(method)


@asynccontextmanager
async def serve(
    binding: Binding, sandbox: Sandbox, sandbox_spec: SandboxSpec, masker: Masker
) -> AsyncIterator[ToolServer]:
    """Start the server in the workspace, with the kernel's own Python first on its PATH."""
    assert binding.server
    argv = [
        str(binding.folder / word) if os.path.isfile(binding.folder / word) else word for word in binding.server.argv
    ]
    tools = Toolchain.find(sandbox_spec.checkout, argv[:1])
    env = {
        **sandbox_spec.env,
        "PATH": f"{os.path.dirname(sys.executable)}:{tools.search}",
        "PYTHONPATH": "",
        "SOL_PACKAGE": str(binding.folder),
    }
    own = replace(
        sandbox_spec, part="server", env=env, read_only=(*sandbox_spec.read_only, *tools.read_only, str(binding.folder))
    )
    async with peer(sandbox, own, argv, _hear, masker) as process:
        await (server := ToolServer(binding, process, binding.server.timeout)).start()
        yield server
