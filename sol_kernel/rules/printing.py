"""Sends what a rule prints to the log. It would land in whichever cell runs, or amid a command's JSON."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from sol_kernel.base.runtime import log

_STREAMS = ("stdout", "stderr")

_in_a_rule: ContextVar[bool] = ContextVar("in_a_rule", default=False)
_guard = threading.Lock()
_users: list[object] = []


class _Diverted:
    """Stands in for a stream. Every other thread and task writes through it."""

    def __init__(self, stream: Any) -> None:
        self.diverted_stream = stream

    def write(self, text: str) -> Any:
        if not _in_a_rule.get():
            return self.diverted_stream.write(text)
        token = _in_a_rule.set(False)  # the log may itself write to this stream
        try:
            if text.strip():
                log.info("A rule printed: %s", text.rstrip())
        finally:
            _in_a_rule.reset(token)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.diverted_stream, name)


# Python 3.11's `print` holds no reference to its stream, so a stand-in must outlive any call that is under way.
_stand_ins: dict[int, _Diverted] = {}


@contextmanager
def to_the_log() -> Iterator[None]:
    user = object()
    with _guard:
        _users.append(user)
        for name in _STREAMS:
            stream = getattr(sys, name)
            if stream is not None and not isinstance(stream, _Diverted):
                setattr(sys, name, _stand_ins.setdefault(id(stream), _Diverted(stream)))
    token = _in_a_rule.set(True)
    try:
        yield
    finally:
        _in_a_rule.reset(token)
        with _guard:
            _users.remove(user)
            for name in _STREAMS:
                stream = getattr(sys, name)
                if not _users and isinstance(stream, _Diverted):
                    setattr(sys, name, stream.diverted_stream)
