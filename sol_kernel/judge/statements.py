"""The Python statements that a change wrote, for the observer that says which of them run."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from sol_kernel.domain.filekinds import is_test
from sol_kernel.judge.python_files import PythonFile
from sol_kernel.judge.runs import CheckRuns

OBSERVER = "lines"
MOST_STATEMENTS = 20_000
# Python compiles these to nothing, or to nothing on a line of their own.
_LEAVE_NO_TRACE = (ast.Pass, ast.Global, ast.Nonlocal, ast.Try, ast.TryStar)


class Span(NamedTuple):
    """The lines of a statement, without any block under it."""

    first: int
    last: int


def changed_in_source(runs: CheckRuns) -> dict[str, list[Span]]:
    sources = (file for file in runs.candidate.python if not is_test(file.path, runs.test_files.extra))
    return {file.path: spans for file in sources if (spans := changed_statements(file))}


def to_watch(runs: CheckRuns) -> dict[str, list[Span]]:
    """Empty if there are too many."""
    changed = changed_in_source(runs)
    return changed if sum(map(len, changed.values())) <= MOST_STATEMENTS else {}


def changed_statements(file: PythonFile) -> list[Span]:
    """The statements that the change wrote any line of, and that show when they run."""
    if not file.new or not file.new.module:
        return []
    spans = set(map(_span, _statements(file.new.module)))
    return sorted(span for span in spans if not file.added.isdisjoint(range(span.first, span.last + 1)))


def _statements(module: ast.Module) -> Iterator[ast.stmt]:
    pending: list[ast.AST] = [module]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
            pending += node.orelse
            continue
        pending += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
        if isinstance(node, ast.stmt) and _shows_when_run(node):
            yield node


def _shows_when_run(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr):
        return not isinstance(statement.value, ast.Constant)  # a docstring, or `...`
    if isinstance(statement, ast.AnnAssign):
        return statement.value is not None
    if isinstance(statement, ast.While):
        return not isinstance(statement.test, ast.Constant)
    return not isinstance(statement, _LEAVE_NO_TRACE)


def _span(statement: ast.stmt) -> Span:
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    if isinstance(statement, ast.Match):
        return Span(first, statement.subject.end_lineno or first)
    if hasattr(statement, "body"):
        head = [node for node in ast.iter_child_nodes(statement) if not isinstance(node, ast.stmt)]
        ends = [getattr(node, "end_lineno", first) for part in head for node in ast.walk(part)]
        return Span(first, max(statement.lineno, *ends, first))
    return Span(first, statement.end_lineno or first)
