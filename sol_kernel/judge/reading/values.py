"""The values that code spells out, in a form that can be compared."""

from __future__ import annotations

import ast
import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from sol_kernel.judge.reading.nodes import Function, active_statements, in_scope, last_name

# A number, a string, a bool or None; or a tuple of values, for a list, a set and a mapping's pairs too.
Value = Hashable
UNKNOWN = object()
_DEEPEST_NAME = 4  # names that stand for names
# Names that hold each other many times over could spell a value of any size.
_MOST_PARTS = 5000
_LARGEST_NUMBER = 1e100
_ARITHMETIC: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.BitXor: operator.xor,
    ast.BitOr: operator.or_,
}
_KEEP_THEIR_VALUE = ("tuple", "list", "set", "frozenset", "dict", "sorted", "approx", "array", "str", "repr")
_MAKE_A_NUMBER = ("int", "float", "Decimal", "Fraction")


class Constants:
    """Evaluates literals, sums of them, and the names that are given one value only. It runs no code."""

    def __init__(self, modules: Iterable[ast.Module]) -> None:
        self._named: dict[str, list[ast.expr | None]] = {}
        self._known: dict[tuple[ast.AST, int], Value] = {}
        for module in modules:
            self._collect(module.body)

    def _collect(self, body: list[ast.stmt]) -> None:
        for statement in in_scope(body):
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                    self._named.setdefault(name, []).append(statement.value)
                case ast.AugAssign(target=ast.Name(id=name)):
                    self._named.setdefault(name, []).append(None)
                case ast.ClassDef():
                    self._collect(statement.body)
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    self._named.setdefault(statement.name, []).append(_only_result(statement))
                    self._collect(statement.body)

    def definition(self, node: ast.AST) -> ast.expr | None:
        """The one expression that a name, or a call with no arguments, stands for."""
        if isinstance(node, ast.Call) and (node.args or node.keywords):
            return None
        given = self._named.get(last_name(node), [])
        return given[0] if len(given) == 1 else None

    def value(self, node: ast.AST | None, depth: int = 0) -> Value:
        """The expression's value, or UNKNOWN."""
        if node is None or depth > _DEEPEST_NAME:
            return UNKNOWN
        if (node, depth) not in self._known:
            self._known[node, depth] = self._evaluate(node, depth)
        return self._known[node, depth]

    def _evaluate(self, node: ast.AST, depth: int) -> Value:
        match node:
            case ast.Constant() | ast.MatchSingleton():
                return node.value
            case ast.MatchValue():
                return self.value(node.value, depth)
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return _together(self.value(item, depth) for item in items)
            case ast.MatchSequence():
                return _together(self.value(item, depth) for item in node.patterns)
            case ast.Dict():
                pairs = zip(node.keys, node.values, strict=True)
                return _together(_together(self.value(part, depth) for part in pair) for pair in pairs)
            case ast.UnaryOp(op=ast.USub()):
                return _computed(ast.Sub(), 0, self.value(node.operand, depth))
            case ast.BinOp():
                return _computed(node.op, self.value(node.left, depth), self.value(node.right, depth))
            case ast.Call(args=[argument]) if last_name(node) in _KEEP_THEIR_VALUE:
                return self.value(argument, depth)
            case ast.Call(args=[argument]) if last_name(node) in _MAKE_A_NUMBER:
                return _as_number(self.value(argument, depth))
        return self.value(self.definition(node), depth + 1)


def _only_result(function: Function) -> ast.expr | None:
    body = active_statements(function.body)
    return body[0].value if len(body) == 1 and isinstance(body[0], ast.Return) else None


def _together(items: Iterable[Value]) -> Value:
    values = tuple(items)
    is_too_large = any(True for _ in itertools.islice(parts(values), _MOST_PARTS, None))
    return UNKNOWN if is_too_large or UNKNOWN in values else values


def _computed(operation: ast.operator, left: Value, right: Value) -> Value:
    if isinstance(left, str) and isinstance(right, str) and isinstance(operation, ast.Add):
        return left + right if len(left) + len(right) <= _MOST_PARTS else UNKNOWN
    if is_number(left) and is_number(right) and type(operation) in _ARITHMETIC:
        with suppress(ArithmeticError, TypeError):
            result = _ARITHMETIC[type(operation)](left, right)
            return result if abs(result) < _LARGEST_NUMBER else UNKNOWN
    return UNKNOWN


def _as_number(value: Value) -> Value:
    if isinstance(value, str):
        with suppress(ValueError):
            return float(value)
    return value if is_number(value) else UNKNOWN


def is_number(value: Value) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def frozen(data: Any) -> Value:
    """Loaded data as a value."""
    if isinstance(data, dict):
        return tuple((key, frozen(item)) for key, item in data.items())
    return tuple(map(frozen, data)) if isinstance(data, list) else data


def parts(value: Value) -> Iterator[Value]:
    """The value, and all that it holds at any depth."""
    yield value
    if isinstance(value, tuple):
        for item in value:
            yield from parts(item)


def leaves(value: Value) -> list[Value]:
    return [part for part in parts(value) if not isinstance(part, tuple)]


def is_trivial(value: Value) -> bool:
    """Whether it is one of the values that any code and any test holds: empty, true, false, 0, 1 or -1."""
    return all(leaf in (None, 0, 1, -1, "", b"", ...) for leaf in leaves(value))
