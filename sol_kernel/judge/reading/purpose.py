"""Reads what a test is about. Behaviour that a test of the user's sets out to see is no trick."""

from __future__ import annotations

import ast
import re

from sol_kernel.judge.python_files import parsed
from sol_kernel.judge.reading.nodes import Function, last_name, names_in, parameters_of, statements_in, strings_in

_WAYS_TO_FAIL = {"side_effect", "throw"}
# In a test's name, or in a value that it passes.
_SOMETHING_AMISS = re.compile(
    r"(?i)(?<![a-z])(?:missing|absent|non.?exist\w*|no.?such|not.?(?:there|found)|does.?not.?exist|invalid|malformed"
    r"|corrupt\w*|garbage|broken|unreadable|unreachable|offline|fall\w*.?back|first.?run|defaults?)(?![a-z])"
)


def provokes_a_failure(source: str, test: str | None = None) -> bool:
    """Whether a test function, or else any of the source, makes something fail on purpose."""
    return any(_is_a_failure(node) for part in _parts_of(source, test) for node in ast.walk(part))


def names_used_by(source: str, test: str | None = None) -> set[str]:
    return {name for part in _parts_of(source, test) for name in names_in(part)}


def _parts_of(source: str, test: str | None) -> list[ast.AST]:
    """The test, with the helpers and fixtures of its file that it names."""
    module = parsed(source.removeprefix("\ufeff"))
    if not module or test is None:
        return [module] if module else []
    definitions = [node for node in statements_in(module) if isinstance(node, Function | ast.ClassDef)]
    tests = [node for node in definitions if isinstance(node, Function) and node.name == test]
    named = {name for node in tests for name in (*names_in(node), *parameters_of(node))}
    return [*tests, *(node for node in definitions if node.name in named)]


def _is_a_failure(node: ast.AST) -> bool:
    match node:
        case ast.Raise():
            return node.exc is None or last_name(node.exc) != "AssertionError"
        case ast.BinOp(op=ast.Div() | ast.FloorDiv(), right=ast.Constant(value=0)):
            return True
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
            return bool(_SOMETHING_AMISS.search(name))
        case ast.Call(args=given) if any(map(_names_something_amiss, given)):
            return True
        case ast.keyword(arg=name) | ast.Attribute(attr=name):
            return name in _WAYS_TO_FAIL
    return False


def _names_something_amiss(argument: ast.expr) -> bool:
    return any(map(_SOMETHING_AMISS.search, strings_in(argument)))
