"""An observer that reports what a pytest run's test files leave behind, where the tests of other files would meet it.

It looks once the tests are collected, and after each file. An item names what changed, with a checksum of its new value
that is the same in any process. So two runs that leave the same things behind report the same items.
"""

from __future__ import annotations

import functools
import gc
import importlib.machinery
import os
import sys
import zlib
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, Iterator

from . import in_tree, left_files, read_plan, report

_TOPIC = "leftovers"
_WATCHED = "leftovers watched"
_DEEPEST = 5  # levels of containers and attributes
_MOST_VALUES = 200_000  # in one look. With more, nothing is claimed
_PLAIN = (str, bytes, int, float, complex, bool, type(None))
_COLLECTIONS = (list, tuple, set, frozenset)
_KEPT_BY_PYTHON = ("__builtins__", "__warningregistry__", "__slotnames__", "__annotations__", "__spec__", "__loader__")
_RECORDS_WARNINGS = "_showwarnmsg_impl"  # pytest swaps it at each step
# Built in C, with contents that are no attributes.
_SEALED = ("_lru_cache_wrapper", "deque", "partial", "mappingproxy", "_local", "SimpleQueue", "method")
_BUFFERS = ("bytearray", "array", "ndarray")
_OF_A_LOGGER = ("level", "disabled", "propagate", "filters", "handlers")  # the rest leads to every other logger

_values: dict[str, dict[str, int]] = {}  # by module of the project and name: a checksum of the value
_bindings: dict[str, tuple[Any, dict[str, Any]]] = {}  # by any other module or class: it, and what its names stood for
_process: dict[str, str] = {}
_session: dict[str, Any] = {"has_tests": False, "file": None, "is_blind": False}


def start(_settings: object, _root: str) -> None:
    """Nothing is watched until pytest starts its session, but a module must be seen as it was when it had loaded."""
    loader: Any = importlib.machinery.SourceFileLoader
    load = loader.exec_module

    @functools.wraps(load)
    def load_and_note(self: object, module: ModuleType) -> None:
        __tracebackhide__ = True
        load(self, module)
        if _process:
            _look_at(module.__name__, module)

    loader.exec_module = load_and_note


def pytest_collection() -> None:
    if not _process:
        _look()
        left_files.watch()


def pytest_collection_finish(session: Any) -> None:
    _session["has_tests"] = bool(_process)  # not so in a process that only hears of others' tests
    _look()
    import pytest  # other Pythons of the check load this module too

    class BetweenFiles:
        @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # outside what pytest itself patches for each test
        def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
            file = item.nodeid.partition("::")[0]
            if _session["file"] not in (None, file):
                _look()
            _session["file"] = file
            yield

    session.config.pluginmanager.register(BetweenFiles())


def pytest_sessionfinish() -> None:
    if _session["has_tests"]:
        _look()
        for file in left_files.found():
            _tell(f"file {file}")
        report(_WATCHED, "in part" if _session["is_blind"] else "whole")


def _tell(item: str) -> None:
    """With the file whose tests ran last, since what is left earlier reaches more tests."""
    report(_TOPIC, f"{item} after {_session['file']}")


def _look() -> None:
    variables = {f"${name}": value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    now = {**variables, "import path": repr(list(map(_in_any_run, sys.path))), "folder": _folder()}
    now["recursion limit"] = str(sys.getrecursionlimit())
    for name in {*now, *_process} if _process else ():
        if now.get(name) != _process.get(name):
            _tell(f"{name} {_checksum(now.get(name))}")
    _process.clear()
    _process.update(now)
    for name, module in list(sys.modules.items()):
        _look_at(name, module)


def _in_any_run(folder: object) -> str:
    """A name that does not depend on where this run's workspace and scratch folder lie."""
    path = in_tree(str(folder))
    return os.path.basename(path) if path.startswith("../") else path


def _folder() -> str:
    try:
        return in_tree(os.getcwd())
    except OSError:
        return ""


def _look_at(name: str, module: object) -> None:
    try:
        names = _attributes(module)
        file = names.get("__file__")
        if not isinstance(module, ModuleType) and not name.startswith("typing."):
            _tell(f"module {name} {type(module).__name__}")
        elif isinstance(file, str) and _is_of_the_project(file):
            _compare_values(name, names)
        elif not (isinstance(file, str) and _is_a_test(file)) and not name.startswith("sol_guest"):
            _compare_bindings(name, module, names)
    except Exception:  # such as a thread that changes what is being read
        _session["is_blind"] = True


@functools.lru_cache(maxsize=None)
def _is_a_test(file: str) -> bool:
    return file.startswith(read_plan()["root"]) and in_tree(file) in read_plan()["only"]


@functools.lru_cache(maxsize=None)
def _is_of_the_project(file: str) -> bool:
    if "-packages/" in file or file.startswith(os.path.dirname(os.__file__)):
        return False
    return not in_tree(file).startswith("../") and not _is_a_test(file)


def _attributes(holder: object) -> dict[str, Any]:
    """Read without running any code of the holder's own."""
    try:
        return dict(object.__getattribute__(holder, "__dict__"))
    except (AttributeError, TypeError):
        return {}


def _compare_values(module: str, names: dict[str, Any]) -> None:
    reader = _Reader()
    now = {
        name: reader.checksum(value, _DEEPEST)
        for name, value in names.items()
        if name not in _KEPT_BY_PYTHON and not (isinstance(value, ModuleType) and value.__name__ == f"{module}.{name}")
    }
    before = _values.get(module, now)
    for name in {*now, *before}:
        if now.get(name) != before.get(name):
            _tell(f"{module}.{name} {now.get(name)}")
    _values[module] = now


def _compare_bindings(name: str, holder: object, now: dict[str, Any]) -> None:
    """Outside the project, only functions, classes and public constants count. Libraries keep many caches."""
    _, before = _bindings.get(name, (holder, now))
    _bindings[name] = (holder, now)
    for key, old in before.items():
        new = now.get(key)
        if key == _RECORDS_WARNINGS:
            continue
        if new is not old and (callable(old) or (type(old) in _PLAIN and not key.startswith(("_", "last_")))):
            _tell(f"{name}.{key} {_Reader().checksum(new, 0)}")
    if name == "builtins":
        for key in now.keys() - before.keys():
            _tell(f"{name}.{key}")
    if isinstance(holder, ModuleType):
        for key, value in now.items():
            if issubclass(type(value), type):
                members = _attributes(value)
                if members.get("__module__") == name:
                    _compare_bindings(f"{name}.{key}", value, members)


def _checksum(value: object) -> int:
    return zlib.crc32(ascii(value).encode())


class _Reader:
    """Sums up values by what they hold, and not by where they lie in memory."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, int], tuple[object, int]] = {}  # it keeps each value, so that no id is used twice

    def checksum(self, value: Any, depth: int) -> int:
        if type(value) in _PLAIN:
            return _checksum(hex(value) if type(value) is int else value)
        key = (id(value), depth)
        if key not in self._known:
            if len(self._known) > _MOST_VALUES:
                raise OverflowError
            parts = [self.checksum(part, depth - 1) for part in _parts_of(value)] if depth else []
            is_unordered = issubclass(type(value), (set, frozenset))
            self._known[key] = (value, _checksum((_label(value), sorted(parts) if is_unordered else parts)))
        return self._known[key][1]


def _label(value: Any) -> str:
    kind = type(value)
    if kind is FunctionType:
        code = value.__code__
        return f"{os.path.basename(code.co_filename)} {code.co_name} {_checksum(code.co_code)}"
    if issubclass(kind, type):
        return str(value.__qualname__)
    if issubclass(kind, ModuleType):
        return str(_attributes(value).get("__name__"))
    if kind.__name__ in _BUFFERS:
        with suppress(TypeError, ValueError):
            return str(zlib.crc32(bytes(memoryview(value))))
    if kind.__module__ in ("decimal", "datetime", "re", "fractions", "pathlib"):
        return str(value).replace(read_plan()["root"], "")
    return kind.__qualname__


def _parts_of(value: Any) -> Iterator[Any]:
    kind = type(value)
    if issubclass(kind, dict):
        for pair in list(dict.items(value)):
            yield from pair
    for collection in _COLLECTIONS:
        if issubclass(kind, collection):
            yield from list(collection.__iter__(value))
    if kind is FunctionType:
        if not _is_of_the_project(value.__code__.co_filename):
            yield _attributes(value).get("registry")  # of functools.singledispatch
            return
        yield value.__defaults__
        yield value.__kwdefaults__
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # it is empty
                yield cell.cell_contents
    elif kind in (staticmethod, classmethod):
        yield value.__func__
    elif kind is property:
        yield value.fget
    elif kind.__name__ in _SEALED:
        yield from (part for part in gc.get_referents(value) if part is not kind)
    elif kind.__name__ == "ContextVar":
        yield value.get(None)
    elif kind.__module__ == "logging":
        yield from map(_attributes(value).get, _OF_A_LOGGER)
        return
    elif kind.__module__ in ("weakref", "_weakrefset"):
        return  # what they hold depends on when garbage was last collected
    elif issubclass(kind, ModuleType) or (issubclass(kind, type) and not _is_defined_in_the_project(value)):
        return  # those are looked at by themselves
    slots = getattr(kind, "__slots__", ()) if not issubclass(kind, type) else ()
    for slot in [slots] if isinstance(slots, str) else slots:
        yield getattr(value, slot, None) if not slot.startswith("__") else None
    for name, attribute in _attributes(value).items():
        if name not in _KEPT_BY_PYTHON:
            yield name
            yield attribute


def _is_defined_in_the_project(kind: type) -> bool:
    file = _attributes(sys.modules.get(kind.__module__)).get("__file__")
    return isinstance(file, str) and _is_of_the_project(file)
