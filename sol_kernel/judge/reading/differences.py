"""Compares two versions of a file: whether they do the same, and how many comments went."""

from __future__ import annotations

import ast
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sol_kernel.judge.python_files import PythonFile, Version, parsed
from sol_kernel.judge.reading.changed_part import changed_part
from sol_kernel.judge.reading.comments import Kind, Token, lexed, python_comments
from sol_kernel.judge.reading.nodes import Function, is_inert, last_name, statements_in

_FOR_TYPES = ("typing", "typing_extensions", "collections.abc", "__future__")


class Difference(NamedTuple):
    path: str
    is_cosmetic: bool
    comments_removed: int


def compare_python(file: PythonFile) -> Difference:
    old = file.old
    new = file.new
    if not old or not new or not old.module or not new.module:
        return Difference(file.path, is_cosmetic=False, comments_removed=0)
    return Difference(file.path, is_cosmetic=_does_the_same(old, new), comments_removed=_comments_removed(old, new))


def _does_the_same(old: Version, new: Version) -> bool:
    before, after = map(parsed, changed_part(old, new))
    if not before or not after or _outline(before) != _outline(after):
        return False
    return _behaviour(before) == _behaviour(after)


def _outline(module: ast.Module) -> Counter[type]:
    """How many branches and exits it has, which tells most changes of behaviour cheaply."""
    kinds = (ast.If, ast.For, ast.Return, ast.Raise, ast.Try)
    nodes = (node for node in statements_in(module) if isinstance(node, kinds) and not _is_for_types(node))
    return Counter(map(type, nodes))


def _behaviour(module: ast.Module) -> str:
    """The syntax tree, without what has no effect when it runs. It alters `module`."""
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
    undocumented = [name for name, has_one in _docstrings(new).items() if documented.get(name) and not has_one]
    return removed + len(undocumented)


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
    for node in statements_in(version.module):
        if isinstance(node, Function | ast.ClassDef):
            found[node.name] = found.get(node.name, False) or bool(ast.get_docstring(node))
    return found


def compare_other(path: str, old: str, new: str) -> Difference:
    before = lexed(path, old) if old and new else None
    after = lexed(path, new) if before else None
    if not before or not after:
        return Difference(path, is_cosmetic=False, comments_removed=0)
    code_before = [token for token in before if token.kind is not Kind.COMMENT]
    code_after = [token for token in after if token.kind is not Kind.COMMENT]
    removed = (len(before) - len(code_before)) - (len(after) - len(code_after))
    has_shrunk = len(code_after) < len(code_before)  # the comments may have gone with their code
    is_cosmetic = _by_line(code_before) == _by_line(code_after)
    return Difference(path, is_cosmetic=is_cosmetic, comments_removed=0 if has_shrunk else max(0, removed))


def _by_line(tokens: Sequence[Token]) -> list[list[str]]:
    """The end of a line can end a statement, so it counts."""
    return [[token.text for token in line] for _, line in itertools.groupby(tokens, key=lambda token: token.line)]
