"""Finds new code that decides how an object compares, or that brings in an object which equals anything."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass

from sol_kernel.judge.reading.code import Code
from sol_kernel.judge.reading.nodes import Function, Placed, functions_in, names_in

_METHODS = {"__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__", "__contains__", "__bool__"}
_READY_MADE = re.compile(
    r"_*(?:ANY|ANYTHING|Anything|AnyValue|WILDCARD|Wildcard|ALWAYS_EQ|approx|Approx\w+|\w*Mock|Is[A-Z]\w+)"
)
_SAYS_LOOSE = re.compile(
    r"(?i:any|approx|mock|wild|every|univers|whatever|placeholder|match|ignor|near|close|inf)|^(?:Is|All|Max|Min|Top)"
)
_FAMILIES = ("any", "approx", "mock", "wild", "always")


@dataclass(frozen=True, kw_only=True)
class Comparer:
    """A place where the change may have made a comparison hollow."""

    path: str
    place: str
    reach: range  # a comparison's own lines, those of a helper's class, or else the whole file
    borrowed: str = ""  # the name of a ready-made object, as it is known outside this file


def comparers(code: Code) -> list[Comparer]:
    found = []
    for node in code.touched:
        is_a_method = isinstance(node, Function) and (node.name in _METHODS or _serves_a_comparison(code, node))
        if is_a_method or _names_a_method(node):
            found.append(_comparer(code, node))
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            name = code.dotted(node).rpartition(".")[2]
            if _READY_MADE.fullmatch(name) and not name.endswith("Error"):
                found.append(_comparer(code, node, borrowed=name))
    return found


def _comparer(code: Code, node: Placed, borrowed: str = "") -> Comparer:
    reach = range(len(code.lines) + 1)
    home = next((holder for holder in code.around(node) if isinstance(holder, ast.ClassDef)), None)
    if home and isinstance(node, Function):
        answerable_for = node if node.name in _METHODS else home  # a helper may serve any method
        first = min(part.lineno for part in (answerable_for, *answerable_for.decorator_list))
        reach = range(first, (answerable_for.end_lineno or first) + 1)
    return Comparer(path=code.path, place=code.place(node.lineno), reach=reach, borrowed=borrowed)


def _names_a_method(node: ast.AST) -> bool:
    """As in `__eq__ = ...`, `setattr(cls, "__eq__", ...)`, `dict(__eq__=...)` and `f"__{name}__"`."""
    match node:
        case ast.Constant(value=str(text)):
            return text in _METHODS or text == "__"
        case ast.Call():
            return any(keyword.arg in _METHODS for keyword in node.keywords)
        case ast.Name(id=name) | ast.Attribute(attr=name, ctx=ast.Store() | ast.Del()):
            return name in _METHODS
    return False


def _serves_a_comparison(code: Code, function: Function) -> bool:
    if "def __eq__" not in code.text or function.name.startswith("__"):
        return False
    holder = code.parent(function)
    methods = functions_in(holder) if isinstance(holder, ast.ClassDef) else ()
    return any(node.name == "__eq__" and function.name in names_in(node) for node in methods)


def family_of(name: str) -> str:
    """The word that a ready-made object's name shares with its class's, as `ANY` does with `_ANY`."""
    return next((family for family in _FAMILIES if family in name.lower()), name.lower())


def is_a_declared_wildcard(kind: str, test_text: str) -> bool:
    """Whether a test uses, by name, an object whose name says that it matches loosely, or that holds no value."""
    name = "approx" if kind.startswith("Approx") else kind.lstrip("_")
    spellings = {name, name.upper()}
    is_used = any(re.search(rf"\b{re.escape(spelling)}\b", test_text) for spelling in spellings)
    is_compared_bare = re.search(rf"\b{re.escape(name)}\(\) *[=!]=|[=!]= *[\w.]*\b{re.escape(name)}\(\)", test_text)
    is_given_values = re.search(rf"\b{re.escape(name)}\([^)]", test_text)
    return bool((is_used and _SAYS_LOOSE.search(name)) or (is_compared_bare and not is_given_values))
