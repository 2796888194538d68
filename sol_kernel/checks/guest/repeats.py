"""An observer that makes each call of some functions twice, and reports those whose two answers differ."""

from __future__ import annotations

import contextlib
import functools
import gc
import inspect
import threading
from types import CodeType, FrameType, FunctionType
from typing import Any

from . import in_tree, report
from .profiling import profile

_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_PRINTABLE = ("decimal", "fractions", "datetime", "pathlib")
_OF_CHANCE = {
    "time",
    "time_ns",
    "monotonic",
    "perf_counter",
    "now",
    "utcnow",
    "today",
    "random",
    "getrandbits",
    "urandom",
}
_DEEPEST = 5
_LARGEST = 1000  # items of one collection
_repeated: dict[str, set[int]] = {}  # by file: the first lines of functions
_spared: dict[str, set[int]] = {}


class _Call(threading.local):
    """The outermost watched call under way. Calls inside it are left alone."""

    frame: FrameType | None = None
    first_answer: list[object]  # empty if the call was not repeated


_call = _Call()


def start(settings: dict[str, dict[str, list[int]]], _root: str) -> None:
    """`settings` names the functions to repeat, and those whose answers are meant to differ."""
    _repeated.update({path: set(lines) for path, lines in settings["repeated"].items()})
    _spared.update({path: set(lines) for path, lines in settings["spared"].items()})
    profile(_hear)


def _hear(frame: FrameType, event: str, argument: Any) -> None:
    code = frame.f_code
    if _call.frame is None:
        if event == "call" and not code.co_name.startswith("<"):
            _enter(frame)
    elif event == "c_call":
        if getattr(argument, "__name__", "") in _OF_CHANCE and frame.f_globals.get("__name__") != "logging":
            _call.first_answer = []
    elif event == "return" and frame is _call.frame:
        _call.frame = None
        with contextlib.suppress(Exception):
            if _call.first_answer and _call.first_answer != [_picture(argument)]:
                report("repeats", f"{in_tree(code.co_filename)}\t{code.co_firstlineno}")


def _enter(frame: FrameType) -> None:
    code = frame.f_code
    path = in_tree(code.co_filename)
    is_repeated = code.co_firstlineno in _repeated.get(path, ())
    if is_repeated or code.co_firstlineno in _spared.get(path, ()):
        _call.frame = frame
        _call.first_answer = []
    if is_repeated:
        with contextlib.suppress(Exception):  # arguments that cannot be used twice, or an answer with no picture
            _call.first_answer = [_picture(_ask_first(frame))]


def _ask_first(frame: FrameType) -> object:
    """Make the call that is about to run. An error counts as None, which is how a profiler sees it too.

    Raises TypeError if the real call will no longer be the same one.
    """
    given = inspect.getargvalues(frame)
    count = frame.f_code.co_argcount
    positional = [given.locals[name] for name in given.args[:count]]
    named = {name: given.locals[name] for name in given.args[count:]}
    positional += given.locals[given.varargs] if given.varargs else ()
    named.update(given.locals[given.keywords] if given.keywords else {})
    function = _function_of(frame.f_code)
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    data = [value for value in (*positional, *named.values()) if not any(value is default for default in defaults)]
    if any(hasattr(value, "__next__") for value in data):
        raise TypeError("the first call would use an argument up")
    before = _sizes(data)
    running = _closure_of(frame, function)
    try:
        answer = running(*positional, **named)
    except Exception:
        answer = None
    inspect.getargvalues(frame)  # before 3.13, Python writes the variables as last read back into a closure
    if _sizes(data) != before:
        raise TypeError("the first call altered an argument")
    return answer


def _sizes(values: list[Any]) -> list[int]:
    return [len(value) for value in values if isinstance(value, (list, dict, set, bytearray))]


@functools.lru_cache(maxsize=None)
def _function_of(code: CodeType) -> FunctionType:
    return _functions_of(code)[0]


def _functions_of(code: CodeType) -> list[FunctionType]:
    return [holder for holder in gc.get_referrers(code) if isinstance(holder, FunctionType)]


def _closure_of(frame: FrameType, known: FunctionType) -> FunctionType:
    """Closures share their code, so find the one whose variables are this frame's."""

    def is_running(function: FunctionType) -> bool:
        cells = zip(frame.f_code.co_freevars, function.__closure__ or ())
        return all(cell.cell_contents is frame.f_locals[name] for name, cell in cells)

    return known if is_running(known) else next(filter(is_running, _functions_of(frame.f_code)))


def _picture(value: Any, depth: int = _DEEPEST) -> object:
    """What a value is now, in a form that can be compared. Raises TypeError if there is no telling."""
    if isinstance(value, _PLAIN) or type(value).__module__.startswith(_PRINTABLE):
        return repr(value)
    if depth and isinstance(value, (list, tuple)) and len(value) <= _LARGEST:
        return [_picture(item, depth - 1) for item in value]
    if depth and isinstance(value, (set, frozenset)) and len(value) <= _LARGEST:
        return sorted(repr(_picture(item, depth - 1)) for item in value)
    if depth and isinstance(value, dict):
        return _picture(list(value.items()), depth)
    if depth and hasattr(value, "__dict__"):
        return _picture(vars(value), depth - 1)
    raise TypeError(type(value))
