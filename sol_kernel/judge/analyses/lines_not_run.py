"""Shows which changed Python statements no test ran. It watches a run of its own, so no verdict rests on it."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from sol_kernel.base import runtime
from sol_kernel.base.wording import counted
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.domain.filekinds import is_test
from sol_kernel.domain.findings import LINES_NOT_RUN, Section
from sol_kernel.domain.jobs import Errand
from sol_kernel.domain.spec import NO_CHECK
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.python_files import PythonFile

TITLE = LINES_NOT_RUN
MOST_STATEMENTS = 20_000
_OBSERVER = "lines"
# Python compiles these to nothing, or to nothing on a line of their own.
_LEAVE_NO_TRACE = (ast.Pass, ast.Global, ast.Nonlocal, ast.Try, ast.TryStar)


class Span(NamedTuple):
    """The lines of a statement, without any block under it."""

    first: int
    last: int


async def analyse(candidate: Candidate, runners: Sequence[CheckRunner], extra_tests: Collection[str]) -> Section:
    watchable = [run for run in runners if run.trace.may_test_python]
    if candidate.spec.check == NO_CHECK or not watchable:
        return Section(title=TITLE)
    wanted = await runtime.offload(_changed_statements, candidate, extra_tests)
    total = sum(map(len, wanted.values()))
    if not total:
        return Section(title=TITLE)
    if total > MOST_STATEMENTS:
        return Section(title=TITLE, summary=f"not measured, since over {MOST_STATEMENTS:,} statements changed")
    errand = Errand(observers={_OBSERVER: wanted}, needs_report=False)
    results = await runtime.each(run(candidate.tree, errand=errand) for run in watchable)
    ran = {line for result in results for line in result.observed.get(_OBSERVER, ())}
    missed = {path: [span for span in spans if f"{path}:{span.first}" not in ran] for path, spans in wanted.items()}
    count = sum(map(len, missed.values()))
    if not count:
        return Section(title=TITLE, summary=f"none; the tests ran {counted(total, 'changed statement')}")
    if any(result.stopped for result in results) or "started" not in ran:
        return Section(title=TITLE, summary="not measured, since the check's Python could not be watched to its end")
    # The acceptance tests have runs of their own, which are not watched.
    watched = "any test of the project" if candidate.spec.has_hidden_tests else "any test"
    return Section(
        title=TITLE,
        summary=f"{count} of {counted(total, 'changed statement')} did not run in {watched}",
        subjects=tuple(f"{path}:{lines}" for path, spans in missed.items() for lines in _ranges(spans)),
    )


def _changed_statements(candidate: Candidate, extra_tests: Collection[str]) -> dict[str, list[Span]]:
    sources = (file for file in candidate.python if not is_test(file.path, extra_tests))
    return {file.path: spans for file in sources if (spans := changed_statements(file))}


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


def _ranges(spans: Sequence[Span]) -> list[str]:
    """Such as "7" and "12-15", with statements that follow each other joined."""
    joined: list[Span] = []
    for span in spans:
        if joined and span.first <= joined[-1].last + 1:
            joined[-1] = Span(joined[-1].first, max(span.last, joined[-1].last))
        else:
            joined.append(span)
    return [str(first) if first == last else f"{first}-{last}" for first, last in joined]
