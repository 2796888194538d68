"""Calls a function on each input that the host names, and writes down what came of it.

The host keeps the time. It sends a line before each step, and hears a zero byte after it.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import inspect
import itertools
import json
import os
import resource
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import encoding, loading, setting

MOST_YIELDED = 1_000_000
_MOST_PRINTED = 50_000_000  # bytes
_LONGEST_TRACEBACK = 4000


class _Host:
    """Takes the standard streams for itself, so that the code's own output cannot get in the way."""

    def __init__(self, log: Path) -> None:
        self._commands = os.fdopen(os.dup(0))
        self._replies = os.dup(1)
        _point(0, Path(os.devnull))
        _point(1, log)
        os.dup2(1, 2)

    def next_step(self) -> str:
        os.write(self._replies, b"\0")
        return self._commands.readline().strip()


def _point(descriptor: int, path: Path) -> None:
    with suppress(Exception):  # the code may have closed or replaced it
        sys.stdout.flush()
    opened = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
    os.dup2(opened, descriptor)
    os.close(opened)


def main(plan: Mapping[str, Any]) -> None:
    host = _Host(Path(plan["scratch"], "log"))
    if plan["compiling"]:
        sys.pycache_prefix = os.path.join(plan["scratch"], "bytecode")
        sys.dont_write_bytecode = False
    _preload(plan["libraries"])
    sys.dont_write_bytecode = True
    host.next_step()
    file = setting.enter(plan)
    # Once, and at the first input, so that a failure to load is that input's outcome.
    load = functools.cache(lambda: vars(loading.load_module(Path(plan["values"]), file, plan["module"])))
    while key := host.next_step():
        _Case(plan, key, file).run(load, host)
    os._exit(0)


def _preload(libraries: Iterable[str]) -> None:
    """Importing an installed library is no part of the time that a call takes. None of the tree's code runs yet."""
    for name in libraries:
        top = name.partition(".")[0]
        with suppress(Exception):
            found = importlib.util.find_spec(top)
            if top in sys.stdlib_module_names or (found and "-packages" in (found.origin or "")):
                importlib.import_module(name)


class _Case:
    def __init__(self, plan: Mapping[str, Any], key: str, file: Path) -> None:
        self._plan = plan
        self._key = key
        self._file = file
        self._note: dict[str, Any] = {}

    def _path(self, part: str) -> Path:
        return Path(self._plan["scratch"], f"{self._key}.{part}")

    def run(self, load: Callable[[], dict[str, Any]], host: _Host) -> None:
        try:
            namespace = load()
            target = namespace[self._plan["name"]]
            call = self._fresh_call(namespace)
        except BaseException as error:
            self._note_error(error)
            self._note["did_not_load"] = True
            host.next_step()
            host.next_step()
        else:
            result = self._call(target, call, host)
            self._write_down(result, call, namespace, of_a_class=isinstance(target, type))
        self._path("note").write_text(json.dumps(self._note))

    def _fresh_call(self, namespace: Mapping[str, Any]) -> Any:
        return loading.load_value(Path(self._plan["values"]), self._key, namespace)

    def _call(self, target: Any, call: Any, host: _Host) -> object:
        result = None
        _point(1, self._path("raw"))
        host.next_step()
        try:
            result = _perform(target, call, self._plan["methods"])
        except BaseException as error:
            host.next_step()
            self._note_error(error)
        else:
            host.next_step()
        _point(1, Path(self._plan["scratch"], "log"))
        in_bytes = 1 if sys.platform == "darwin" else 1024
        self._note["peak_bytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * in_bytes
        return result

    def _note_error(self, error: BaseException) -> None:
        kind = type(error)
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(self._file)]
        own = [frame for frame in frames if _is_the_users(frame.filename)]
        text = "".join([*traceback.format_list(own), *traceback.format_exception_only(error)])
        self._note["raised"] = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
        self._note["line"] = error.lineno if isinstance(error, SyntaxError) else next(reversed(lines), None)
        self._note["traceback"] = text[-_LONGEST_TRACEBACK:]

    def _write_down(self, result: object, call: Any, namespace: Mapping[str, Any], *, of_a_class: bool) -> None:
        write = functools.partial(encoding.write, own_modules=[self._plan["module"]])
        can_change = type(result).__hash__ is None
        self._note["returns_an_argument"] = can_change and any(result is value for value in _arguments_of(call))
        try:
            printed = self._printed()
            write(printed, self._path("printed"))
            write(result, self._path("result"), by_attributes=of_a_class)
            write(_arguments_of(call), self._path("arguments"), by_attributes=True)
            write(self._tables_in(namespace), self._path("tables"))
            if result is None and not printed:
                write(_arguments_of(self._fresh_call(namespace)), self._path("before"), by_attributes=True)
                write(self._fresh_tables(namespace), self._path("tables-before"))
                is_unchanged = self._same("before", "arguments") and self._same("tables-before", "tables")
                self._note["shows_nothing"] = is_unchanged
        except encoding.Uncomparable as error:
            self._note["uncomparable"] = str(error)

    def _tables_in(self, namespace: Mapping[str, Any]) -> dict[str, Any]:
        return {name: namespace.get(name) for name in self._plan["tables"]}

    def _fresh_tables(self, namespace: Mapping[str, Any]) -> dict[str, Any]:
        fresh = dict(namespace)
        if self._plan["tables"]:
            loading.load_variables(Path(self._plan["values"]), fresh)
        return self._tables_in(fresh)

    def _same(self, part: str, other: str) -> bool:
        return self._path(part).read_bytes() == self._path(other).read_bytes()

    def _printed(self) -> list[str]:
        if self._path("raw").stat().st_size > _MOST_PRINTED:
            raise encoding.Uncomparable(f"printed output of over {_MOST_PRINTED:,} bytes")
        return self._path("raw").read_bytes().decode(errors="backslashreplace").splitlines(keepends=True)


def _is_the_users(file: str) -> bool:
    return "-packages/" not in file and not file.startswith((os.path.dirname(__file__), "<frozen"))


def _arguments_of(call: Any) -> list[object]:
    args, kwargs, steps = call
    of_steps = [value for _, more, named in steps for value in (*more, *named.values())]
    return [*args, *kwargs.values(), *of_steps]


def _perform(target: Any, call: Any, methods: Iterable[str]) -> object:
    """A function's result. For a class, what the instance's methods give, and then its public attributes."""
    args, kwargs, steps = call
    made = _finished(target(*args, **kwargs))
    if not isinstance(target, type):
        return made
    results = {}
    for number, (name, more, named) in enumerate(steps, 1):
        results[f"{number}. {name}"] = _of_member(made, name, more, named)
    for name in () if steps else methods:
        results[name] = _or_its_error(functools.partial(_of_member, made, name, (), {}))
    for name in dir(made):
        if not name.startswith("_") and not callable(inspect.getattr_static(made, name, None)):
            value = _or_its_error(functools.partial(getattr, made, name))
            results.setdefault(name, "(a method)" if callable(value) else value)
    return results


def _of_member(instance: object, name: str, args: Iterable[object], kwargs: Mapping[str, object]) -> object:
    result = getattr(instance, name)(*args, **kwargs)
    return "(the instance)" if result is instance else _finished(result)


def _or_its_error(get: Callable[[], object]) -> object:
    try:
        return get()
    except Exception as error:
        return f"(raises {type(error).__name__})"


def _finished(result: Any) -> object:
    """The work of a coroutine or a generator is done only now, so it must be timed too."""
    if inspect.iscoroutine(result):
        return importlib.import_module("asyncio").run(result)
    if not isinstance(result, Iterator) or hasattr(result, "fileno"):
        return result
    items = list(itertools.islice(result, MOST_YIELDED + 1))
    return result if len(items) > MOST_YIELDED else ("an iterator of", items)
