"""Forks the kernel, and drives it through jupyter_client for the host.

The host writes `{"code": ..., "number": ..., "is_cell": ...}` or `{"interrupt": true}`, one to a line. It reads one
line when the kernel is ready, and one for each piece of code. The relay is a process of its own, so it still answers
when the kernel hangs or dies.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import sys
import tempfile
import time
import traceback
from typing import Any, Iterator, NoReturn, Sequence

import zmq
from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.connect import write_connection_file

from . import kernel
from .outputs import Outputs

GRACE_SECONDS = 5  # for a cell to stop, once it is interrupted
_CHUNK_BYTES = 1 << 20
_BUSY_POLL_MILLISECONDS = 50
_IDLE_POLL_MILLISECONDS = 1000
_RECONNECT_MILLISECONDS = 10
_GREETING_SECONDS = 0.05
_REPLY_SECONDS = 1  # it is sent before the kernel goes idle, but on another socket
_MESSAGES_AT_ONCE = 200  # so that a flood does not keep an interrupt waiting
_KILLED_BY_SIGNAL = 128  # plus its number, as a shell reports it
_STDIN = 0


def main(*, way: str, root: str, import_path: Sequence[str]) -> NoReturn:
    to_host = os.fdopen(os.dup(1), "w", encoding="ascii")
    folder = tempfile.mkdtemp(prefix="k")
    connection_file = os.path.join(folder, "kernel.json")
    key = os.urandom(16).hex().encode()
    write_connection_file(connection_file, transport="ipc", ip=os.path.join(folder, "s"), key=key)
    client = BlockingKernelClient(connection_file=connection_file)
    client.load_connection_file()
    printed, printing = os.pipe()
    pid = os.fork()  # after the imports, which both need, and before any thread
    if not pid:
        to_host.close()
        os.close(printed)
        _become_the_kernel(connection_file, printing, root=root, import_path=import_path)
    os.close(printing)
    relay = _Relay(client, pid, printed)
    for reply in relay.replies({"way": way, "version": sys.version_info[:2]}):
        print(json.dumps(reply), file=to_host, flush=True)
    os._exit(0)


def _become_the_kernel(connection_file: str, printing: int, *, root: str, import_path: Sequence[str]) -> NoReturn:
    try:
        os.setpgid(0, 0)  # an interrupt then reaches the programs that a cell started, and not the relay
        os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN)
        os.dup2(printing, 1)
        os.dup2(printing, 2)
        kernel.serve(connection_file, root=root, import_path=import_path)
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
        os._exit(1)
    os._exit(0)


class _Relay:
    def __init__(self, client: BlockingKernelClient, pid: int, printed: int) -> None:
        self._client = client
        self._pid = pid
        self._printed = printed
        self._outputs = Outputs()
        self._from_host = b""
        self._requests: list[dict[str, Any]] = []
        self._exit_status: int | None = None
        self._awaited = ""  # the id of the request that the kernel is to finish
        self._has_heard = False
        self._has_begun = False
        self._is_interrupted = False
        os.set_blocking(printed, False)
        client.context.setsockopt(zmq.RECONNECT_IVL, _RECONNECT_MILLISECONDS)
        client.start_channels(stdin=False, hb=False, control=False)
        self._poller = zmq.Poller()
        for source in (_STDIN, printed, client.iopub_channel.socket):
            self._poller.register(source, zmq.POLLIN)

    def replies(self, about: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Yields what the host is told, until the kernel has ended."""
        status = self._greet()
        yield {**self._reply(0, status), **about}
        while status not in ("died", "killed"):
            while not self._requests:
                self._listen(_IDLE_POLL_MILLISECONDS)
                if not self._is_alive():
                    return
            request = self._requests.pop(0)
            status = self._execute(request["code"], is_cell=request["is_cell"])
            yield self._reply(request["number"], status)

    def _reply(self, number: int, status: str) -> dict[str, Any]:
        self._read_printed()
        outputs = self._outputs
        self._outputs = Outputs()
        return {"number": number, "status": status, "exit_status": self._exit_status, **outputs.as_data()}

    def _greet(self) -> str:
        """Ask until an answer is broadcast, since a subscriber misses all that is sent before it has joined."""
        while self._is_alive():
            self._awaited = self._client.kernel_info()
            while self._is_alive() and not self._kernel_reply(_GREETING_SECONDS):
                self._read_printed()
            self._listen(_BUSY_POLL_MILLISECONDS)
            if self._has_heard:
                return "ok"
        return "died"

    def _execute(self, code: str, *, is_cell: bool) -> str:
        request = self._client.execute(code, store_history=is_cell, allow_stdin=False, stop_on_error=False)
        self._awaited = request
        self._has_begun = False
        deadline = None
        is_signalled = False
        while self._awaited:
            self._listen(_BUSY_POLL_MILLISECONDS)
            if not self._is_alive():
                self._read_messages()
                return "died"
            if self._is_interrupted:
                deadline = deadline or time.monotonic() + GRACE_SECONDS
                if self._has_begun and not is_signalled:  # until then the kernel ignores the signal
                    self._signal(signal.SIGINT)
                    is_signalled = True
                if time.monotonic() > deadline:
                    self._signal(signal.SIGKILL)
                    return "killed"
        self._awaited = request
        return self._status_of(self._kernel_reply(_REPLY_SECONDS) or {})

    def _status_of(self, reply: dict[str, Any]) -> str:
        for payload in reply.get("payload", ()):
            if payload.get("source") == "page":  # as from `name?`
                self._outputs.show(payload["data"])
            elif payload.get("source") == "ask_exit" and not payload.get("keepkernel"):
                self._exit_status = 0
                return "died"
        if reply.get("status") == "ok":
            return "ok"
        return "interrupted" if self._is_interrupted else "error"

    def _kernel_reply(self, seconds: float) -> dict[str, Any] | None:
        """The content of the reply to the awaited request. None if it does not come in time."""
        with contextlib.suppress(queue.Empty):
            while True:
                message = self._client.shell_channel.get_msg(timeout=seconds)
                if message["parent_header"].get("msg_id") == self._awaited:
                    return dict(message["content"])
        return None

    def _listen(self, milliseconds: int) -> None:
        ready = dict(self._poller.poll(milliseconds))
        if _STDIN in ready:
            self._read_host()
        self._read_messages()
        self._read_printed()

    def _read_host(self) -> None:
        data = os.read(_STDIN, _CHUNK_BYTES)
        if not data:
            self._signal(signal.SIGKILL)
            os._exit(0)
        *lines, self._from_host = (self._from_host + data).split(b"\n")
        for request in map(json.loads, lines):
            self._is_interrupted = "interrupt" in request  # one that came too late does not stop the next cell
            if not self._is_interrupted:
                self._requests.append(request)

    def _read_messages(self) -> None:
        for _ in range(_MESSAGES_AT_ONCE):
            try:
                message = self._client.iopub_channel.get_msg(timeout=0)
            except queue.Empty:
                return
            self._outputs.take(message["msg_type"], message["content"])
            self._has_heard = True
            if message["parent_header"].get("msg_id") != self._awaited:
                continue
            if message["msg_type"] == "execute_input":
                self._has_begun = True
            elif message["content"].get("execution_state") == "idle":
                self._awaited = ""

    def _read_printed(self) -> None:
        """Take what was written straight to the descriptors, as by C code or another program."""
        with contextlib.suppress(BlockingIOError, KeyError):
            data = os.read(self._printed, _CHUNK_BYTES)
            self._outputs.write_bytes(data)
            if not data:
                self._poller.unregister(self._printed)

    def _is_alive(self) -> bool:
        if self._exit_status is None:
            pid, status = os.waitpid(self._pid, os.WNOHANG)
            if pid and os.WIFSIGNALED(status):
                self._exit_status = _KILLED_BY_SIGNAL + os.WTERMSIG(status)
            elif pid:
                self._exit_status = os.WEXITSTATUS(status)
        return self._exit_status is None

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._pid, number)
