"""Places in the work that a probe should question, and the edits that do so."""

from __future__ import annotations

import ast
import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sol_kernel.base.fence import one_line
from sol_kernel.judge.python_files import PythonFile

Function = ast.FunctionDef | ast.AsyncFunctionDef
Placed = ast.stmt | ast.expr | ast.excepthandler
_LONGEST_QUOTE = 80


class Edit(NamedTuple):
    """Replaces the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


class Code:
    """The new version of a changed Python file that parses."""

    def __init__(self, file: PythonFile, text: str, module: ast.Module) -> None:
        self.path = file.path
        self.added = file.added
        self.is_added = file.is_added
        self.text = text
        self.module = module
        self.old_text = file.old.text if file.old else ""
        self.old_module = (file.old and file.old.module) or ast.Module(body=[], type_ignores=[])
        self.lines = text.split("\n")  # a form feed ends no line of Python
        self._starts = [0, *itertools.accumulate(len(line) + 1 for line in self.lines)]
        self._parents: dict[ast.AST, ast.AST] = {}

    @functools.cached_property
    def touched(self) -> list[Placed]:
        """The nodes that the change wrote any line of, outermost first. It walks no untouched code."""
        found: list[Placed] = []
        pending: list[ast.AST] = [self.module]
        for node in pending:
            for child in ast.iter_child_nodes(node):
                self._parents[child] = node
                if not isinstance(child, Placed):
                    pending.append(child)
                elif any(map(self.is_added, (child, *getattr(child, "decorator_list", ())))):
                    pending.append(child)
                    found.append(child)
        return found

    @functools.cached_property
    def old_functions(self) -> list[Function]:
        return [node for node in statements_in(self.old_module) if isinstance(node, Function)]

    @functools.cached_property
    def old_names(self) -> frozenset[str]:
        """Those of the functions that the file had."""
        return frozenset(function.name for function in self.old_functions)

    @functools.cached_property
    def old_words(self) -> frozenset[str]:
        return frozenset(re.findall(r"\w+", self.old_text))

    @functools.cached_property
    def functions(self) -> list[Function]:
        return [node for node in statements_in(self.module) if isinstance(node, Function)]

    @functools.cached_property
    def functions_by_name(self) -> dict[str, Function]:
        return {function.name: function for function in self.functions}

    def parent(self, node: ast.AST) -> ast.AST | None:
        """Known for the `touched` nodes and their children."""
        return self._parents.get(node)

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """What holds a touched node, from the inside out."""
        while holder := self.parent(node):
            yield holder
            node = holder

    def function_of(self, node: ast.AST) -> Function | None:
        return next((holder for holder in self.around(node) if isinstance(holder, Function)), None)

    @functools.cached_property
    def imported(self) -> dict[str, str]:
        """The dotted name that each imported name stands for."""
        names = {}
        for node in statements_in(self.module):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    names[alias.asname or top] = alias.name if alias.asname else top
            elif isinstance(node, ast.ImportFrom):
                package = "." * node.level + (node.module or "")
                names.update({alias.asname or alias.name: f"{package}.{alias.name}" for alias in node.names})
        return names

    def dotted(self, node: ast.AST) -> str:
        """Such as "os.environ.get", however it was imported. It starts with a dot if it hangs on no name."""
        parts: list[str] = []
        while isinstance(node, ast.Attribute):
            parts.insert(0, node.attr)
            node = node.value
        root = self.imported.get(node.id, node.id) if isinstance(node, ast.Name) else ""
        return ".".join([root, *parts])

    def _offset(self, line: int, column: int) -> int:
        before = self.lines[line - 1].encode()[:column].decode()  # the parser counts bytes
        return self._starts[line - 1] + len(before)

    def span(self, node: Placed) -> tuple[int, int]:
        end = self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return self._offset(node.lineno, node.col_offset), end

    def replacing(self, node: Placed, text: str) -> Edit:
        return Edit(*self.span(node), text)

    def inserting(self, statement: str, *, before: ast.stmt) -> Edit:
        """Put a simple statement in front of another, in the same block."""
        decorators = getattr(before, "decorator_list", None)
        if not decorators and not hasattr(before, "body") and not isinstance(before, ast.Match):
            start, _ = self.span(before)
            return Edit(start, start, f"{statement}; ")
        number = decorators[0].lineno if decorators else before.lineno
        while decorators and not self.lines[number - 1].lstrip().startswith("@"):
            number -= 1
        line = self.lines[number - 1]
        indent = line[: len(line) - len(line.lstrip())]
        return Edit(self._starts[number - 1], self._starts[number - 1], f"{indent}{statement}\n")

    def place(self, line: int) -> str:
        return place(self.path, line, self.lines[line - 1])

    def suspect(self, line: int, *edits: Edit) -> Suspect:
        return Suspect(path=self.path, text=self.text, place=self.place(line), edits=edits)


@dataclass(frozen=True, kw_only=True)
class Suspect:
    path: str
    text: str  # of the whole file
    place: str  # a finding's subject: model text
    edits: tuple[Edit, ...]


def place(path: str, number: int, line: str) -> str:
    return f"{path}:{number}: {one_line(line.strip(), _LONGEST_QUOTE)}"


def places(suspects: Iterable[Suspect]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(suspect.place for suspect in suspects))


def readable(files: Iterable[PythonFile]) -> list[Code]:
    return [Code(file, file.new.text, file.new.module) for file in files if file.new and file.new.module]


def rewritten(suspects: Iterable[Suspect]) -> dict[str, str]:
    """Each file's text with the suspects' edits. An edit inside another one is left out."""
    edits: dict[tuple[str, str], set[Edit]] = {}
    for suspect in suspects:
        edits.setdefault((suspect.path, suspect.text), set()).update(suspect.edits)
    return {path: _applied(text, in_file) for (path, text), in_file in edits.items()}


def _applied(text: str, edits: Iterable[Edit]) -> str:
    pieces = []
    done = 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end != edit.start, -edit.end)):
        if edit.start >= done:
            pieces += [text[done : edit.start], edit.text]
            done = edit.end
    return "".join([*pieces, text[done:]])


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


def last_name(node: ast.AST) -> str:
    """The `b` of `b`, `a.b` and `a.b()`; else empty."""
    if isinstance(node, ast.Call):
        return last_name(node.func)
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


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
