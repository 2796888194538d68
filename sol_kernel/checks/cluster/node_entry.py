"""The two functions that a kernel calls on a Dask worker. They need no preload, and raise nothing to be pickled.

Dask cannot stop a running task, and runs one again when it sees fit. So these are called with `Client.run`, which
runs each once, and a request lives only while its kernel asks after it.
"""

from __future__ import annotations

import asyncio
import shutil
import time
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from sol_kernel.base import disk, runtime
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks import failures
from sol_kernel.checks.cluster import messages as m
from sol_kernel.checks.cluster.identity import own_identity
from sol_kernel.checks.cluster.node import Node
from sol_kernel.checks.cluster.visits import Visitor

_KEY_SETTINGS = ("tls_worker_key", "tls_worker_cert", "tls_client_key", "tls_scheduler_key")


class _Ticket:
    """A request that is under way."""

    def __init__(self, work: Coroutine[Any, Any, m.Reply]) -> None:
        self.asked_at = time.monotonic()
        self._failures: list[str] = []
        self._has_news = asyncio.Event()
        with failures.heard_by(self._hear):
            self.task = runtime.spawn(work)
        self.task.add_done_callback(lambda _: self._has_news.set())

    def _hear(self, test: str) -> None:
        self._failures.append(test)
        self._has_news.set()

    async def news(self) -> m.Pending | None:
        """Wait a while for a test to fail. None once the request has ended."""
        self.asked_at = time.monotonic()
        if not self.task.done():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), m.HOLD_SECONDS)
        if self.task.done():
            return None
        pending = m.Pending(failures=tuple(self._failures))
        self._failures.clear()
        self._has_news.clear()
        return pending


_nodes: dict[str, Node] = {}  # by address, since workers can share a process
_tickets: dict[str, _Ticket] = {}


async def greet(backend: str, dask_worker: Any) -> bytes:
    """This node's `Identity`, as JSON. Other releases call it too, so its name and arguments stay as they are."""
    return await asyncio.wrap_future(runtime.submit(_greet(backend, dask_worker)))


async def call(code: str, ticket: str, message: bytes, data: bytes, visitor: Visitor | None, dask_worker: Any) -> bytes:
    """The reply to a request, or `Pending`. `code` is that of the kernel's identity."""
    return await asyncio.wrap_future(runtime.submit(_call(code, ticket, message, data, visitor, dask_worker)))


def _node_of(worker: Any) -> Node:
    if worker.address not in _nodes:
        keys = filter(None, (getattr(worker.security, name) for name in _KEY_SETTINGS))
        files = tuple(Path(key).resolve() for key in keys if "\n" not in key)  # else it is the key itself
        _nodes[worker.address] = Node(Places.current(), threads=worker.state.nthreads, secrets=files)
    return _nodes[worker.address]


async def _greet(backend: str, worker: Any) -> bytes:
    identity = await runtime.offload(own_identity)
    try:
        await _node_of(worker).sandbox(backend)
        if not shutil.which("git"):
            identity = replace(identity, problem="it has no git")
    except Refusal as refusal:
        identity = replace(identity, problem=f"it has no sandbox like this machine's. {refusal.problem}")
    except OSError as error:
        identity = replace(identity, problem=f"it cannot set up its cache or its sandbox: {error}")
    return disk.encode(identity).encode()


async def _call(code: str, name: str, message: bytes, data: bytes, visitor: Visitor | None, worker: Any) -> bytes:
    try:
        if code != own_identity().code:
            raise ValueError("it has another build of sol-kernel by now")
        reply = await _answer(name, m.decode_request(message), data, visitor, _node_of(worker))
    except Exception as error:
        runtime.log.exception("A kernel's request failed.")
        reply = m.Failed(why=error.problem if isinstance(error, Refusal) else f"{type(error).__name__}: {error}")
    return m.encode(reply)


async def _answer(name: str, request: m.Request, data: bytes, visitor: Visitor | None, node: Node) -> m.Reply:
    if isinstance(request, m.Cancel):
        if cancelled := _tickets.pop(name, None):
            await runtime.stop(cancelled.task)
        return m.Done()
    if not isinstance(request, m.Poll):
        _tickets[name] = _Ticket(node.serve(request, data, visitor))
        runtime.spawn(_end_when_forsaken(name))
    ticket = _tickets.get(name)
    if ticket and (pending := await ticket.news()):
        return pending
    if not ticket or ticket.task.cancelled():
        return m.Failed(why="it gave the work up, since it had not heard from this kernel")
    _tickets.pop(name, None)
    return ticket.task.result()


async def _end_when_forsaken(name: str) -> None:
    """A kernel that died or was cut off cannot cancel."""
    while name in _tickets:
        left = _tickets[name].asked_at + m.LEASE_SECONDS - time.monotonic()
        if left <= 0:
            await runtime.stop(_tickets.pop(name).task)
        await asyncio.sleep(left)
