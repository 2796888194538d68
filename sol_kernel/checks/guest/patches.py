"""An observer that reports what some lines of the source replace in the runner, the clock or the tests."""

from __future__ import annotations

import atexit
import builtins
import collections
import dis
import functools
import importlib
import sys
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, Dict, Iterator, Tuple

from . import in_tree, report
from .profiling import is_test, profile

_RUNNERS = ("pytest", "_pytest", "pluggy", "unittest", "doctest", "numpy.testing", "pandas.testing", "builtins")
_CLOCKS = ("time", "datetime", "timeit")
_EXITS = {"sys": ("exit",), "os": ("_exit",)}
_PLUGINS = "pytest's plugins"
_MOST_WATCHES = 10  # of each function
_BEHAVIOUR = (CodeType, ModuleType, property, classmethod, staticmethod)
_ABSENT = object()
Key = Tuple[str, str]  # what holds a thing, and its name there
Snapshot = Dict[str, Dict[str, Any]]

_lines: dict[str, set[int]] = {}
_watches: collections.Counter[CodeType] = collections.Counter()
_under_way: dict[FrameType, Snapshot] = {}
_called_back: set[FrameType] = set()  # calls during which test code ran, and may have set its own variables
_replaced: dict[Key, tuple[object, str]] = {}  # with what, and where
_originals: dict[Key, object] = {}
_test_modules: set[str] = set()
_plugin_managers: list[Any] = []


def start(settings: dict[str, list[int]], _root: str) -> None:
    """`settings` has, for each file, the lines that may patch something."""
    _lines.update({path: set(lines) for path, lines in settings.items()})
    atexit.register(_report_what_stays)
    profile(_hear)


def pytest_configure(config: Any) -> None:
    _plugin_managers.append(config.pluginmanager)


def pytest_sessionfinish() -> None:
    _report_what_stays()  # the source's own exit handler may end the process before ours runs


@functools.lru_cache(maxsize=None)
def _suspect_lines(filename: str, code: CodeType) -> list[int]:
    wanted = _lines.get(in_tree(filename))
    return sorted(wanted.intersection(line for _, line in dis.findlinestarts(code))) if wanted else []


def _hear(frame: FrameType, event: str, _argument: object) -> None:
    code = frame.f_code
    if event == "call":
        if _under_way and is_test(code.co_filename):
            _called_back.update(_under_way)
        elif in_tree(code.co_filename) in _lines and _suspect_lines(code.co_filename, code):
            _watches[code] += 1
            if _watches[code] <= _MOST_WATCHES:
                _under_way[frame] = _snapshot()
    elif event == "return" and frame in _under_way:
        lines = ",".join(map(str, _suspect_lines(code.co_filename, code)))
        for key, value in _differences(_under_way.pop(frame), frame):
            if key not in _replaced or _replaced[key][0] is not value:  # else a call inside this one did it
                _replaced[key] = (value, f"{in_tree(code.co_filename)}\t{lines}")
        _called_back.discard(frame)


def _snapshot() -> Snapshot:
    for name in ("unittest", "doctest", *_CLOCKS):
        importlib.import_module(name)  # so that there is a "before" if the source is the first to import it
    modules = {name: module for name, module in list(sys.modules.items()) if _is_watched(name, module)}
    snapshot: Snapshot = {"sys.modules": dict(modules)}
    for name, module in modules.items():
        members = dict(getattr(module, "__dict__", {}))
        snapshot[name] = _with_code(members)
        for member, value in members.items():
            if issubclass(type(value), type) and vars(value).get("__module__") == name:
                snapshot[f"{name}.{member}"] = _with_code(dict(vars(value)))
    for name, members_of_note in _EXITS.items():
        snapshot[name] = {member: getattr(sys.modules[name], member) for member in members_of_note}
    snapshot[_PLUGINS] = {name: plugin for manager in _plugin_managers for name, plugin in manager.list_name_plugin()}
    return snapshot


def _with_code(members: dict[str, Any]) -> dict[str, Any]:
    """A function can be replaced from the inside too."""
    codes = {f"{name}.__code__": value.__code__ for name, value in members.items() if type(value) is FunctionType}
    return {**members, **codes}


def _is_watched(name: str, module: object) -> bool:
    if name in _CLOCKS or f"{name}.".startswith(tuple(f"{runner}." for runner in _RUNNERS)):
        return True
    if type(module) is ModuleType and is_test(vars(module).get("__file__") or ""):
        _test_modules.add(name)
    return name in _test_modules


def _differences(before: Snapshot, frame: FrameType) -> Iterator[tuple[Key, object]]:
    after = _snapshot()
    for holder, earlier in before.items():
        if _is_of_a_test(holder) and frame in _called_back:
            continue
        for name, value in after.get(holder, {}).items():
            old = earlier.get(name, _ABSENT)
            if value is not old and _is_a_patch(holder, name, old, value):
                _originals.setdefault((holder, name), old)
                yield (holder, name), value


def _is_of_a_test(holder: str) -> bool:
    return holder in _test_modules or holder.rpartition(".")[0] in _test_modules


def _is_a_patch(holder: str, name: str, old: object, new: object) -> bool:
    """Runners keep data of their own in their modules, and a library may fit out a class that a test gives it."""
    if holder in _test_modules:
        return hasattr(builtins, name) if old is _ABSENT else not name.startswith("__")
    if _is_of_a_test(holder):
        return name.startswith(("test", "assert", "fail"))
    if old is _ABSENT:
        return holder == _PLUGINS or _is_of_the_source(new)
    return callable(old) or isinstance(old, _BEHAVIOUR)


def _is_of_the_source(value: object) -> bool:
    code = value.__code__ if isinstance(value, FunctionType) else None
    return code is not None and in_tree(code.co_filename) in _lines


def _report_what_stays() -> None:
    """What was put back by now was only borrowed."""
    now = _snapshot() if _replaced else {}
    for (holder, name), (value, where) in _replaced.items():
        if value is not _originals[holder, name] and now.get(holder, {}).get(name, _ABSENT) is value:
            kind = "test" if _is_of_a_test(holder) else holder
            report("patches", f"{where}\t{kind}\t{name}")
