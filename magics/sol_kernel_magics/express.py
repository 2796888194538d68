"""Takes a page's requests on the kernel's control channel, which a running cell does not block.

A widget's own messages wait behind the cell. Subshells do not cure that: ipykernel 6 has none, JupyterLab 4.7 leaves
them off for widgets, and ipykernel 7.4 routes a widget's messages back to the shell that last wrote to it.
"""

from __future__ import annotations

import asyncio
import functools
import threading
from collections.abc import Callable
from typing import Any

MESSAGE_TYPE = "sol_kernel_request"


class Express:
    def __init__(self, shell: Any) -> None:
        self.receivers: dict[str, Callable[[dict[str, Any]], None]] = {}  # by the card's token
        self._kernel = shell.kernel
        self._cell = self._kernel.get_parent()  # the request that is running, or None
        self._guard = threading.Lock()
        self._kernel.control_handlers[MESSAGE_TYPE] = self._receive
        shell.events.register("pre_run_cell", lambda _: self._note(self._kernel.get_parent()))
        shell.events.register("post_run_cell", lambda _: self._note(None))

    def _note(self, cell: dict[str, Any] | None) -> None:
        with self._guard:
            self._cell = cell

    def _receive(self, _stream: object, _identities: object, message: dict[str, Any]) -> None:
        request = message["content"]
        if receiver := self.receivers.get(request.get("token")):
            receiver(request)
        asyncio.get_running_loop().call_soon(self._say_if_still_busy)

    def _say_if_still_busy(self) -> None:
        """The kernel announces "idle" after any request. A server might then cull it in the middle of a cell."""
        with self._guard:
            if self._cell:
                busy = {"execution_state": "busy"}
                self._kernel.session.send(self._kernel.iopub_socket, "status", busy, parent=self._cell)


@functools.cache
def express_of(shell: Any) -> Express | None:
    """Return None for a kernel other than ipykernel. The first call must come from a running cell."""
    return Express(shell) if hasattr(shell.kernel, "control_handlers") else None
