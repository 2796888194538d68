"""The connection to a Dask scheduler. Nothing else imports Dask, and this does so only when it connects."""

from __future__ import annotations

import asyncio
import functools
import importlib
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sol_kernel.base import runtime
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.cluster.addresses import parse_address
from sol_kernel.domain.config import ClusterSettings

_CONNECT_SECONDS = 5
_ROSTER_SECONDS = 10
_CLOSE_SECONDS = 2
_IMPORT_ERRORS = ("ModuleNotFoundError(", "ImportError(")  # as the scheduler words a worker's failure to unpickle
_INSTALL = "Install it with `pip install 'sol-kernel[cluster]'`, or remove [cluster] from config.toml."
_TLS_SETTINGS = {"ca_file": "tls_ca_file", "cert": "tls_client_cert", "key": "tls_client_key"}  # ours, and Dask's


class Lost(Exception):
    """The scheduler or a node did not answer as it should. The message says how."""


class NotInstalled(Lost):
    """A node cannot import sol-kernel, or has a release with no code for nodes."""


@dataclass(frozen=True, kw_only=True)
class Listed:
    """One of Dask's workers, as the scheduler describes it."""

    address: str
    name: str
    threads: int


@dataclass(frozen=True, kw_only=True)
class Roster:
    workers: list[Listed]
    ports: set[int]  # of the scheduler, the workers, their nannies and all their dashboards


class Link:
    """Connects at first use, and again after a failure."""

    def __init__(self, settings: ClusterSettings) -> None:
        """Raises a Refusal for an address that may not be used."""
        address = parse_address(settings.scheduler)
        if not address:
            problem = f"cluster.scheduler is {settings.scheduler!r}, which is no tcp:// or tls:// address."
            remedy = 'Write it like "tls://HOST:8786" or "tcp://127.0.0.1:8786", with no space and a port up to 65535.'
            raise Refusal(RefusalCode.CONFIG_INVALID, problem, remedy)
        if not address.is_safe:
            problem = f"cluster.scheduler is {address}, but beyond loopback only TLS is accepted."
            raise Refusal(RefusalCode.CONFIG_INVALID, problem, "Use tls://, with ca_file, cert and key in [cluster].")
        self.address = address
        self._settings = settings
        self._client: Any = None
        self._connecting = asyncio.Lock()

    async def key_file(self) -> Path | None:
        """The file with the kernel's private key. Raises a Refusal if Dask, or what TLS needs, is missing."""
        security = await runtime.offload(self._security)
        key = security.tls_client_key or security.tls_client_cert
        return Path(key).resolve() if key and "\n" not in key else None

    def _security(self) -> Any:
        """What [cluster] does not set comes from Dask's own configuration."""
        named = {theirs: getattr(self._settings, ours) for ours, theirs in _TLS_SETTINGS.items()}
        files = {setting: os.path.expanduser(file) for setting, file in named.items() if file}
        is_tls = self.address.scheme == "tls"
        for file in files.values():
            if not os.path.isabs(file) or not os.path.isfile(file):
                problem = f"[cluster] names {file}, which is not the full path of a file."
                raise Refusal(RefusalCode.CONFIG_INVALID, problem, "Fix config.toml.")
        if files and not is_tls:
            problem = f"[cluster] has settings for TLS, but its scheduler is {self.address}."
            raise Refusal(RefusalCode.CONFIG_INVALID, problem, "Write the address with tls://.")
        security = _dask().Security(require_encryption=is_tls, **files)
        if is_tls and not (security.tls_ca_file and security.tls_client_cert):
            problem = f"{self.address} needs a certificate authority, and a certificate for this kernel."
            raise Refusal(RefusalCode.CONFIG_INVALID, problem, "Set ca_file, cert and key under [cluster].")
        return security

    async def _connected(self) -> Any:
        async with self._connecting:
            if self._client is not None and self._client.status != "running":
                await self.close()
            if self._client is None:
                security = await runtime.offload(self._security)
                self._client = _client_class()(
                    str(self.address),
                    name="sol-kernel",
                    asynchronous=True,
                    set_as_default=False,
                    security=security,
                    timeout=_CONNECT_SECONDS,
                )
                async with asyncio.timeout(_ROSTER_SECONDS):  # Dask's own limit does not cover its handshake
                    await self._client
            return self._client

    async def roster(self) -> Roster:
        """Raises Lost if the scheduler does not answer, even to a new connection."""
        if self._client is not None:
            with suppress(Lost):
                return await self._roster()
        return await self._roster()

    async def _roster(self) -> Roster:
        try:
            client = await self._connected()
            async with asyncio.timeout(_ROSTER_SECONDS):
                identity = await client.scheduler.identity(n_workers=-1)
        except Refusal:
            raise
        except Exception as error:  # Dask raises many kinds
            await self.close()
            raise Lost(f"the scheduler at {self.address} does not answer ({_cause(error)})") from error
        ports = {self.address.port, *identity["services"].values()}
        addresses = [identity["address"]]
        workers = []
        for address, worker in identity["workers"].items():
            ports.update(worker["services"].values())
            addresses += [address, worker["nanny"] or ""]
            workers.append(Listed(address=address, name=str(worker["name"]), threads=worker["nthreads"]))
        ports.update(parsed.port for parsed in map(parse_address, addresses) if parsed)
        return Roster(workers=workers, ports=ports)

    async def call(self, worker: str, function: Callable[..., Awaitable[bytes]], *args: object, wait: float) -> bytes:
        """Run a function of `node_entry` on one worker, at most once. Raises Lost."""
        client = self._client
        if client is None or client.status != "running":
            raise Lost("the link to the scheduler is down")
        try:
            async with asyncio.timeout(wait):
                answers = await client.run(function, *args, workers=[worker])
            return bytes(answers[worker])
        except Exception as error:
            if isinstance(error, ImportError) or str(error).startswith(_IMPORT_ERRORS):
                raise NotInstalled(f"this version of sol-kernel is not installed there: {error}") from error
            raise Lost(f"it does not answer ({_cause(error)})") from error

    async def close(self) -> None:
        client = self._client
        self._client = None
        if client is not None:
            with suppress(Exception):  # the scheduler may be gone
                await client.close(timeout=_CLOSE_SECONDS)


def _dask() -> Any:
    try:
        return importlib.import_module("distributed")
    except ImportError:
        problem = "config.toml has [cluster], which needs the `cluster` extra, and Dask distributed is not installed."
        raise Refusal(RefusalCode.CONFIG_INVALID, problem, _INSTALL) from None


@functools.cache
def _client_class() -> Any:
    class QuietClient(_dask().Client):  # type: ignore[misc]
        _default_event_handlers: dict[str, Any] = {}  # Dask's would print here what others' tasks print there

        async def _reconnect(self) -> None:
            """Dask's own attempts would log tracebacks into a cell. The link makes a new client instead."""
            self.scheduler_comm = None

    return QuietClient


def _cause(error: BaseException) -> str:
    while error.__cause__ and not isinstance(error, TimeoutError):
        error = error.__cause__
    return "timed out" if isinstance(error, TimeoutError) else f"{type(error).__name__}: {error}"
