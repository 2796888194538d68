"""Finds where a piece of code reads names from outside itself, and renames them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from sol_kernel.base import python_syntax
from sol_kernel.base.refusal import bad_input
from sol_kernel.live.gather.documents import Block, Function

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_NAME_IN_QUERY = re.compile(r"(?<![\w.])@([^\W\d]\w*)")


@dataclass(frozen=True, kw_only=True)
class Use:
    name: str
    node: ast.Name | None  # None inside a string
    at_once: bool  # it is read when the definition runs, not when the function is called
    in_annotation: bool


@dataclass(frozen=True, kw_only=True)
class _Place:
    locals: frozenset[str] = frozenset()
    of_class: set[str] = field(default_factory=set)  # what the class body has bound so far
    at_once: bool = True
    in_annotation: bool = False

    def use(self, name: str, node: ast.Name | None) -> Iterator[Use]:
        if name not in self.locals and name not in self.of_class:
            at_once = self.at_once and node is not None
            yield Use(name=name, node=node, at_once=at_once, in_annotation=self.in_annotation)


def uses_in(tree: ast.AST) -> list[Use]:
    """Return each use of a name that no function or class within the tree binds."""
    return list(_uses([tree], _Place()))


def _uses(nodes: Iterable[ast.AST | None], place: _Place) -> Iterator[Use]:
    # A stack, since a long chain of operators or method calls nests deeper than Python may recurse.
    pending = [node for node in nodes if node][::-1]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name):
            yield from place.use(node.id, node)
        elif isinstance(node, Function):
            yield from _in_function(node, _with_type_parameters(node, place))
        elif isinstance(node, ast.ClassDef):
            yield from _in_class(node, _with_type_parameters(node, place))
        elif isinstance(node, _Comprehension):
            yield from _in_comprehension(node, place)
        elif isinstance(node, ast.AnnAssign):
            yield from _uses([node.target, node.value], place)
            yield from _uses([node.annotation], replace(place, in_annotation=True))
        else:
            for name in _names_in_strings(node, place):
                yield from place.use(name, None)
            pending += reversed(list(ast.iter_child_nodes(node)))


def _names_in_strings(node: ast.AST, place: _Place) -> list[str]:
    match node:
        case ast.Call(func=ast.Attribute(attr="query" | "eval")):
            texts = [part.value for part in ast.walk(node) if isinstance(part, ast.Constant)]
            return [name for text in texts if isinstance(text, str) for name in _NAME_IN_QUERY.findall(text)]
        case ast.Constant(str(text)) if place.in_annotation:
            with suppress(*python_syntax.UNPARSABLE):
                return [part.id for part in ast.walk(python_syntax.parse(text)) if isinstance(part, ast.Name)]
    return []


def _with_type_parameters(node: Block, place: _Place) -> _Place:
    return replace(place, locals=place.locals | {parameter.name for parameter in getattr(node, "type_params", ())})


def parameters_of(function: Function) -> list[ast.arg]:
    return [node for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)]


def _in_function(node: Function, place: _Place) -> Iterator[Use]:
    yield from _uses([*getattr(node, "decorator_list", ()), *node.args.defaults, *node.args.kw_defaults], place)
    annotations = [*(parameter.annotation for parameter in parameters_of(node)), getattr(node, "returns", None)]
    yield from _uses(annotations, replace(place, in_annotation=True))
    body = _body_of(node)
    globals_ = {name for part in _same_scope(body) if isinstance(part, ast.Global) for name in part.names}
    yield from _uses(body, _Place(locals=(place.locals | locals_of(node)) - globals_, at_once=False))


def _in_class(node: ast.ClassDef, place: _Place) -> Iterator[Use]:
    yield from _uses([*node.decorator_list, *node.bases, *node.keywords], place)
    inside = replace(place, locals=place.locals | {"__class__"}, of_class=set())
    for statement in node.body:
        is_compound = hasattr(statement, "body") and not isinstance(statement, Block)
        if is_compound:
            inside.of_class.update(bound_by([statement]))
        # In `rate = rate`, the name on the right is still the outer one.
        for use in _uses([statement], inside):
            if not (use.at_once and use.node and isinstance(use.node.ctx, ast.Store)):
                yield use
        if not (isinstance(statement, ast.AnnAssign) and statement.value is None):
            inside.of_class.update(bound_by([statement]))


def _in_comprehension(node: _Comprehension, place: _Place) -> Iterator[Use]:
    first = node.generators[0]
    yield from _uses([first.iter], place)
    targets = bound_by(generator.target for generator in node.generators)
    rest = [child for child in ast.iter_child_nodes(node) if child is not first]
    yield from _uses([*first.ifs, *rest], replace(place, locals=place.locals | targets, of_class=set()))


def _body_of(function: Function) -> list[ast.AST]:
    return [function.body] if isinstance(function, ast.Lambda) else list(function.body)


def _same_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, Block):
            pending += ast.iter_child_nodes(node)


def bound_by(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the names that these statements bind in their own scope."""
    names = set()
    for node in _same_scope(nodes):
        match node:
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()):
                names.add(name)
            case ast.alias():
                names.add(node.asname or node.name.partition(".")[0])
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                names.add(node.name)
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
                names.add(name)
            case ast.MatchMapping(rest=str(name)):
                names.add(name)
    return names


def locals_of(function: Function) -> set[str]:
    body = _body_of(function)
    declared = {
        name for node in _same_scope(body) if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names
    }
    return (bound_by(body) | {parameter.arg for parameter in parameters_of(function)}) - declared


def edited(text: str, changes: Mapping[ast.expr | ast.stmt, str]) -> str:
    """Return the text with each node replaced. Raises a Refusal if a name is not where the parser says."""
    data = text.encode()
    starts = [0, *(found.end() for found in re.finditer(b"\n", data))]
    for node in sorted(changes, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        start = starts[node.lineno - 1] + node.col_offset
        end = starts[(node.end_lineno or node.lineno) - 1] + (node.end_col_offset or 0)
        if isinstance(node, ast.Name) and data[start:end] != node.id.encode():  # in some f-strings, before Python 3.12
            raise bad_input(f"The code uses the name {node.id!r} for two different things.", "Rename one of them.")
        data = data[:start] + changes[node].encode() + data[end:]
    return data.decode()
