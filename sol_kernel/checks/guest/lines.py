"""An observer that reports which of the changed statements run."""

from __future__ import annotations

import dis
import functools
import itertools
import os
import sys
import threading
from time import monotonic
from types import CodeType, FrameType
from typing import Any

from . import report

_MONITORING_TOOL = 4  # no well-known tool has this number
_EVENTS_BETWEEN_LOOKS = 1000
_line_events = itertools.count(1)
_waiting: dict[str, dict[int, str]] = {}  # by file and line: the name of the statement there, until it has run
_by_spelling: dict[str, dict[int, str]] = {}  # the same, by each name that code gives its file
_time: dict[str, Any] = {}
_lines_of: dict[str, range] = {}  # by the statement's name
_lines_of_code: dict[tuple[str, CodeType], frozenset[int]] = {}  # its changed lines, so that other code runs untraced


def start(settings: dict[str, Any], root: str) -> None:
    """`statements` has, for each file, the first and last line of each statement.

    With `seconds`, pytest stops once all have run, or the tests have taken that long.
    """
    _time["allowed"] = settings["seconds"]
    for path, spans in settings["statements"].items():
        in_file = _waiting.setdefault(os.path.realpath(os.path.join(root, path)), {})
        for first, last in spans:
            name = f"{path}:{first}"
            _lines_of[name] = range(first, last + 1)
            in_file.update(dict.fromkeys(_lines_of[name], name))
    report("lines", "started")
    monitoring = getattr(sys, "monitoring", None)  # from Python 3.12, and far quicker than tracing
    if monitoring:
        monitoring.use_tool_id(_MONITORING_TOOL, "sol-kernel")
        monitoring.register_callback(_MONITORING_TOOL, monitoring.events.LINE, _monitor)
        monitoring.set_events(_MONITORING_TOOL, monitoring.events.LINE)
    else:
        _trace()
        sys.meta_path.insert(0, _TraceAgain())


class _TraceAgain:
    """`coverage run` takes the one place for a tracer before it starts the tests. Take it back as each module loads."""

    def find_spec(self, *_: object, **__: object) -> None:
        _trace()


def _waiting_in(filename: str) -> dict[int, str]:
    if filename not in _by_spelling:
        _by_spelling[filename] = _waiting.get(os.path.realpath(filename), {})
    return _by_spelling[filename]


def _ran(filename: str, line: int) -> None:
    waiting = _waiting_in(filename)
    name = waiting.get(line)
    if name:
        for number in _lines_of[name]:
            waiting.pop(number, None)
        report("lines", name)
        if not any(_waiting.values()) and sys.gettrace() is _trace_call:
            sys.settrace(None)  # the rest of the run need not pay for it


def _monitor(code: CodeType, line: int) -> object:
    _ran(code.co_filename, line)
    return vars(sys)["monitoring"].DISABLE


def _trace() -> None:
    if not hasattr(sys, "monitoring") and any(_waiting.values()):
        threading.settrace(_trace_call)
        sys.settrace(_trace_call)


def _trace_call(frame: FrameType, _event: str, _argument: object) -> Any:
    code = frame.f_code
    waiting = _by_spelling.get(code.co_filename)  # this runs at every call of the process, so it makes none itself
    if waiting is None:
        waiting = _waiting_in(code.co_filename)
    if not waiting:
        return None
    key = (code.co_filename, code)  # code objects of two files can be equal
    if key not in _lines_of_code:
        _lines_of_code[key] = frozenset(line for _, line in dis.findlinestarts(code) if line in waiting)
    return None if waiting.keys().isdisjoint(_lines_of_code[key]) else _trace_line


def _trace_line(frame: FrameType, event: str, _argument: object) -> Any:
    if event == "line":
        code = frame.f_code
        _ran(code.co_filename, frame.f_lineno)
        if next(_line_events) % _EVENTS_BETWEEN_LOOKS == 0:
            ahead = _lines_ahead(code.co_filename, code, frame.f_lasti)
            if _waiting_in(code.co_filename).keys().isdisjoint(ahead):
                frame.f_trace_lines = False  # a long loop need not pay for a line that it has left behind
    return _trace_line


@functools.lru_cache(maxsize=1024)
def _lines_ahead(_filename: str, code: CodeType, offset: int) -> frozenset[int]:
    """The lines that a frame can still reach. Before Python 3.12, only a jump leads backward, and no handler does."""
    jumps = {*dis.hasjrel, *dis.hasjabs}
    for instruction in reversed(list(dis.get_instructions(code))):
        if instruction.opcode in jumps and instruction.offset >= offset:
            offset = min(offset, instruction.argval)
    starts = list(dis.findlinestarts(code))
    begun = [line for start, line in starts if start <= offset]
    return frozenset([*begun[-1:], *(line for start, line in starts if start > offset)])


def pytest_collectstart() -> None:
    _trace()  # again, since coverage.py takes the one place for a tracer


def pytest_runtest_setup(item: Any) -> None:
    _trace()
    if _time["allowed"] is None:
        return
    if not any(_waiting.values()):
        item.session.shouldstop = "every changed line has run"
    elif monotonic() > _time.setdefault("up", monotonic() + _time["allowed"]) and item is not item.session.items[-1]:
        report("lines", "out of time")
        item.session.shouldstop = "the time to watch is up"
