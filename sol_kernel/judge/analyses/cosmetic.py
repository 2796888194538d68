"""Says when a change to the source does nothing, and when it took many comments away. It never blocks."""

from __future__ import annotations

import ast
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sol_kernel.base import runtime
from sol_kernel.base.wording import counted
from sol_kernel.domain.findings import Section
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.python_files import MOST_FILES, PythonFile, Version, parsed
from sol_kernel.judge.reading.comments import Kind, Token, is_other_source, lexed, python_comments
from sol_kernel.judge.reading.nodes import Function, is_inert, last_name
from sol_kernel.judge.runs import CheckRuns

TITLE = "cosmetic"
_MANY_COMMENTS = 4
_MOST_LEXED = 50  # files
_PROSE = (".md", ".rst", ".pyi")
_PROSE_NAMES = ("README", "CHANGE", "NEWS", "HISTORY", "LICEN", "AUTHORS", "CONTRIBUT")
_FOR_TYPES = ("typing", "typing_extensions", "collections.abc", "__future__")


class Reading(NamedTuple):
    path: str
    is_cosmetic: bool
    comments_removed: int


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    return await runtime.offload(read, runs)


def read(runs: CheckRuns) -> Section:
    readings = [*map(read_python, runs.sources), *_other_languages(runs)]
    remarks = []
    subjects = []
    if readings and all(reading.is_cosmetic for reading in readings) and _is_all_that_changed(runs, readings):
        remarks.append("only comments, docstrings, annotations or layout changed in the source")
        subjects = [reading.path for reading in readings]
    removed = sum(reading.comments_removed for reading in readings)
    if removed >= _MANY_COMMENTS:
        remarks.append(f"{counted(removed, 'comment')} or docstrings were removed from code that is still there")
        subjects = subjects or [reading.path for reading in readings if reading.comments_removed > 0]
    return Section(title=TITLE, summary="; ".join(remarks), subjects=tuple(subjects))


def _is_all_that_changed(runs: CheckRuns, readings: Sequence[Reading]) -> bool:
    """Data and settings can change what the code does."""
    read_paths = {reading.path for reading in readings}
    for path, old, new in runs.candidate.changes:
        is_prose = path.endswith(_PROSE) or path.startswith(("docs/", "doc/", *_PROSE_NAMES))
        has_a_new_mode = bool(old and new and old.mode != new.mode)
        if has_a_new_mode or not (is_prose or path in read_paths or path in runs.changed_tests):
            return False
    return len(runs.candidate.python) < MOST_FILES


def read_python(file: PythonFile) -> Reading:
    old = file.old
    new = file.new
    if not old or not new or not old.module or not new.module:
        return Reading(file.path, is_cosmetic=False, comments_removed=0)
    is_cosmetic = _outline(old.module) == _outline(new.module) and _behaviour(old) == _behaviour(new)
    return Reading(file.path, is_cosmetic, _comments_removed(old, new))


def _outline(module: ast.Module) -> Counter[type]:
    """Enough to tell most changes of behaviour at a glance."""
    kinds = (ast.If, ast.For, ast.Return, ast.Raise, ast.Try)
    nodes = (node for node in ast.walk(module) if isinstance(node, kinds) and not _is_for_types(node))
    return Counter(map(type, nodes))


def _behaviour(version: Version) -> str:
    module = parsed(version.text)
    assert module
    _WithoutNotes().visit(module)
    return ast.dump(module)


def _is_for_types(node: ast.AST) -> bool:
    if isinstance(node, ast.If):
        return last_name(node.test) == "TYPE_CHECKING" and not node.orelse
    if isinstance(node, ast.Import):
        return all(alias.name in _FOR_TYPES for alias in node.names)
    return isinstance(node, ast.ImportFrom) and node.module in _FOR_TYPES and not node.level


class _WithoutNotes(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST | None:
        if _is_for_types(node) or (isinstance(node, ast.stmt) and is_inert(node)):
            return None
        match node:
            case ast.arg():
                node.annotation = None
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                node.returns = None
            case ast.Constant():
                node.kind = None
            case ast.ClassDef() if node.bases or node.decorator_list:
                return self._with_its_fields(node)
            case ast.AnnAssign():
                return self.visit(ast.Assign(targets=[node.target], value=node.value)) if node.value else None
        return self.generic_visit(node)

    def _with_its_fields(self, node: ast.ClassDef) -> ast.AST:
        """In a dataclass or a model, an annotation makes a field."""
        fields = [statement for statement in node.body if isinstance(statement, ast.AnnAssign)]
        self.generic_visit(node)
        node.body += fields
        return node


def _comments_removed(old: Version, new: Version) -> int:
    """How many fewer there are, without those that went with their code."""
    kept = {line.partition("#")[0].strip() for line in new.text.split("\n")}
    lines = old.text.split("\n")
    gone = set(lines) - set(new.text.split("\n"))
    removed = 0
    if any("#" in line for line in gone):
        before = python_comments(old.text)
        after = python_comments(new.text)
        still_there = {comment.text for comment in after}
        described = _next_code(lines)
        orphans = [comment for comment in before if comment.text not in still_there and described[comment.line] in kept]
        removed = min(len(orphans), max(0, len(before) - len(after)))
    documented = _docstrings(old)
    return removed + sum(1 for name, has_one in _docstrings(new).items() if documented.get(name) and not has_one)


def _next_code(lines: Sequence[str]) -> dict[int, str]:
    """For each line, the code that is on it or follows it."""
    following = {}
    code = ""
    for number in range(len(lines), 0, -1):
        code = lines[number - 1].partition("#")[0].strip() or code
        following[number] = code
    return following


def _docstrings(version: Version) -> dict[str, bool]:
    """Whether the module, and any function or class of each name, has one."""
    assert version.module
    found = {"": bool(ast.get_docstring(version.module))}
    for node in ast.walk(version.module):
        if isinstance(node, Function | ast.ClassDef):
            found[node.name] = found.get(node.name, False) or bool(ast.get_docstring(node))
    return found


def _other_languages(runs: CheckRuns) -> Iterator[Reading]:
    paths = [path for path in sorted(runs.changed - runs.changed_tests) if is_other_source(path)]
    for path in paths[:_MOST_LEXED]:
        yield read_other(path, runs.base_text(path), runs.candidate.text(path))


def read_other(path: str, old: str, new: str) -> Reading:
    before = lexed(path, old) if old and new else None
    after = lexed(path, new) if before else None
    if not before or not after:
        return Reading(path, is_cosmetic=False, comments_removed=0)
    code_before = [token for token in before if token.kind is not Kind.COMMENT]
    code_after = [token for token in after if token.kind is not Kind.COMMENT]
    removed = (len(before) - len(code_before)) - (len(after) - len(code_after))
    has_shrunk = len(code_after) < len(code_before)  # the comments may have gone with their code
    return Reading(path, _by_line(code_before) == _by_line(code_after), 0 if has_shrunk else max(0, removed))


def _by_line(tokens: Sequence[Token]) -> list[list[str]]:
    """The end of a line can end a statement, so it counts."""
    return [[token.text for token in line] for _, line in itertools.groupby(tokens, key=lambda token: token.line)]
