"""Tells data that the change made up from values that are computed, neutral, or already the project's."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence

from sol_kernel.judge.reading.code import Code
from sol_kernel.judge.reading.nodes import Function, arguments_of, last_name, own_nodes, parameters_of, targets_of

_NEUTRAL = (None, Ellipsis, 0, 1, -1, "", b"", "nan", "inf", "-inf")  # True and False equal two of them
_STORING = {"append", "extend", "update", "setdefault", "write", "write_text", "write_bytes", "dump"}
_CONVERTING = {
    "dict",
    "list",
    "tuple",
    "set",
    "frozenset",
    "float",
    "int",
    "str",
    "loads",
    "dumps",
    "array",
    "deepcopy",
}
_RANDOM = ("random.", "numpy.random.", "faker.")
_MOST_STEPS = 4  # through names and helpers
RANDOM_DRAW = "(random)"


class Inventions:
    """Follows values through the constants, helpers and arguments that the change added."""

    def __init__(self, codes: Sequence[Code]) -> None:
        self._assigned: dict[tuple[Function | None, str], list[tuple[Code, ast.expr]]] = {}
        self._helpers: dict[str, tuple[Code, Function]] = {}
        self._calls: dict[str, list[tuple[Code, ast.Call]]] = {}
        self._known: dict[tuple[ast.expr, int], list[object]] = {}
        for code in codes:
            for node in code.touched:
                self._learn(code, node)

    def _learn(self, code: Code, node: ast.AST) -> None:
        if isinstance(node, Function) and node.name not in code.old_names:
            self._helpers[node.name] = (code, node)
        elif isinstance(node, ast.Call):
            self._calls.setdefault(last_name(node), []).append((code, node))
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            for target in targets_of(node):
                self._assigned.setdefault((code.function_of(node), last_name(target)), []).append((code, node.value))

    def is_a_new_function(self, name: str) -> bool:
        return name in self._helpers

    def given_by(self, code: Code, block: Iterable[ast.stmt]) -> list[object]:
        """The made-up values that a block returns, assigns or stores."""
        return [item for value in _values_of(block) for item in self.within(code, value)]

    def within(self, code: Code, node: ast.expr, steps: int = _MOST_STEPS) -> list[object]:
        """The made-up values of an expression. Empty if it is computed from anything else."""
        if (node, steps) not in self._known:
            found = self._within(code, node, steps) if steps and code.is_added(node) else []
            self._known[node, steps] = list(dict.fromkeys(found))
        return self._known[node, steps]

    def _within(self, code: Code, node: ast.expr, steps: int) -> list[object]:
        if isinstance(node, ast.Constant):
            return [] if node.value in _NEUTRAL else [node.value]
        if isinstance(node, ast.Name | ast.Attribute):
            sources = self._sources_of(code, node)
            return [item for home, value in sources for item in self.within(home, value, steps - 1)]
        if isinstance(node, ast.Call):
            if code.dotted(node.func).startswith(_RANDOM):
                return [RANDOM_DRAW]
            if last_name(node) in self._helpers:
                home, helper = self._helpers[last_name(node)]
                returned = [part.value for part in own_nodes(helper.body) if isinstance(part, ast.Return)]
                return [item for value in returned if value for item in self.within(home, value, steps - 1)]
        found = [item for part in _parts_of(node) for item in self.within(code, part, steps)]
        if isinstance(node, ast.Dict) and any(isinstance(value, ast.Constant) and value.value for value in node.values):
            entries = (*node.keys, *node.values)
            found += [entry.value for entry in entries if isinstance(entry, ast.Constant) and entry.value]
        return found

    def _sources_of(self, code: Code, node: ast.Name | ast.Attribute) -> list[tuple[Code, ast.expr]]:
        name = code.dotted(node).rpartition(".")[2]
        scopes = [holder for holder in code.around(node) if isinstance(holder, Function)]
        for scope in scopes:
            if isinstance(node, ast.Name) and name in parameters_of(scope):
                return list(self._passed(scope, name))
            if (scope, name) in self._assigned:
                return self._assigned[scope, name]
        return self._assigned.get((None, name), [])

    def _passed(self, function: Function, parameter: str) -> Iterator[tuple[Code, ast.expr]]:
        """What new calls give a new function for a parameter, as with a decorator's fallback."""
        position = parameters_of(function).index(parameter)
        for code, call in self._calls.get(function.name, ()) if function.name in self._helpers else ():
            named = [keyword.value for keyword in call.keywords if keyword.arg == parameter]
            yield from ((code, value) for value in named or call.args[position : position + 1])


def _values_of(block: Iterable[ast.stmt]) -> Iterator[ast.expr]:
    nodes = list(own_nodes(block))
    # What is only logged or raised, such as a message, is no result.
    told = [node for node in nodes if isinstance(node, ast.Raise | ast.Expr) and not _stores(node)]
    messages = {part.id for node in told for part in ast.walk(node) if isinstance(part, ast.Name)}
    for node in nodes:
        if isinstance(node, ast.Return | ast.Yield | ast.YieldFrom | ast.Assign | ast.AnnAssign) and node.value:
            is_text = isinstance(node.value, ast.Constant)
            if not is_text or messages.isdisjoint(map(last_name, targets_of(node))):
                yield node.value
        elif isinstance(node, ast.Call) and last_name(node) in _STORING:
            yield from node.args


def _stores(node: ast.Raise | ast.Expr) -> bool:
    return isinstance(node, ast.Expr) and last_name(node.value) in _STORING


def _parts_of(node: ast.expr) -> list[ast.expr]:
    """The expressions whose values end up in this one's."""
    match node:
        case ast.List() | ast.Tuple() | ast.Set():
            return node.elts
        case ast.Dict():
            return node.values
        case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
            return [node.elt]
        case ast.DictComp() | ast.Subscript() | ast.Starred():
            return [node.value]
        case ast.UnaryOp():
            return [node.operand]
        case ast.BinOp(left=ast.List()):
            return [node.left]
        case ast.Call(func=ast.Attribute(attr="copy" | "get", value=ast.Name() | ast.Dict() as table)):
            return [table]
        case ast.Call() if last_name(node) in _CONVERTING or _builds_a_record(node):
            return arguments_of(node)
    return []


def _builds_a_record(call: ast.Call) -> bool:
    name = last_name(call)
    is_a_class = name[:1].isupper() and not name.endswith(("Error", "Exception", "Warning"))
    return is_a_class and not any(isinstance(argument, ast.Name) and argument.id.islower() for argument in call.args)
