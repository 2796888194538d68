"""Runs a command in a process that can outlive it, so that paid work does not die with a terminal or an agent.

The process that the user started only stands in: it passes an interrupt on, and ends with the command's status.
This must happen before any thread starts, so the module imports nothing heavy.
"""

from __future__ import annotations

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from sol_kernel.serving.status import Status

_INTERRUPT = b"i"
_STREAMS = (0, 1, 2)


class Caller:
    """The detached process's link to whoever started the command."""

    def __init__(self, link: socket.socket, inherited: list[int]) -> None:
        self._link = link
        self._inherited = inherited
        self._has_answer = threading.Event()
        self._main_thread = threading.get_ident()
        threading.Thread(target=self._listen, name="sol-kernel caller", daemon=True).start()

    def _listen(self) -> None:
        """An interrupt, or the caller's end, interrupts the waiting here."""
        with suppress(OSError):
            self._link.recv(len(_INTERRUPT))
        if not self._has_answer.is_set():
            signal.pthread_kill(self._main_thread, signal.SIGINT)

    def answer(self, status: int) -> None:
        """Give the command its status. It ends once this process has ended, or has left."""
        self._has_answer.set()
        signal.signal(signal.SIGINT, lambda *_: None)  # not SIG_IGN, which a check would inherit
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        with suppress(OSError):
            self._link.sendall(bytes([status]))

    def leave(self) -> None:
        """Let the command end now, and let go of its streams, since whoever reads a pipe waits for every writer."""
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in {*_STREAMS, *self._inherited}:
            os.dup2(nothing, descriptor, inheritable=descriptor in _STREAMS)
        with suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)


def detached(command: Callable[[Caller], None]) -> int:
    """Run `command` in a session of its own, and return the status that it answers with.

    In that process, this call raises SystemExit when `command` returns.
    """
    inherited = _open_descriptors()
    ours, theirs = socket.socketpair()
    sys.stdout.flush()
    go_between = os.fork()
    if go_between:
        theirs.close()
        os.waitpid(go_between, 0)
        return _stand_in(ours)
    ours.close()
    os.setsid()
    if os.fork():  # some agents end all of a command's descendants, and an orphan is not among them
        os._exit(0)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it as ignored
    command(Caller(theirs, inherited))
    raise SystemExit


def _open_descriptors() -> list[int]:
    def is_open(descriptor: int) -> bool:
        with suppress(OSError):  # that of the listing itself is closed by now
            return bool(os.fstat(descriptor))
        return False

    return [descriptor for descriptor in map(int, os.listdir("/dev/fd")) if is_open(descriptor)]


def _stand_in(link: socket.socket) -> int:
    def pass_on(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second interrupt ends this process at once
        with suppress(OSError):
            link.sendall(_INTERRUPT)

    signal.signal(signal.SIGINT, pass_on)
    answer = b""
    with link, suppress(ConnectionError):
        while more := link.recv(1):
            answer += more
    if answer:
        return answer[0]
    print("sol-kernel: its process ended early. `sol-kernel wait` picks up any work that it began.", file=sys.stderr)
    return Status.REFUSED
