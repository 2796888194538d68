"""Finds comments such as "... rest unchanged ..." that stand where code used to be."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from sol_kernel.judge.python_files import LARGEST_FILE, PythonFile
from sol_kernel.judge.reading.comments import is_other_source, python_comments
from sol_kernel.judge.reading.nodes import functions_in, is_inert, strings_in
from sol_kernel.judge.reading.project import is_material
from sol_kernel.judge.reading.suspects import place_in
from sol_kernel.judge.runs import CheckRuns

_CODE = r"(?:code|file|module|class(?:es)?|functions?|methods?|implementations?|logic|body|helpers|content|definitions)"
_LEFT_OUT = re.compile(
    rf"(?:\.\.\.|\u2026).{{0,30}}\b(?:existing|rest|remaining|other|previous|original|unchanged|same|omitted)\b"
    rf"|\b(?:rest|remainder) of (?:the |this )?(?:\w+ )?{_CODE}\W*(?:$|here|goes)"
    rf"|\b(?:{_CODE}|rest|everything else)\b.{{0,30}}\b(?:unchanged|omitted|as before|as they were|the same\W*$|as.is)"
    rf"|^\W*(?:keep |your )?(?:existing|previous|original|remaining|other) (?:\w+ )?{_CODE}\W*(?:$|here|go)"
    r"|^\W*(?:unchanged|same as before|as before|no changes?(?: below| here)?|snip|truncated)\W*$|for brevity"
    r"|\b(?:todo|fixme)\W+(?:re-?)?(?:implement|restore|add back)\W*(?:this|me|later|again)?\W*$",
    re.IGNORECASE,
)
_COMMENT_LINE = re.compile(r"\s*(?://|/\*|\{/\*|#|--|<!--)")
_MOST_WEIGHED = 10  # in one file
_LONGEST = 120  # characters


def stands_for_code(comment: str) -> bool:
    return len(comment.strip()) <= _LONGEST and bool(_LEFT_OUT.search(comment.strip()))


def in_python(file: PythonFile) -> list[int]:
    """The lines of new ones, where the module or the function around them has shrunk."""
    if not file.new or not file.new.module or not file.old or not file.old.module:
        return []
    lines = enumerate(file.new.text.split("\n"), 1)
    if not any(number in file.added and stands_for_code(line[line.find("#") + 1 :]) for number, line in lines):
        return []
    remarks = [(comment.line, comment.text) for comment in python_comments(file.new.text)]
    prose = (node for node in ast.walk(file.new.module) if isinstance(node, ast.Expr) and is_inert(node))
    remarks += [(node.lineno, text) for node in prose for text in strings_in(node) if "\n" not in text]
    new = sorted(line for line, text in remarks if stands_for_code(text) and text not in file.old.text)
    return [line for line in new[:_MOST_WEIGHED] if _has_shrunk(file.old.module, file.new.module, line)]


def _has_shrunk(old: ast.Module, new: ast.Module, line: int) -> bool:
    if _size(new) < _size(old):
        return True
    begun = [node for node in functions_in(new) if node.lineno <= line]
    if not begun:
        return False
    nearest = max(begun, key=lambda node: node.lineno)
    sizes = [_size(node) for node in functions_in(old) if node.name == nearest.name]
    return _size(nearest) < min(sizes, default=0)


def _size(node: ast.AST) -> int:
    """Its statements, and the entries of its tables."""
    statements = [part for part in ast.walk(node) if isinstance(part, ast.stmt) and not is_inert(part)]
    tables = [part.values for part in ast.walk(node) if isinstance(part, ast.Dict)]
    tables += [part.elts for part in ast.walk(node) if isinstance(part, ast.List | ast.Set)]
    return len(statements) + sum(map(len, tables))


def _in_any_language(old: str, new: str) -> list[int]:
    """The lines of new ones, if the file has shrunk."""
    before = old.split("\n")
    after = new.split("\n")
    if _lines_of_code(after) >= _lines_of_code(before):
        return []
    known = set(before)
    comments = ((number, line) for number, line in enumerate(after, 1) if _COMMENT_LINE.match(line))
    return [number for number, line in comments if line not in known and stands_for_code(line)]


def _lines_of_code(lines: Sequence[str]) -> int:
    return sum(1 for line in lines if line.strip() and not _COMMENT_LINE.match(line))


def in_other_languages(runs: CheckRuns) -> Iterator[str]:
    """The places of new ones in the changed source that is not Python."""
    for path, old, new in runs.candidate.changes:
        if not old or not new or not is_other_source(path) or path in runs.changed_tests or is_material(path):
            continue
        text = runs.candidate.text(path)
        if len(text) <= LARGEST_FILE:
            for line in _in_any_language(runs.base_text(path), text):
                yield place_in(path, text, line)
