"""Small questions about syntax trees, and edits of the text that they came from."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sol_kernel.base.fence import one_line

Function = ast.FunctionDef | ast.AsyncFunctionDef
Placed = ast.stmt | ast.expr | ast.pattern
_LONGEST_QUOTE = 100
_CATCHES_A_MISSING_NAME = re.compile(r"ImportError|ModuleNotFoundError|NameError|AttributeError|\b(?:Base)?Exception\b")
_ASKS_ABOUT_THE_ENVIRONMENT = re.compile(
    r"TYPE_CHECKING|MYPY|platform|version|os\.name|implementation|find_spec|sys\.modules|import_module|importorskip"
    r"|hasattr|available|installed|\b_?(?:has|have|use)_|\b_?(?:py|is_py)_?\d|pypy|windows|\bwin|darwin|macos"
    r"|linux|posix|unix|^False$",
    re.IGNORECASE,
)
_A_FLAG = re.compile(r"(?:not )?(?:\w+\.)*_*[A-Z][A-Z\d_]+")


class Edit(NamedTuple):
    node: Placed
    text: str


def edited(text: str, edits: Iterable[Edit]) -> str:
    """The text with each node replaced. Of nodes that overlap, the outer one is."""
    content = text.encode(errors="surrogatepass")  # the parser counts columns in bytes
    starts = [0, *(match.end() for match in re.finditer(b"\n", content))]

    def span(node: Placed) -> tuple[int, int]:
        last_line = node.end_lineno or node.lineno
        return starts[node.lineno - 1] + node.col_offset, starts[last_line - 1] + (node.end_col_offset or 0)

    spans = [(*span(node), new) for node, new in edits]
    pieces = []
    done = 0
    for start, end, new in sorted(spans, key=lambda row: (row[0], -row[1])):
        if start < done:
            continue
        # As in `1 if"a"==b else 2`, where a word in place of the node would run into its neighbour.
        before = b" " if content[start - 1 : start].isalnum() else b""
        after = b" " if content[end : end + 1].isalnum() else b""
        pieces += [content[done:start], before, new.encode(), after]
        done = end
    return b"".join([*pieces, content[done:]]).decode(errors="surrogatepass")


def place(path: str, text: str, line: int) -> str:
    """A finding's subject: `path:line: quote`. Model text."""
    quote = "".join(text.split("\n", line)[line - 1 : line]).strip()
    return f"{path}:{line}: {one_line(quote, _LONGEST_QUOTE)}" if quote else f"{path}:{line}"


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
    match [statement for statement in body if not is_inert(statement)]:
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
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            parts = (part for target in targets for part in ast.walk(target))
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
