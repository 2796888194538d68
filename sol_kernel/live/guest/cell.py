"""Runs a cell after its helpers, on the kernel's variables, and says how it ended.

The host sends its order as JSON. The reply starts with the order's token, so that no output can pass for one.
"""

from __future__ import annotations

import ast
import builtins
import importlib
import inspect
import json
import linecache
import os
import pkgutil
import sys
import threading
import traceback
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from . import loading, setting

_FRAMES_AT_EACH_END = 20
_LONGEST_TEXT = 4000
_LONGEST_LINE = 300
_EARLIER_CELLS = "<earlier cells>"


def main(plan: Mapping[str, Any]) -> None:
    order = json.load(sys.stdin)
    replies = os.fdopen(os.dup(1), "w")
    print(order["token"], file=replies, flush=True)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    process = os.getpid()
    note = _run(plan, order)
    if os.getpid() == process:  # not in a child that the cell forked
        print(order["token"] + json.dumps(note), file=replies, flush=True)
    os._exit(0)


def _run(plan: Mapping[str, Any], order: Mapping[str, Any]) -> dict[str, Any]:
    root = Path.cwd()
    file = str(setting.enter(plan))
    watcher = _Watcher(root, order["lines"])
    namespace = _notebook()
    for name, address in order["imports"].items():
        with suppress(Exception):  # the code then fails where it needs it
            namespace[name] = pkgutil.resolve_name(address)
    in_the_cell = False
    try:
        helpers_file = file if order["lines_above"] else _EARLIER_CELLS
        loading.run_source(Path(plan["values"]), order["helpers"], helpers_file, namespace)
        in_the_cell = True
        watcher.start()
        _execute("\n" * order["lines_above"] + order["cell"], file, namespace)
    except BaseException as error:
        sys.settrace(None)
        return {"raised": {**_described(error, root), "in_the_cell": in_the_cell}}
    return {"ran": watcher.ran, "bound": [name for name in order["names"] if name in namespace]}


def _notebook() -> dict[str, Any]:
    """The globals of a new `__main__`, with what IPython adds to the builtins."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(builtins).update(display=_display, get_ipython=lambda: None)
    sys.argv = [""]
    return vars(module)


def _display(*values: object, **_: object) -> None:
    print(*map(repr, values))


def _execute(source: str, file: str, namespace: dict[str, Any]) -> None:
    code = compile(source, file, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    if code.co_flags & inspect.CO_COROUTINE:
        importlib.import_module("asyncio").run(eval(code, namespace))
    elif "asyncio" in source or "asyncio" in namespace:
        importlib.import_module("asyncio").run(_beside_a_loop(code, namespace))
    else:
        exec(code, namespace)


async def _beside_a_loop(code: Any, namespace: dict[str, Any]) -> None:
    """A kernel runs each cell inside its event loop, which is why `asyncio.run` fails there."""
    exec(code, namespace)


class _Watcher:
    """Notes which of a few statements are reached. Tracing is slow, so it stops where nothing is left to see."""

    def __init__(self, root: Path, spans: Mapping[str, list[tuple[int, int]]]) -> None:
        self._paths = {str(root / path): path for path in spans}
        self._unseen = {str(root / path): [range(first, last + 1) for first, last in spans[path]] for path in spans}
        self.ran: dict[str, list[int]] = {path: [] for path in spans}

    def start(self) -> None:
        if any(self._unseen.values()):
            threading.settrace(self._on_call)
            sys.settrace(self._on_call)

    def _on_call(self, frame: FrameType, _event: str, _argument: object) -> Any:
        return self._on_line if self._unseen.get(frame.f_code.co_filename) else None

    def _on_line(self, frame: FrameType, event: str, _argument: object) -> Any:
        file = frame.f_code.co_filename
        reached = [span for span in self._unseen[file] if frame.f_lineno in span]
        if reached and event == "line":
            self._unseen[file] = [span for span in self._unseen[file] if span not in reached]
            self.ran[self._paths[file]] += [span.start for span in reached]
            if not any(self._unseen.values()):
                sys.settrace(None)
        return self._on_line


def _described(error: BaseException, root: Path) -> dict[str, Any]:
    passed = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not _is_ours(frame.f_code.co_filename)
    ]
    places = [(frame.f_code.co_filename, line or 0, frame.f_code.co_name) for frame, line in passed]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno or 0, "<module>"))
    if len(places) > 2 * _FRAMES_AT_EACH_END:
        del places[_FRAMES_AT_EACH_END:-_FRAMES_AT_EACH_END]
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not _is_ours(frame.filename)]
    kind = type(error)
    return {
        "kind": f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")[:_LONGEST_LINE],
        "message": _message_of(error)[:_LONGEST_TEXT],
        "wording": _wording_of(passed[-1][0])[:_LONGEST_TEXT] if passed else "",
        "frames": [_frame(file, line, function, root) for file, line, function in places],
        "traceback": "".join(report.format()).replace(f"{root}{os.sep}", "")[-_LONGEST_TEXT:],
    }


def _is_ours(file: str) -> bool:
    return os.path.dirname(file) == os.path.dirname(__file__)


def _message_of(error: BaseException) -> str:
    with suppress(Exception):  # its `__str__` is the user's code
        return str(error.msg if isinstance(error, SyntaxError) else error)
    return ""


def _wording_of(frame: FrameType) -> str:
    code = frame.f_code
    is_a_library = "-packages" in code.co_filename or code.co_filename.startswith(os.path.dirname(os.__file__))
    texts = [text for text in code.co_consts if isinstance(text, str) and len(text) < _LONGEST_LINE]
    return " ".join(texts) if is_a_library else ""


def _frame(file: str, line: int, function: str, root: Path) -> dict[str, Any]:
    in_the_tree = Path(file).is_relative_to(root) and "-packages" not in file
    return {
        "path": Path(file).relative_to(root).as_posix() if in_the_tree else "",
        "line": line,
        "function": function[:_LONGEST_LINE],
        "text": linecache.getline(file, line).strip()[:_LONGEST_LINE],
    }
