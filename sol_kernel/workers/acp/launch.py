"""The sandbox of a coding agent: its home, its one secret, and its narrow way out."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sol_kernel.base import disk
from sol_kernel.base.codes import Ending
from sol_kernel.domain.rounds import Halt
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.sandbox.proxy import allowing_proxy
from sol_kernel.workers.acp.access import NoAccess, access_for
from sol_kernel.workers.acp.gateway import gateway_to
from sol_kernel.workers.acp.profiles import Profile, Setup, Wanted
from sol_kernel.workers.command import with_program
from sol_kernel.workers.endpoints import endpoint_of, gateway_variables
from sol_kernel.workers.protocol import WorkOrder

_LOOPBACK = ("127.0.0.1", "localhost")
_HTTP_PORT = 80
_HTTPS_PORT = 443


@dataclass(frozen=True, kw_only=True)
class AgentLaunch:
    sandbox_spec: SandboxSpec
    argv: list[str]
    session: dict[str, Any]  # the parameters that open or load one


@asynccontextmanager
async def launch_for(order: WorkOrder, profile: Profile) -> AsyncIterator[AgentLaunch]:
    """Yields how to start the agent. Its proxy, its tools and the copy of its login last as long as the block.

    Raises Halt if its login has run out since preflight.
    """
    model = order.model
    try:
        access = access_for(order.selector, model)
    except NoAccess as error:
        raise Halt(Ending.PROVIDER_ERROR, str(error)) from error
    home = order.memory / "home"
    endpoint = endpoint_of(order.selector, model)
    wanted = Wanted(
        provider=order.selector.partition("/")[0],
        model=order.model_id,
        base_url=model.base_url,
        key=access.key,
        workspace=str(order.sandbox.backend.root(order.sandbox_spec)),
        api=model.api,
        token=access.token,
        has_subscription_login=bool(access.login and access.login.is_subscription),
    )
    setup = profile.setup(wanted)
    for name, text in setup.files.items():
        _write(home, name, text.encode())

    async with AsyncExitStack() as stack:
        hosts = list(model.hosts)
        if endpoint:
            hosts.append(endpoint.url)
        if access.login:
            stack.callback(_clear, home, access.login_name)
            _write(home, access.login_name, access.login.data)
            hosts += access.login.hosts

        allowed = {_host_and_port(host) for host in hosts}
        proxy_port = await stack.enter_async_context(allowing_proxy(allowed))
        ports = [proxy_port, *order.sandbox_spec.ports]
        ports += [port for host, port in allowed if host in _LOOPBACK]
        servers = []
        if order.tools:
            gateway = await stack.enter_async_context(gateway_to(order.tools))
            ports.append(gateway.port)
            servers.append(gateway.as_mcp_server())

        argv = [*(model.argv or profile.argv), *setup.arguments]
        sandbox_spec = replace(
            with_program(order.sandbox_spec, argv),
            env=_environment(order, setup, key=wanted.key, proxy_port=proxy_port),
            home=home,
            ports=tuple(dict.fromkeys(ports)),
        )
        session = {"cwd": wanted.workspace, "mcpServers": servers, "_meta": setup.meta}
        yield AgentLaunch(sandbox_spec=sandbox_spec, argv=argv, session=session)


def _environment(order: WorkOrder, setup: Setup, *, key: str | None, proxy_port: int) -> dict[str, str]:
    model = order.model
    env = {**order.sandbox_spec.env, **setup.env, "SOL_MODEL": order.selector}
    if model.key_env and not model.agent:  # a known agent has its key from its profile
        env[model.key_env] = key or ""
        env |= gateway_variables(model.key_env)
    if not order.sandbox_spec.settings.network:
        for name in ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"):
            env[name] = f"http://127.0.0.1:{proxy_port}"
        for name in ("NO_PROXY", "no_proxy"):
            env[name] = ",".join(_LOOPBACK)
    return env


def _host_and_port(address: str) -> tuple[str, int]:
    """`address` is a URL, or a bare host that is reached over HTTPS."""
    url = urlsplit(address if "//" in address else f"https://{address}")
    usual_port = _HTTPS_PORT if url.scheme == "https" else _HTTP_PORT
    return url.hostname or "", url.port or usual_port


def _clear(home: Path, name: str) -> None:
    """Delete a file in the agent's home, and any link or file that it left in place of a folder above."""
    for folder in reversed(Path(name).parents[:-1]):
        if (home / folder).is_symlink() or (home / folder).is_file():
            (home / folder).unlink()
    disk.remove(home / name)


def _write(home: Path, name: str, data: bytes) -> None:
    _clear(home, name)
    (home / name).parent.mkdir(parents=True, exist_ok=True)
    (home / name).write_bytes(data)
