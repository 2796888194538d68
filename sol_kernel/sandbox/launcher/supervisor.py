"""Answers the system calls that the seccomp filter stops."""

from __future__ import annotations

import errno
import fcntl
import os
import select
import struct
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from .caller import Caller, Gone
from .seccomp import Descriptor, Handler, Reply, Rule, Slow
from .syscalls import NUMBERS

_RECEIVE = 0xC0502100
_SEND = 0xC0182101
_SET_FLAGS = 0x40082104
_SYNC_WAKE_UP = 1  # Linux 6.6: the caller and the supervisor hand the processor to each other
_CONTINUE = 1
_NOTIFICATION = struct.Struct("QI4xi12x6Q")  # its id, the thread, the call's number, and the arguments
_RESPONSE = struct.Struct("QqiI")  # the id, a result, a negative errno, and flags


class Supervisor:
    def __init__(self, listener: int, rules: Iterable[Rule]) -> None:
        self._listener = listener
        self._names = {number: name for name, number in NUMBERS.items()}
        self._handlers: dict[str, list[Handler]] = {}
        for rule in rules:
            handlers = self._handlers.setdefault(rule.call, [])
            if callable(rule.action) and rule.action not in handlers:
                handlers.append(rule.action)
        # Before Linux 5.19 a signal can interrupt a call that we have already made. The thread then asks again.
        self._undelivered: dict[int, tuple[Caller, int | Descriptor]] = {}

    def serve(self) -> None:
        """Returns once no confined process is left, on kernels that tell. On others it waits for ever."""
        with suppress(OSError):
            fcntl.ioctl(self._listener, _SET_FLAGS, _SYNC_WAKE_UP)
        hang_up = select.poll()
        hang_up.register(self._listener, select.POLLHUP)
        while True:
            notification = bytearray(_NOTIFICATION.size)
            try:
                fcntl.ioctl(self._listener, _RECEIVE, notification)
            except (FileNotFoundError, InterruptedError):  # the call was withdrawn
                if hang_up.poll(0):
                    return
                continue
            ticket, thread, number, *args = _NOTIFICATION.unpack(notification)
            caller = Caller(listener=self._listener, ticket=ticket, thread=thread, call=self._names[number], args=args)
            self._answer(caller, self._decide)

    def _decide(self, caller: Caller) -> Reply:
        if caller.thread in self._undelivered:
            earlier, kept = self._undelivered.pop(caller.thread)
            if caller.repeats(earlier):
                return kept
            if isinstance(kept, Descriptor):
                os.close(kept.fd)
        for handler in self._handlers[caller.call]:
            reply = handler(caller)
            if reply is not None:
                return reply
        return None

    def _answer(self, caller: Caller, decide: Callable[[Caller], Reply]) -> None:
        try:
            reply = decide(caller)
        except Gone:
            return
        except OSError as error:
            reply = -(error.errno or errno.EACCES)
        if isinstance(reply, Slow):
            result = reply.result
            threading.Thread(target=self._answer, args=(caller, lambda _: result()), daemon=True).start()
            return
        try:
            self._deliver(caller, reply)
        except Gone:
            if reply is not None:
                self._undelivered[caller.thread] = (caller, reply)

    def _deliver(self, caller: Caller, reply: int | Descriptor | None) -> None:
        """A negative reply is an errno. Raises Gone."""
        if isinstance(reply, Descriptor):
            try:
                caller.give(reply.fd, close_on_exec=reply.close_on_exec, as_result=True)
            except OSError:
                self._deliver(caller, -errno.EMFILE)
            os.close(reply.fd)
            return
        if reply is None:
            response = _RESPONSE.pack(caller.ticket, 0, 0, _CONTINUE)
        else:
            response = _RESPONSE.pack(caller.ticket, max(reply, 0), min(reply, 0), 0)
        try:
            fcntl.ioctl(self._listener, _SEND, response)
        except FileNotFoundError:
            raise Gone from None
