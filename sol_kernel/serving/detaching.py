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
from collections.abc import Callable, Iterable
from contextlib import suppress

from sol_kernel.serving.status import Status

_INTERRUPT = b"i"
_STREAMS = (0, 1, 2)
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
_SECONDS_TO_END = 10  # after one of those, the stand-in waits this long for the work to be stopped or left


class Caller:
    """The detached process's link to whoever started the command."""

    def __init__(self, link: socket.socket, inherited: list[int]) -> None:
        self._link = link
        self._inherited = inherited
        self.has_interrupted = False  # or has ended
        self._has_answer = threading.Event()
        self._main_thread = threading.get_ident()
        threading.Thread(target=self._listen, name="sol-kernel caller", daemon=True).start()

    def _listen(self) -> None:
        """An interrupt, or the caller's end, interrupts the waiting here."""
        with suppress(OSError):
            self._link.recv(len(_INTERRUPT))
        if not self._has_answer.is_set():
            self.has_interrupted = True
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


def _say_that_it_ended() -> None:
    print("sol-kernel: its process ended early. `sol-kernel wait` picks up any work that it began.", file=sys.stderr)


def detached(command: Callable[[Caller], None], *, on_silence: Callable[[], None] = _say_that_it_ended) -> int:
    """Run `command` in a session of its own, and return the status that it answers with.

    In that process, this call raises SystemExit when `command` returns. If that process ends with no answer, this
    one calls `on_silence`.
    """
    inherited = _open_descriptors()
    ours, theirs = socket.socketpair()
    sys.stdout.flush()
    # Until each process has its own handler, an interrupt would be raised in both.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    go_between = os.fork()
    if go_between:
        theirs.close()
        with suppress(ChildProcessError):  # SIGCHLD was inherited as ignored
            os.waitpid(go_between, 0)
        status = _stand_in(ours, mask)
        if status is None:
            on_silence()
        return Status.REFUSED if status is None else status
    ours.close()
    os.setsid()
    if os.fork():  # some agents end all of a command's descendants, and an orphan is not among them
        os._exit(0)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it as ignored
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        command(Caller(theirs, inherited))
    except KeyboardInterrupt:  # it came before the command was ready for one
        with suppress(OSError):
            theirs.sendall(bytes([Status.INTERRUPTED]))
    raise SystemExit


def _open_descriptors() -> list[int]:
    def is_open(descriptor: int) -> bool:
        with suppress(OSError):  # that of the listing itself is closed by now
            return bool(os.fstat(descriptor))
        return False

    return [descriptor for descriptor in map(int, os.listdir("/dev/fd")) if is_open(descriptor)]


def _stand_in(link: socket.socket, mask: Iterable[int]) -> int | None:
    """Return the answer, or None if there is none. After SIGTERM or a hang-up, this process ends by that signal."""
    ended_by: list[int] = []

    def end(*_: object) -> None:
        signal.raise_signal(ended_by[0])

    def pass_on(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one ends this process at once
        if number in _ENDING_SIGNALS:
            ended_by.append(number)
            signal.signal(signal.SIGALRM, end)
            signal.alarm(_SECONDS_TO_END)
        with suppress(OSError):
            link.sendall(_INTERRUPT)

    signal.signal(signal.SIGINT, pass_on)
    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, pass_on)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    answer = b""
    with link, suppress(ConnectionError):
        while more := link.recv(1):
            answer += more
    if ended_by:
        end()
    return answer[0] if answer else None
