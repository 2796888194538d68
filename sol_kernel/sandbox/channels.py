"""The sockets between the kernel and a back end's command: one for its status, and one for its ports."""

from __future__ import annotations

import asyncio
import json
import socket
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

from sol_kernel.base import runtime
from sol_kernel.sandbox.launcher import linux
from sol_kernel.sandbox.protocol import Channel
from sol_kernel.sandbox.proxy import serving, splice

_STATUS_BYTES = 4096
_ANSWER_SECONDS = 1
_MAX_PORTS = 128  # each takes two listeners


class Channels:
    """The channels that a back end asks for. `stack` closes them."""

    def __init__(self, stack: AsyncExitStack) -> None:
        self._stack = stack
        self.ours: dict[Channel, socket.socket] = {}
        self.theirs: list[socket.socket] = []

    def open(self, channel: Channel) -> int:
        """Returns the descriptor that the back end's command inherits."""
        ours, theirs = socket.socketpair()
        self.ours[channel] = self._stack.enter_context(ours)
        self.theirs.append(self._stack.enter_context(theirs))
        return theirs.fileno()


class Status:
    """Reads the status channel, which carries one JSON object a line, as bubblewrap's --json-status-fd does."""

    def __init__(self, channel: socket.socket) -> None:
        channel.setblocking(False)
        self._channel = channel
        self._received = b""
        self.came_up = False
        self.init_pidfd: int | None = None  # for the first process of its PID namespace, which ends last

    async def wait_for_start(self, plan: str) -> None:
        """Send the plan, if there is one. Returns once the back end has come up, or has ended without a word."""
        loop = asyncio.get_running_loop()
        with suppress(ConnectionError):
            if plan:
                await loop.sock_sendall(self._channel, f"{plan}\n".encode())
            while b"\n" not in self._received and (chunk := await loop.sock_recv(self._channel, _STATUS_BYTES)):
                self._received += chunk
        self.came_up = bool(self._received)
        pid = self._field("child-pid")
        if pid is not None:
            with suppress(OSError):  # it has ended already
                self.init_pidfd = linux.pidfd_open(pid)

    def temp_folder(self) -> Path | None:
        """The program's temp folder, if the back end made one outside the run's folder."""
        temp = self._field("temp")
        return Path(temp) if temp else None

    def has_exit_code(self) -> bool:
        """Whether the program's exit was reported. Ask once the back end's command has ended."""
        with suppress(OSError):
            self._received += self._channel.recv(_STATUS_BYTES)
        return self._field("exit-code") is not None

    def _field(self, name: str) -> Any:
        for line in self._received.splitlines():
            with suppress(ValueError, LookupError):
                return json.loads(line)[name]
        return None


async def forward_ports(channel: socket.socket) -> None:
    """Join each listener inside the sandbox to the same port on the host's loopback, until cancelled."""
    _, listeners, _, _ = await runtime.offload(socket.recv_fds, channel, 1, _MAX_PORTS)
    async with AsyncExitStack() as stack:
        for fd in listeners:
            await stack.enter_async_context(serving(_join_to_host, socket.socket(fileno=fd)))
        await asyncio.Event().wait()


async def _join_to_host(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    port = writer.get_extra_info("sockname")[1]
    try:
        host = await asyncio.open_connection("127.0.0.1", port)
    except ConnectionRefusedError:  # a server on "localhost" may have only this address
        host = await asyncio.open_connection("::1", port)
    await splice((reader, writer), host)


def answers(port: int) -> bool:
    """Whether a server on the host's loopback takes a connection at this port. It must be a listed one."""
    for address in ("127.0.0.1", "::1"):
        with suppress(OSError), socket.create_connection((address, port), _ANSWER_SECONDS):
            return True
    return False
