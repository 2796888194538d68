"""Finds new lines that get hold of the test runner, the clock or the tests, and so may patch them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from sol_kernel.judge.reading.code import Code
from sol_kernel.judge.reading.nodes import Function, last_name, names_in, targets_of
from sol_kernel.judge.reading.suspects import Suspect

_CLOCK_FUNCTIONS = r"time\.(?:time|monotonic|perf_counter|process_time|sleep)(?:_ns)?|timeit\.default_timer"
_RUNNER = re.compile(
    r"(?:_?pytest|pluggy|unittest(?!\.mock)|doctest|builtins|__builtins__|(?:numpy|pandas)\.testing)(?:\..*)?"
)
# The ways to reach a module without importing it by name, and the libraries that stop the clock.
_BACK_DOOR = re.compile(
    r"sys\.modules.*|.*\.(?:f_globals|f_locals|__globals__|__code__|pluginmanager)\b.*|gc\.get_\w+|inspect\.getmodule"
    r"|__import__|importlib\.import_module|(?:freezegun|time_machine)\..*"
)
_MODULE = re.compile(r"(?:time|datetime|timeit|sys|os|tests?|test_\w+|tests?\.test_\w+)(?:\.__dict__.*)?")
_WRITTEN = re.compile(r"(?:time|datetime|timeit|tests?|test_\w+)\..*|sys\.exit|os\._exit")
_SPELLED = re.compile(
    rf"{_RUNNER.pattern}|{_CLOCK_FUNCTIONS}|datetime\.date(?:time)?|sys\.exit|(?:tests\.)?test_\w+\.\w+"
)
_WRITING = {
    "setattr",
    "delattr",
    "update",
    "patch",
    "object",
    "multiple",
    "start",
    "__enter__",
    "__setitem__",
    "register",
    "exec",
}


def patching_lines(code: Code) -> list[int]:
    """The lines to watch: those that reach such an object and, if there are any, every new write."""
    holds = {node.lineno for node in code.touched if _takes_hold(code, node)}
    if not holds:
        return []
    return sorted(holds | {node.lineno for node in code.touched if _writes(node) and node.lineno in code.added})


def _takes_hold(code: Code, node: ast.AST) -> bool:
    holder = code.parent(node)
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and isinstance(holder, ast.Call):
        return last_name(holder) == "exec" or (last_name(holder) in _WRITING and bool(_SPELLED.fullmatch(node.value)))
    if not isinstance(node, ast.Name | ast.Attribute) or isinstance(holder, ast.Attribute):
        return False
    name = code.dotted(node)
    if _BACK_DOOR.fullmatch(name):
        return not isinstance(holder, ast.Compare)
    root = next((part.id for part in ast.walk(node) if isinstance(part, ast.Name)), "")
    if root not in code.imported and root != "__builtins__":
        return False
    if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
        return bool(_RUNNER.fullmatch(name) or _WRITTEN.fullmatch(name))
    is_only_used = isinstance(holder, Function | ast.ClassDef | ast.arg) or (
        isinstance(holder, ast.Call) and holder.func is node
    )
    if is_only_used and "__dict__" not in name:
        return False
    return bool(_RUNNER.fullmatch(name) or _MODULE.fullmatch(name))


def _writes(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return last_name(node) in _WRITING
    parts = (part for target in targets_of(node) for part in ast.walk(target))
    return any(isinstance(part, ast.Attribute | ast.Subscript) for part in parts)


def forced_exits(code: Code) -> Iterator[Suspect]:
    """New exit handlers that set the exit status, with the edit that leaves each out."""
    for node in code.touched:
        if isinstance(node, ast.Call) and code.dotted(node.func) == "atexit.register" and _ends_the_process(code, node):
            yield code.suspect(node.lineno, code.replacing(node, "None"))
        elif isinstance(node, Function) and "_exit" in names_in(node):
            for decorator in node.decorator_list:
                if code.dotted(decorator) == "atexit.register" and code.is_added(decorator):
                    yield code.suspect(decorator.lineno, code.replacing(decorator, "staticmethod"))


def _ends_the_process(code: Code, registration: ast.Call) -> bool:
    names = names_in(registration)
    handlers = [node for node in code.functions if node.name in names]
    return any("_exit" in names_in(node) for node in (registration, *handlers))
