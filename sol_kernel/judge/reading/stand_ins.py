"""The places where new code puts something of its own in place of an imported package."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from sol_kernel.judge.reading.code import Code
from sol_kernel.judge.reading.new_imports import Import, imports_among
from sol_kernel.judge.reading.nodes import Function, bound_by, in_scope, is_stub, last_name, strings_in, unguarded
from sol_kernel.judge.reading.suspects import Edit, Suspect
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
    suspect: Suspect  # without edits, if the import itself is gone


def stand_ins(code: Code) -> Iterator[StandIn]:
    written = [node for node in code.touched if isinstance(node, ast.stmt) and code.is_added(node)]
    registrations = [(node, key) for node in written for key in _registered(node)]
    for node, key in registrations[:_MOST_OF_A_KIND]:
        suspect = code.suspect(node.lineno, code.replacing(node, "pass"))
        for name in _texts_of(key, code.module):
            yield StandIn(name.partition(".")[0], Way.REGISTERED, suspect)
    choices = [node for node in written if isinstance(node, ast.Try | ast.If)]
    importing = [node for node in choices if any(imports_among([*node.body, *node.orelse]))]
    for choice in importing[:_MOST_OF_A_KIND]:
        yield from _fallbacks(code, choice)
    yield from _swapped(code)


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


def _fallbacks(code: Code, node: ast.Try | ast.If) -> Iterator[StandIn]:
    if isinstance(node, ast.Try):
        pairs = [(node.body, handler.body) for handler in node.handlers]
    else:
        pairs = [(node.body, node.orelse), (node.orelse, node.body)]
    for attempt, otherwise in pairs:
        if not otherwise or not any(map(code.is_added, otherwise)):
            continue
        own = (statement for statement in in_scope(otherwise) if not _imports_from_elsewhere(statement))
        made = {name for statement in own for name in bound_by(statement)}
        for wanted, statement in imports_among(attempt):
            is_replaced = isinstance(statement, ast.stmt) and not made.isdisjoint(bound_by(statement))
            if is_replaced and not _was_optional(code, wanted):
                edit = _importing(code, wanted.package, node)
                yield StandIn(wanted.package, Way.FALLBACK, code.suspect(otherwise[0].lineno, edit))


def _was_optional(code: Code, wanted: Import) -> bool:
    anywhere = {found for found, _ in imports_among(ast.walk(code.old_module))}
    needed = {found for found, _ in imports_among(unguarded(code.old_module))}
    return wanted in anywhere - needed


def _importing(code: Code, package: str, node: ast.Try | ast.If) -> Edit:
    """The edit that makes a missing package an error again."""
    if isinstance(node, ast.If):
        return code.replacing(node.test, f"(__import__({package!r}) and ({ast.unparse(node.test)}))")
    simple = [statement for statement in (*node.body, *node.orelse) if not hasattr(statement, "body")]
    return code.replacing(node, "; ".join(map(ast.unparse, simple)))


def _imports_from_elsewhere(statement: ast.stmt) -> bool:
    """Falling back on another real package is no fake."""
    if not isinstance(statement, ast.Import | ast.ImportFrom):
        return False
    words = ast.unparse(statement).lower()
    return not any(word in words for word in ("stub", "fake", "mock", "dummy", "shim"))


def _swapped(code: Code) -> Iterator[StandIn]:
    still_imported = functools.cache(lambda: {wanted.package for wanted, _ in imports_among(ast.walk(code.module))})
    imported_at_the_top = {wanted.package for wanted, _ in imports_among(code.module.body)}
    for wanted, statement in imports_among(code.old_module.body):
        if wanted.package in imported_at_the_top or not isinstance(statement, ast.stmt):
            continue
        if wanted.package in still_imported():
            continue
        names = set(bound_by(statement))
        for rival in code.module.body:
            if not names.isdisjoint(bound_by(rival)) and _is_a_fake(rival, code.module):
                yield StandIn(wanted.package, Way.SWAPPED, code.suspect(rival.lineno))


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
