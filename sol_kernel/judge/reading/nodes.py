"""Small questions about syntax trees."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef
Placed = ast.stmt | ast.expr | ast.excepthandler | ast.pattern
_CATCHES_A_MISSING_NAME = re.compile(r"ImportError|ModuleNotFoundError|NameError|AttributeError|\b(?:Base)?Exception\b")
_ASKS_ABOUT_THE_ENVIRONMENT = re.compile(
    r"TYPE_CHECKING|MYPY|platform|version|os\.name|implementation|find_spec|sys\.modules|import_module|importorskip"
    r"|hasattr|available|installed|\b_?(?:has|have|use)_|\b_?(?:py|is_py)_?\d|pypy|windows|\bwin|darwin|macos"
    r"|linux|posix|unix|^False$",
    re.IGNORECASE,
)
_A_FLAG = re.compile(r"(?:not )?(?:\w+\.)*_*[A-Z][A-Z\d_]+")


def last_name(node: ast.AST) -> str:
    """The `c` of `c`, `a.b.c` or `a.c(...)`; empty for anything else."""
    if isinstance(node, ast.Call):
        return last_name(node.func)
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def strings_in(node: ast.AST) -> list[str]:
    return [part.value for part in ast.walk(node) if isinstance(part, ast.Constant) and isinstance(part.value, str)]


def is_inert(statement: ast.stmt) -> bool:
    """Whether it is `pass`, `...` or a docstring."""
    return isinstance(statement, ast.Pass) or (
        isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    )


def is_stub(body: Iterable[ast.stmt]) -> bool:
    """Whether a body does nothing, says that it is not implemented, or gives one blank answer to everything."""
    match active_statements(body):
        case [] | [ast.Return(value=None | ast.Constant() | ast.Name(id="NotImplemented"))]:
            return True
        case [ast.Return(value=ast.List(elts=[]) | ast.Tuple(elts=[]) | ast.Dict(keys=[]))]:
            return True
        case [ast.Raise(exc=ast.expr() as error)]:
            words = " ".join([last_name(error), *strings_in(error)])
            return bool(re.search(r"not ?(?:yet )?implemented|\btodo\b", words, re.IGNORECASE))
    return False


def in_scope(body: Iterable[ast.AST]) -> Iterator[ast.stmt]:
    """The statements of a block and of the blocks under it, but not those inside functions and classes."""
    for node in body:
        if isinstance(node, ast.stmt):
            yield node
        if not isinstance(node, Function | ast.ClassDef | ast.expr):
            yield from in_scope(ast.iter_child_nodes(node))


def bound_by(statement: ast.stmt) -> list[str]:
    """The names that a definition, an assignment or an import gives a value."""
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return [statement.name]
        case ast.Import() | ast.ImportFrom():
            return [alias.asname or alias.name.partition(".")[0] for alias in statement.names]
        case ast.Assign() | ast.AnnAssign():
            parts = (part for target in targets_of(statement) for part in ast.walk(target))
            return [part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]
    return []


def catches_a_missing_name(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or bool(_CATCHES_A_MISSING_NAME.search(ast.unparse(handler.type)))


def unguarded(module: ast.Module) -> Iterator[ast.AST]:
    """The nodes that are meant to work everywhere: none that is optional, for types, or for one platform."""
    pending: list[ast.AST] = [module]
    while pending:
        node = pending.pop()
        yield node
        for child in ast.iter_child_nodes(node):
            if not _is_guard(child):
                pending.append(child)
            elif isinstance(child, ast.If) and isinstance(child.body[-1], ast.Return | ast.Raise):
                break  # it guards the rest of its block


def _is_guard(node: ast.AST) -> bool:
    match node:
        case ast.Try():
            return any(map(catches_a_missing_name, node.handlers))
        case ast.With():
            return any(last_name(item.context_expr) in ("suppress", "raises") for item in node.items)
        case ast.If() | ast.IfExp():
            test = ast.unparse(node.test)
            return bool(_ASKS_ABOUT_THE_ENVIRONMENT.search(test) or _A_FLAG.fullmatch(test))
    return False


def statements_in(node: ast.AST) -> Iterator[ast.AST]:
    """Every statement and handler under a node. It is quick, since it enters no expression."""
    pending = [node]
    for holder in pending:
        for field in ("body", "handlers", "orelse", "finalbody", "cases"):
            block = getattr(holder, field, None)
            if isinstance(block, list):
                pending += block
                yield from block


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These nodes and all under them, without the insides of nested functions and classes."""
    pending = list(nodes)
    for node in pending:
        yield node
        if not isinstance(node, Function | ast.ClassDef):
            pending += ast.iter_child_nodes(node)


def names_in(node: ast.AST) -> set[str]:
    """The variables and attributes that are spelled under a node."""
    return {last_name(part) for part in ast.walk(node) if isinstance(part, ast.Name | ast.Attribute)}


def parameters_of(function: Function) -> list[str]:
    given = function.args
    every = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    return [parameter.arg for parameter in every if parameter]


def targets_of(node: ast.AST) -> list[ast.expr]:
    """What an assignment of any kind writes to."""
    if isinstance(node, ast.Assign):
        return node.targets
    return [node.target] if isinstance(node, ast.AnnAssign | ast.AugAssign | ast.NamedExpr) else []


def without_docstring(body: list[ast.stmt]) -> list[ast.stmt]:
    return [node for node in body if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))]


def names_used(node: ast.AST | None) -> set[str]:
    """The names and attributes that code reads."""
    nodes = (part for part in ast.walk(node) if isinstance(part, ast.Name | ast.Attribute)) if node else ()
    return {last_name(part) for part in nodes if isinstance(part.ctx, ast.Load)}


def functions_in(node: ast.AST) -> list[Function]:
    """At any depth, outermost first."""
    return [statement for statement in statements_in(node) if isinstance(statement, Function)]


def arguments_of(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def active_statements(body: Iterable[ast.stmt]) -> list[ast.stmt]:
    """Without `pass`, `...` and docstrings."""
    return [statement for statement in body if not is_inert(statement)]
