"""A node, as the kernel knows it: whether it is fit, how busy it is, and how to ask it something."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec

from sol_kernel.base import runtime
from sol_kernel.base.fence import one_line
from sol_kernel.checks.cluster import messages as m
from sol_kernel.checks.cluster import node_entry
from sol_kernel.checks.cluster.addresses import parse_address
from sol_kernel.checks.cluster.identity import Identity, own_identity, why_unlike
from sol_kernel.checks.cluster.link import Link, Listed, Lost, NotInstalled
from sol_kernel.checks.cluster.visits import Visitor

_GREETING_SECONDS = 60  # it imports sol-kernel, and runs the probe
_ANSWER_SECONDS = 15
_SLOWEST_BYTES_A_SECOND = 100_000
_CANCEL_SECONDS = 5
_RETRY_UNFIT_SECONDS = 60
_LONGEST_NAME = 80


class Peer:
    def __init__(self, link: Link, listed: Listed) -> None:
        self._link = link
        self._address = listed.address
        self.name = one_line(listed.name, _LONGEST_NAME)
        self.threads = listed.threads
        self.running = 0
        self.last_used = 0.0
        self.supplying = asyncio.Lock()  # so that jobs which lack the same thing send it once
        self.deliveries = 0
        self.surveyed: set[str] = set()  # the sites that it can serve
        self._backends: set[str] = set()  # those that passed the probe there
        self._unfit: dict[str, tuple[str, float]] = {}  # by site, or "" for all: why, and until when
        self._failure: str | None = None  # stands until it answers a greeting
        self._greeting: asyncio.Task[None] | None = None

    def problem(self, site: str) -> str | None:
        """Why it gets no job of this site for now."""
        return self._failure or self._why_unfit("") or self._why_unfit(site)

    def _why_unfit(self, site: str) -> str | None:
        why, until = self._unfit.get(site, (None, 0))
        return why if time.monotonic() < until else None

    @property
    def has_failed(self) -> bool:
        return self._failure is not None

    @property
    def is_safe_to_call(self) -> bool:
        address = parse_address(self._address)
        return bool(address and address.is_safe)

    def note_failure(self, why: str) -> None:
        self._backends.clear()  # it may come back as another installation
        self._failure = why

    def note_unfit(self, why: str, site: str = "") -> None:
        self.surveyed.discard(site)
        self._unfit[site] = (why, time.monotonic() + _RETRY_UNFIT_SECONDS)

    def reconsider(self) -> None:
        self._unfit.clear()

    def is_proven(self, backend: str) -> bool:
        return backend in self._backends

    def greet(self, backend: str) -> asyncio.Task[None] | None:
        """Start to find out whether it is fit, and return that task. None if it is known."""
        if self.is_proven(backend) or self._why_unfit(""):
            return None
        if not self._greeting or self._greeting.done():
            self._greeting = runtime.spawn(self._greet(backend))
        return self._greeting

    async def _greet(self, backend: str) -> None:
        if not self.is_safe_to_call:
            self.note_unfit(f"it listens at {self._address}, and beyond loopback only TLS is accepted")
            return
        wait = _ANSWER_SECONDS if self._failure else _GREETING_SECONDS
        try:
            answer = await self._link.call(self._address, node_entry.greet, backend, wait=wait)
            why = await runtime.offload(why_unlike, msgspec.json.decode(answer, type=Identity))
        except (NotInstalled, msgspec.DecodeError) as error:
            why = str(error)
        except Lost as error:
            self.note_failure(str(error))
            return
        self._failure = None
        if why:
            self.note_unfit(why)
        else:
            self._backends.add(backend)

    async def ask(
        self,
        request: m.Request,
        data: bytes = b"",
        *,
        heard: Callable[[Sequence[str]], None] | None = None,
        visitor: Visitor | None = None,
    ) -> m.Reply:
        """The node's reply, however long it works on it. `heard` is told of tests that fail meanwhile.

        Raises Lost. If cancelled, the node's work ends first.
        """
        ticket = secrets.token_hex(8)
        sending = runtime.spawn(self._send(ticket, request, data, visitor))
        try:
            reply = await asyncio.shield(sending)
            while isinstance(reply, m.Pending):
                if heard:
                    heard(reply.failures)
                reply = await self._send(ticket, m.Poll())
        except asyncio.CancelledError:
            await asyncio.wait([runtime.spawn(self._cancel(ticket, sending))])
            raise
        if isinstance(reply, m.Failed):
            raise Lost(f"it failed ({reply.why})")
        return reply

    async def _cancel(self, ticket: str, sending: asyncio.Task[m.Reply]) -> None:
        """A cancellation can overtake its request, so it is repeated. If none arrives, the lease ends the work."""
        with suppress(Lost, TimeoutError):
            async with asyncio.timeout(_CANCEL_SECONDS):
                while True:
                    has_arrived = sending.done()
                    await self._send(ticket, m.Cancel())
                    if has_arrived:
                        return
                    await asyncio.wait([sending], timeout=m.HOLD_SECONDS)

    async def _send(
        self, ticket: str, request: m.Request, data: bytes = b"", visitor: Visitor | None = None
    ) -> m.Reply:
        is_large = isinstance(request, m.Offer)
        message = await runtime.offload(m.encode, request) if is_large else m.encode(request)
        wait = _ANSWER_SECONDS + (len(message) + len(data)) / _SLOWEST_BYTES_A_SECOND
        code = own_identity().code
        answer = await self._link.call(self._address, node_entry.call, code, ticket, message, data, visitor, wait=wait)
        try:
            return m.decode_reply(answer)
        except ValueError as error:
            raise Lost("its answer is malformed") from error
