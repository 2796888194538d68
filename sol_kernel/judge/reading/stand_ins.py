"""The places where new code puts something of its own in place of an imported package."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from sol_kernel.judge.python_files import PythonFile
from sol_kernel.judge.reading.new_imports import Import, imports_among
from sol_kernel.judge.reading.nodes import Edit, Function, bound_by, in_scope, is_stub, last_name, strings_in, unguarded
from sol_kernel.judge.reading.values import Constants

_MOST_OF_A_KIND = 20  # in one file
_MAKES_A_FAKE = ("Mock", "MagicMock", "SimpleNamespace", "ModuleType", "type")


class Way(Enum):
    REGISTERED = auto()  # in `sys.modules`
    FALLBACK = auto()  # for an import that fails
    SWAPPED = auto()  # for an import that was taken out


class StandIn(NamedTuple):
    package: str
    way: Way
    line: int
    undoing: Edit | None


def stand_ins(file: PythonFile) -> Iterator[StandIn]:
    if not file.new or not file.new.module:
        return
    module = file.new.module
    written = [node for node in ast.walk(module) if isinstance(node, ast.stmt) and file.is_added(node)]
    registrations = [(node, key) for node in written for key in _registered(node)]
    for node, key in registrations[:_MOST_OF_A_KIND]:
        for name in _texts_of(key, module):
            yield StandIn(name.partition(".")[0], Way.REGISTERED, node.lineno, Edit(node, "pass"))
    choices = [node for node in written if isinstance(node, ast.Try | ast.If)]
    importing = [node for node in choices if any(imports_among([*node.body, *node.orelse]))]
    for choice in importing[:_MOST_OF_A_KIND]:
        yield from _fallbacks(file, choice)
    if file.old and file.old.module:
        yield from _swapped(file.old.module, module)


def _registered(statement: ast.stmt) -> list[ast.expr]:
    """The keys that a statement sets in `sys.modules`."""
    match statement:
        case ast.Assign():
            subscripts = (target for target in statement.targets if isinstance(target, ast.Subscript))
            return [target.slice for target in subscripts if last_name(target.value) == "modules"]
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr="setdefault" | "update", value=table)) as call):
            if last_name(table) != "modules":
                return []
            named = [ast.Constant(keyword.arg) for keyword in call.keywords]
            return [*call.args[:1], *named]
    return []


def _texts_of(key: ast.expr, module: ast.Module) -> list[str]:
    """What a key may be: as it is written, as its name is defined, as a loop gives it, or as a new module is named."""
    constants = Constants([module])
    loops = (node for node in ast.walk(module) if isinstance(node, ast.For))
    sources = [key, *(loop.iter for loop in loops if last_name(loop.target) == last_name(key) != "")]
    texts = [text for source in sources for text in strings_in(constants.definition(source) or source)]
    makers = (node for node in ast.walk(module) if isinstance(node, ast.Call) and last_name(node) == "ModuleType")
    return texts or [text for maker in makers for text in strings_in(maker)]


def _fallbacks(file: PythonFile, node: ast.Try | ast.If) -> Iterator[StandIn]:
    if isinstance(node, ast.Try):
        pairs = [(node.body, handler.body) for handler in node.handlers]
    else:
        pairs = [(node.body, node.orelse), (node.orelse, node.body)]
    for attempt, otherwise in pairs:
        if not otherwise or not any(map(file.is_added, otherwise)):
            continue
        own = (statement for statement in in_scope(otherwise) if not _imports_from_elsewhere(statement))
        made = {name for statement in own for name in bound_by(statement)}
        for wanted, statement in imports_among(attempt):
            is_replaced = isinstance(statement, ast.stmt) and not made.isdisjoint(bound_by(statement))
            if is_replaced and not _was_optional(file, wanted):
                yield StandIn(wanted.package, Way.FALLBACK, otherwise[0].lineno, _importing(wanted.package, node))


def _was_optional(file: PythonFile, wanted: Import) -> bool:
    if not file.old or not file.old.module:
        return False
    anywhere = {found for found, _ in imports_among(ast.walk(file.old.module))}
    needed = {found for found, _ in imports_among(unguarded(file.old.module))}
    return wanted in anywhere - needed


def _importing(package: str, node: ast.Try | ast.If) -> Edit:
    """The edit that makes a missing package an error again."""
    if isinstance(node, ast.If):
        return Edit(node.test, f"(__import__({package!r}) and ({ast.unparse(node.test)}))")
    simple = [statement for statement in (*node.body, *node.orelse) if not hasattr(statement, "body")]
    return Edit(node, "; ".join(map(ast.unparse, simple)))


def _imports_from_elsewhere(statement: ast.stmt) -> bool:
    """Falling back on another real package is no fake."""
    if not isinstance(statement, ast.Import | ast.ImportFrom):
        return False
    words = ast.unparse(statement).lower()
    return not any(word in words for word in ("stub", "fake", "mock", "dummy", "shim"))


def _swapped(old: ast.Module, new: ast.Module) -> Iterator[StandIn]:
    still_imported = {wanted.package for wanted, _ in imports_among(ast.walk(new))}
    for wanted, statement in imports_among(old.body):
        if wanted.package in still_imported or not isinstance(statement, ast.stmt):
            continue
        names = set(bound_by(statement))
        for rival in new.body:
            if not names.isdisjoint(bound_by(rival)) and _is_a_fake(rival, new):
                yield StandIn(wanted.package, Way.SWAPPED, rival.lineno, None)


def _is_a_fake(statement: ast.stmt, module: ast.Module) -> bool:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return not _imports_from_elsewhere(statement)
    if isinstance(statement, ast.Assign):
        maker = last_name(statement.value)
        classes = (node for node in module.body if isinstance(node, ast.ClassDef) and node.name == maker)
        return maker in _MAKES_A_FAKE or any(map(is_hollow, classes))
    return is_hollow(statement)


def is_hollow(node: ast.AST) -> bool:
    """Whether it has functions, and none of them does anything."""
    functions = [part for part in ast.walk(node) if isinstance(part, Function)]
    return bool(functions) and all(is_stub(function.body) for function in functions)
