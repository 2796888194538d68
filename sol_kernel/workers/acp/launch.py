"""The sandbox of a coding agent: its home, its one secret, and its narrow way out."""

from __future__ import annotations

import asyncio
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from acp import RequestError
from acp.connection import Connection

from sol_kernel.base import disk
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.sandbox.proxy import allowing_proxy, serving
from sol_kernel.sandbox.toolchain import PYTHON
from sol_kernel.workers.acp.profiles import Profile, Wanted, login_of
from sol_kernel.workers.command import with_program
from sol_kernel.workers.endpoints import endpoint_of, gateway_variables
from sol_kernel.workers.protocol import Tools, WorkOrder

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
class AgentLaunch:
    sandbox_spec: SandboxSpec
    argv: list[str]
    session: dict[str, Any]  # the parameters that open or load one


def _address(text: str) -> tuple[str, int]:
    url = urlsplit(text if "//" in text else f"https://{text}")
    return url.hostname or "", url.port or (443 if url.scheme == "https" else 80)


def _place(home: Path, name: str, data: bytes | None) -> None:
    """Write or delete a file in a home where the agent may have left links."""
    for folder in reversed(Path(name).parents[:-1]):
        if (home / folder).is_symlink() or (home / folder).is_file():
            (home / folder).unlink()
    disk.remove(home / name)
    if data is not None:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(data)


@asynccontextmanager
async def launch_for(order: WorkOrder, profile: Profile) -> AsyncIterator[AgentLaunch]:
    model, home = order.model, order.memory / "home"
    endpoint = endpoint_of(order.selector, model)
    # An agent that we know nothing about gets only a key that the operator named.
    key = os.environ.get(model.key_env) if model.key_env else endpoint.key if endpoint and model.agent else None
    workspace = str(order.sandbox.backend.root(order.sandbox_spec))
    setup = profile.setup(
        Wanted(
            provider=order.selector.partition("/")[0],
            model=order.model_id,
            base_url=model.base_url,
            key=key,
            workspace=workspace,
            api=model.api,
        )
    )
    env = {**order.sandbox_spec.env, **setup.env, "SOL_MODEL": order.selector}
    if model.key_env and not model.agent:
        env[model.key_env] = key or ""
        env |= gateway_variables(model.key_env)
    hosts = [*model.hosts, *([endpoint.url] if endpoint else [])]
    async with AsyncExitStack() as stack:
        for name, text in setup.files.items():
            _place(home, name, text.encode())
        if (login := login_of(model)) and (model.login or not key):
            inside = profile.login or (
                str(login.relative_to(Path.home())) if login.is_relative_to(Path.home()) else login.name
            )
            stack.callback(_place, home, inside, None)
            _place(home, inside, login.read_bytes())
            hosts += profile.login_hosts
        allowed = {_address(host) for host in hosts}
        proxy = await stack.enter_async_context(allowing_proxy(allowed))
        ports = [proxy, *(port for host, port in allowed if host in ("127.0.0.1", "localhost"))]
        if not order.sandbox_spec.settings.network:
            env |= dict.fromkeys(
                ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), f"http://127.0.0.1:{proxy}"
            )
            env |= dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost")
        servers = []
        if order.tools:
            token = secrets.token_hex(16)
            ports.append(port := await stack.enter_async_context(_gateway(order.tools, token)))
            servers = [{"name": "package", "command": PYTHON, "args": ["-ISc", _RELAY, str(port), token], "env": []}]
        argv = [*(model.argv or profile.argv), *setup.arguments]
        sandbox_spec = replace(
            with_program(order.sandbox_spec, argv), env=env, home=home, ports=tuple(dict.fromkeys(ports))
        )
        yield AgentLaunch(
            sandbox_spec=sandbox_spec, argv=argv, session={"cwd": workspace, "mcpServers": servers, "_meta": setup.meta}
        )


def _gateway(tools: Tools, token: str) -> AbstractAsyncContextManager[int]:
    async def answer(method: str, params: Any, is_notification: bool) -> Any:
        if method == "initialize":
            about = {"name": "package", "version": "1"}
            return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        if method == "tools/list":
            return {"tools": tools.listed}
        if method == "tools/call":
            return await tools.call(params["name"], params.get("arguments") or {})
        if method == "ping" or is_notification:
            return {}
        raise RequestError.method_not_found(method)

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if secrets.compare_digest((await reader.readline()).strip(), token.encode()):
            async with Connection(answer, writer, reader, listening=False) as connection:
                await connection.main_loop()

    return serving(serve)
