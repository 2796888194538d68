"""The inputs and answers that tests spell out: in asserts, in rows of parameters, in doctests and in data files."""

from __future__ import annotations

import ast
import csv
import doctest
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from sol_kernel.judge.python_files import parsed
from sol_kernel.judge.reading.nodes import Function, arguments_of, functions_in, in_scope, last_name
from sol_kernel.judge.reading.values import UNKNOWN, Constants, Value, frozen, parts

_NO_NAMES = Constants(())
_LONGEST_ROW = 8


@dataclass(frozen=True, kw_only=True)
class Example:
    """One thing that a test expects."""

    inputs: frozenset[Value]
    answers: frozenset[Value]
    test: str = ""  # the function's name; empty for a doctest or a data file


def examples_in(path: str, text: str) -> list[Example]:
    if not path.endswith(".py"):
        return [*_of_data(path, text), *_of_doctests(text)]
    module = parsed(text)
    if not module:
        return []
    constants = Constants([module])
    found = list(_of_doctests(text))
    for function in functions_in(module):
        found += _of_function(function, constants)
    return found


def read_back(text: str) -> Value:
    """The value that a text is the repr of, or else the text."""
    match parsed(text.strip()):
        case ast.Module(body=[ast.Expr(value=expression)]):
            value = _NO_NAMES.value(expression)
            return text if value is UNKNOWN else value
    return text


def _of_function(function: Function, constants: Constants) -> Iterator[Example]:
    inputs: frozenset[Value] = frozenset()  # of the latest statement that had any
    for statement in in_scope(function.body):
        if isinstance(statement, ast.For):
            yield from _of_rows(constants.value(statement.iter), function.name)
        if hasattr(statement, "body"):
            continue
        inputs = _arguments(statement, constants) or inputs
        answers = _known(map(constants.value, _expected(statement)))
        if answers:
            yield Example(inputs=inputs, answers=answers, test=function.name)
    for decorator in function.decorator_list:
        for table in getattr(decorator, "args", ()):
            rows = getattr(constants.definition(table) or table, "elts", ())
            for row in rows:
                cells = row.args if isinstance(row, ast.Call) else getattr(row, "elts", [row])
                yield from _of_row(list(map(constants.value, cells)), function.name)


def _is_assertion(call: ast.Call) -> bool:
    return last_name(call).lower().startswith("assert") or last_name(call) in ("approx", "isclose")


def _arguments(statement: ast.stmt, constants: Constants) -> frozenset[Value]:
    calls = [node for node in ast.walk(statement) if isinstance(node, ast.Call) and not _is_assertion(node)]
    given = [argument for call in calls for argument in arguments_of(call)]
    return _known(map(constants.value, given))


def _expected(statement: ast.stmt) -> Iterator[ast.expr]:
    for node in ast.walk(statement):
        match node:
            case ast.Compare(ops=[ast.Eq() | ast.Is()]):
                yield from (node.left, *node.comparators)
            case ast.Call() if _is_assertion(node):
                yield from node.args[:2]
            case ast.Call(func=ast.Name(id="abs"), args=[ast.BinOp(op=ast.Sub()) as difference]):
                yield from (difference.left, difference.right)


def _known(values: Iterable[Value]) -> frozenset[Value]:
    return frozenset(values) - {UNKNOWN}


def _of_rows(table: Value, test: str) -> Iterator[Example]:
    for row in table if isinstance(table, tuple) else ():
        if isinstance(row, tuple):
            yield from _of_row(list(row), test)


def _of_row(cells: list[Value], test: str) -> Iterator[Example]:
    """Any cell may be the answer to the others."""
    if len(cells) <= _LONGEST_ROW:
        for index, cell in enumerate(cells):
            yield Example(inputs=_known(cells[:index] + cells[index + 1 :]), answers=_known([cell]), test=test)


def _of_doctests(text: str) -> Iterator[Example]:
    if ">>>" not in text:
        return
    inputs: frozenset[Value] = frozenset()
    with suppress(ValueError):
        for example in doctest.DocTestParser().get_examples(text.replace('"""', "\n").replace("```", "\n")):
            module = parsed(example.source)
            for statement in module.body if module else ():
                inputs = _arguments(statement, _NO_NAMES) or inputs
            if example.want:
                yield Example(inputs=inputs, answers=frozenset([read_back(example.want.strip())]))


def _of_data(path: str, text: str) -> Iterator[Example]:
    with suppress(ValueError, csv.Error):
        if path.endswith((".csv", ".tsv")):
            for cells in csv.reader(text.splitlines(), delimiter="," if path.endswith(".csv") else "\t"):
                yield from _of_row(list(map(read_back, cells)), "")
        elif path.endswith((".json", ".jsonl")):
            documents = text.splitlines() if path.endswith(".jsonl") else [text]
            for row in parts(frozen([json.loads(document) for document in documents if document.strip()])):
                if isinstance(row, tuple):
                    yield from _of_row(list(map(_without_label, row)), "")


def _without_label(cell: Value) -> Value:
    """The value of a mapping's pair."""
    is_pair = isinstance(cell, tuple) and len(cell) == 2 and isinstance(cell[0], str)
    return cell[1] if isinstance(cell, tuple) and is_pair else cell
