"""The new version of a changed Python file: what the change wrote in it, and how to edit it for a probe."""

from __future__ import annotations

import ast
import functools
import itertools
import re
from collections.abc import Iterable, Iterator

from sol_kernel.judge.python_files import PythonFile
from sol_kernel.judge.reading.nodes import Function, Placed, functions_in, statements_in
from sol_kernel.judge.reading.suspects import Edit, Suspect, place


class Code:
    """The new version of a changed Python file that parses."""

    def __init__(self, file: PythonFile, text: str, module: ast.Module) -> None:
        self.path = file.path
        self.added = file.added
        self._file = file
        self.text = text
        self.module = module
        self.old_text = file.old.text if file.old else ""
        self.old_module = (file.old and file.old.module) or ast.Module(body=[], type_ignores=[])
        self.lines = text.split("\n")  # a form feed ends no line of Python
        self._starts = [0, *itertools.accumulate(len(line) + 1 for line in self.lines)]
        self._parents: dict[ast.AST, ast.AST] = {}

    def is_added(self, node: Placed) -> bool:
        """Whether the change wrote any of a node's lines. Of a pattern, only the first counts."""
        return node.lineno in self.added if isinstance(node, ast.pattern) else self._file.is_added(node)

    @functools.cached_property
    def touched(self) -> list[Placed]:
        """The nodes that the change wrote any line of, outermost first. It walks no untouched code."""
        found: list[Placed] = []
        pending: list[ast.AST] = [self.module]
        for node in pending:
            for child in ast.iter_child_nodes(node):
                self._parents[child] = node
                if not isinstance(child, ast.stmt | ast.expr | ast.excepthandler):
                    pending.append(child)
                elif any(map(self.is_added, (child, *getattr(child, "decorator_list", ())))):
                    pending.append(child)
                    found.append(child)
        return found

    @functools.cached_property
    def old_functions(self) -> list[Function]:
        return functions_in(self.old_module)

    @functools.cached_property
    def old_names(self) -> frozenset[str]:
        """The names of the functions that the file had."""
        return frozenset(function.name for function in self.old_functions)

    @functools.cached_property
    def old_words(self) -> frozenset[str]:
        return frozenset(re.findall(r"\w+", self.old_text))

    @functools.cached_property
    def functions(self) -> list[Function]:
        return functions_in(self.module)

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
        start, end = self.span(node)
        # As in `1 if"a"==b else 2`, where a word in place of the node would run into its neighbour.
        before = " " if self.text[start - 1 : start].isalnum() else ""
        after = " " if self.text[end : end + 1].isalnum() else ""
        return Edit(start, end, before + text + after)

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
        return Suspect(path=self.path, text=self.text, line=line, quote=self.lines[line - 1], edits=edits)


def readable(files: Iterable[PythonFile]) -> list[Code]:
    """Those of the files that are still there, and parse."""
    return [Code(file, file.new.text, file.new.module) for file in files if file.new and file.new.module]
