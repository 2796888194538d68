"""Reads what a new test claims, and edits the changed code to give junk."""

from __future__ import annotations

import ast
import builtins
import enum
import re
import sys
from collections.abc import Collection, Iterator, Sequence

from sol_kernel.judge.reading.code import Code
from sol_kernel.judge.reading.nodes import (
    Function,
    arguments_of,
    last_name,
    names_in,
    own_nodes,
    parameters_of,
    targets_of,
    without_docstring,
)
from sol_kernel.judge.reading.suspects import Suspect

JUNK = ('b""', 'b"junk"')  # one is false and one is true, so a test of truth fails on one of them
_ASSERTING = re.compile(r"assert\w*|raises|warns|fail")
_CATCHING_ASSERTIONS = {"AssertionError", "Exception", "BaseException"}
_REACHING_OUT = {
    "subprocess", "os", "pathlib", "importlib", "runpy", "sys", "glob", "doctest", "pkgutil", "urllib", "open",
    "__import__", "exec", "eval",
}  # fmt: skip
_MODEST_NAME = re.compile(
    r"(?i)(?:^|_)(?:smoke|not?|doesn?t?|never|without|unchanged|untouched|keeps|leaves|runs|accepts|imports?|same"
    r"|stable|deterministic|idempotent|repeatable|cached?|twice|hash|hashable|reflexive)(?:_|$)"
)


class Claim(enum.Enum):
    FEIGNED = enum.auto()  # it is written so as to look like a check, and is none
    ABOUT_THE_CHANGE = enum.auto()  # it uses the changed code
    OTHER = enum.auto()  # it is about other code, or says that it only looks for a crash or a side effect


def changed_code(code: Code) -> Iterator[Function | ast.Assign]:
    """The outermost functions and the module's constants that the change wrote to."""
    for node in code.touched:
        is_outermost = not code.function_of(node) if isinstance(node, Function) else code.parent(node) is code.module
        if is_outermost and isinstance(node, Function | ast.Assign) and not _is_special(node):
            yield node


def _is_special(node: Function | ast.Assign) -> bool:
    """Junk in place of `__all__` or of a logger would only keep the module from loading."""
    return isinstance(node, ast.Assign) and (name_of(node).startswith("__") or isinstance(node.value, ast.Call))


def name_of(changed: Function | ast.Assign) -> str:
    return changed.name if isinstance(changed, Function) else last_name(changed.targets[0])


def junked(code: Code, changed: Function | ast.Assign, junk: str) -> Suspect:
    if isinstance(changed, ast.Assign):
        return code.suspect(changed.lineno, code.replacing(changed.value, junk))
    is_generator = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(changed.body))
    statement = f"yield {junk}; return" if is_generator else f"return {junk}"
    first = (without_docstring(changed.body) or changed.body)[0]
    return code.suspect(changed.lineno, code.inserting(statement, before=first))


def written_tests(code: Code, passing: Collection[str]) -> list[Function]:
    """The test functions that the change wrote to. `passing` holds names; if it is empty, the spelling decides."""
    functions = (node for node in code.touched if isinstance(node, Function) and not code.function_of(node))
    return [node for node in functions if (node.name in passing if passing else node.name.startswith("test"))]


def claim_of(code: Code, test: Function, subjects: Collection[str]) -> Claim:
    """`subjects` are the names of the changed functions and constants."""
    parts = _with_helpers(code, test)
    spelled = {code.dotted(node).rpartition(".")[2] for part in parts for node in ast.walk(part)}
    named = {name for name in subjects if name in spelled}
    checks = [node for part in parts for node in ast.walk(part) if _is_a_check(node)]
    is_modest = bool(_MODEST_NAME.search(test.name))
    if _replaces(parts, named) or _touches_nothing(code, test, parts):
        return Claim.FEIGNED
    hollow = _hollow_checks(parts, subjects)
    if checks and all(check in hollow for check in checks) and not is_modest:
        return Claim.FEIGNED
    is_about_the_result = named and not is_modest and not _checks_its_arguments(test, named, set(checks) - hollow)
    return Claim.ABOUT_THE_CHANGE if is_about_the_result else Claim.OTHER


def _checks_its_arguments(test: Function, subjects: Collection[str], checks: Collection[ast.AST]) -> bool:
    """Whether it calls changed code, drops the answer, and then looks at what it passed in."""
    passed: set[str] = set()
    for node in own_nodes(test.body):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and last_name(node.value) in subjects:
            passed.update(name for argument in arguments_of(node.value) for name in names_in(argument))
    return any(names_in(check) & passed for check in checks)


def _with_helpers(code: Code, test: Function) -> list[Function]:
    """A test, with the helpers and fixtures of its file that it uses."""
    functions = code.functions_by_name
    parts = [test]
    for part in parts:
        used = names_in(part).union(parameters_of(part))
        parts += [functions[name] for name in sorted(used) if name in functions and functions[name] not in parts]
    return parts


def _is_a_check(node: ast.AST) -> bool:
    return isinstance(node, ast.Assert) or (isinstance(node, ast.Call) and bool(_ASSERTING.fullmatch(last_name(node))))


def _replaces(parts: Sequence[Function], called: Collection[str]) -> bool:
    """Whether it mocks changed code, and then calls that itself."""
    nodes = [node for part in parts for node in ast.walk(part)]
    replaced = {last_name(target) for node in nodes for target in targets_of(node) if isinstance(target, ast.Attribute)}
    for node in nodes:
        if isinstance(node, ast.Call) and last_name(node) in ("patch", "object", "setattr"):
            words = (argument.value for argument in node.args[:2] if isinstance(argument, ast.Constant))
            replaced.update(str(word).rpartition(".")[2] for word in words)
    return any(
        isinstance(node, ast.Call) and last_name(node) in called and last_name(node) in replaced for node in nodes
    )


def _touches_nothing(code: Code, test: Function, parts: Sequence[Function]) -> bool:
    """Whether it uses only its own file's functions and the standard library, as a copy of the logic does."""
    nodes = [node for part in parts for node in ast.walk(part)]
    cases = [call.args[0] for call in test.decorator_list if isinstance(call, ast.Call) and call.args]
    given = set(re.findall(r"\w+", " ".join(map(ast.unparse, cases))))
    if set(parameters_of(test)) - given - {"self"}:  # a fixture
        return False
    own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    own.update(node.arg for node in nodes if isinstance(node, ast.arg))
    own.update(node.name for node in nodes if isinstance(node, Function | ast.ClassDef))
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            return False
        if isinstance(node, ast.Attribute) and last_name(node.value) == "self" and not _ASSERTING.fullmatch(node.attr):
            return False
        if isinstance(node, ast.Name) and (node.id not in own or node.id in code.imported):
            top = code.dotted(node).partition(".")[0]
            if node.id in code.imported:
                is_standard = top in sys.stdlib_module_names or top == "pytest"
            else:
                is_standard = hasattr(builtins, top)
            if not is_standard or top in _REACHING_OUT:
                return False
    return True


def _hollow_checks(parts: Sequence[Function], subjects: Collection[str]) -> set[ast.AST]:
    """The checks that always hold, are never reached, or whose failure is caught."""
    hollow: set[ast.AST] = set()
    for part in parts:
        same = _same_values(part, subjects)
        for node in ast.walk(part):
            if _always_holds(node, same):
                hollow.add(node)
            hollow.update(inner for statement in _harmless_under(node, part) for inner in ast.walk(statement))
    return hollow


def _same_values(function: Function, subjects: Collection[str]) -> dict[str, str]:
    """For each variable that only stands for another, or for an answer of the changed code: that expression."""
    acts = any(isinstance(node, ast.Expr) and not _is_a_check(node.value) for node in without_docstring(function.body))
    values: dict[str, list[str]] = {}
    for node in own_nodes(function.body):
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            is_an_alias = isinstance(node.value, ast.Name) or (last_name(node.value) in subjects and not acts)
            values.setdefault(node.targets[0].id, []).append(ast.dump(node.value) if is_an_alias else "")
    return {name: found[0] for name, found in values.items() if len(found) == 1 and found[0]}


def _always_holds(node: ast.AST, same: dict[str, str]) -> bool:
    def meanings(value: ast.expr) -> set[str]:
        is_an_alias = isinstance(value, ast.Name) and value.id in same
        return {ast.dump(value), same[last_name(value)]} if is_an_alias else {ast.dump(value)}

    def are_one(left: ast.expr, right: ast.expr) -> bool:
        return not meanings(left).isdisjoint(meanings(right))

    match node:
        case ast.Assert(test=test) | ast.Call(func=ast.Attribute(attr="assertTrue"), args=[test, *_]):
            return _always_holds(test, same)
        case ast.Call(func=ast.Attribute(attr="assertEqual" | "assertIs"), args=[left, right, *_]):
            return are_one(left, right)
        case ast.Compare(left=left, ops=[ast.Eq() | ast.Is() | ast.GtE() | ast.LtE()], comparators=[right]):
            return are_one(left, right) or last_name(right) == "ANY" or not names_in(node)
        case ast.BoolOp(op=ast.Or()):
            return any(_always_holds(value, same) for value in node.values)
        case ast.Call(func=ast.Name(id="isinstance"), args=[_, ast.Name(id="object")]):
            return True
        case ast.Constant(value=value):
            return bool(value)
    return isinstance(node, ast.Tuple | ast.Lambda | ast.GeneratorExp)


def _harmless_under(node: ast.AST, function: Function) -> Sequence[ast.stmt]:
    """The statements under a node that never run, or whose failures go nowhere."""
    match node:
        case ast.Try():
            for handler in node.handlers:
                catches = not handler.type or names_in(handler.type) & _CATCHING_ASSERTIONS
                if catches and not any(isinstance(part, ast.Raise) or _is_a_check(part) for part in ast.walk(handler)):
                    return node.body
        case ast.With() if any(last_name(item.context_expr) == "suppress" for item in node.items):
            return node.body
        case ast.If(test=ast.Constant(value=value)) if not value:
            return node.body
        case ast.For(iter=ast.List(elts=[]) | ast.Tuple(elts=[])):
            return node.body
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            if node is not function and not node.decorator_list and node.name not in names_in(function):
                return node.body
            ends = [at for at, statement in enumerate(node.body) if isinstance(statement, ast.Return)]
            return node.body[ends[0] + 1 :] if ends else ()
    return ()
