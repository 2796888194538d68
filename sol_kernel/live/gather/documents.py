"""The texts that the kernel's code came from: files, and the cells that IPython remembers."""

from __future__ import annotations

import ast
import functools
import linecache
import os
import re
import tokenize
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from sol_kernel.base import python_syntax

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Block = Function | ast.ClassDef

_CELL_NAME = re.compile(r"<ipython-input-|.*[/\\](?:ipykernel|xpython)_\d+[/\\]")
_MAGIC_LINE = re.compile(r"^([ \t]*)(?:[\w, ]+=\s*)?[%!][\w%].*", re.MULTILINE)
_MAGICS_THAT_RUN_THEIR_BODY = ("time", "prun", "capture", "debug")
_FILE_HEADER = re.compile(r"#!|#.*coding[:=]|# ?%%")


class Document:
    """One file or cell. If it does not parse, its tree is empty."""

    def __init__(self, text: str, path: Path | None = None) -> None:
        self.text = text
        self.path = path  # None for a cell

    @functools.cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @functools.cached_property
    def tree(self) -> ast.Module:
        for text in (self.text, _MAGIC_LINE.sub(r"\1pass", self.text)):
            try:
                return python_syntax.parse(text)
            except python_syntax.UNPARSABLE:
                continue
        return ast.Module([], [])

    @functools.cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    @functools.cached_property
    def statements(self) -> list[ast.stmt]:
        return list(statements_of(self.tree))

    def blocks_around(self, node: ast.AST) -> list[Block]:
        """Return the functions and classes that the node stands in, innermost first."""
        blocks = []
        while node in self.parents:
            node = self.parents[node]
            if isinstance(node, Block):
                blocks.append(node)
        return blocks

    def segment(self, node: ast.expr | ast.stmt) -> str:
        """Return exactly the node's text."""
        lines = [line.encode() for line in self.lines[node.lineno - 1 : node.end_lineno]]
        lines[-1] = lines[-1][: node.end_col_offset]
        lines[0] = lines[0][node.col_offset :]
        return b"\n".join(lines).decode()

    def first_line(self, statement: ast.stmt) -> int:
        """Return the number of the line where the statement starts, with its decorators and the comment above."""
        number = start_of(statement)
        if getattr(statement, "decorator_list", None):
            while not self.lines[number - 1].lstrip().startswith("@"):
                number -= 1
        while number > 1 and self._is_comment(number - 1):
            number -= 1
        return number

    def _is_comment(self, number: int) -> bool:
        line = self.lines[number - 1].lstrip()
        return line.startswith("#") and not _FILE_HEADER.match(line) and number not in self._inside_strings

    def as_typed(self, statement: ast.stmt) -> str:
        """Return the statement with its decorators and comments, moved to the left margin."""
        last = statement.end_lineno or statement.lineno
        indent = self.lines[statement.lineno - 1].encode()[: statement.col_offset].decode()
        rest = self.lines[last - 1].encode()[statement.end_col_offset :].strip()
        shares_a_line = indent.strip() or (rest and not rest.startswith(b"#"))
        if shares_a_line and not isinstance(statement, Block):
            return self.segment(statement)
        kept = []
        for number in range(self.first_line(statement), last + 1):
            line = self.lines[number - 1]
            kept.append(line if number in self._inside_strings else line.removeprefix(indent))
        return "\n".join(kept)

    @functools.cached_property
    def _inside_strings(self) -> set[int]:
        """The lines whose indentation is part of a value. That of a docstring is not."""
        numbers: set[int] = set()
        for node, parent in self.parents.items():
            if isinstance(node, ast.Constant | ast.JoinedStr) and not isinstance(parent, ast.Expr):
                last = node.end_lineno or node.lineno
                if last > node.lineno and re.search(r"'''|\"\"\"|\\\n", self.segment(node)):
                    numbers.update(range(node.lineno + 1, last + 1))
        return numbers


def start_of(node: ast.stmt | ast.expr) -> int:
    """Return the line that Python gives as the first of a definition."""
    decorators: list[ast.expr] = getattr(node, "decorator_list", [])
    return decorators[0].lineno if decorators else node.lineno


def statements_of(block: ast.AST) -> Iterator[ast.stmt]:
    """Yield the statements of one scope, those under `if`, `try` and the like too."""
    for child in ast.iter_child_nodes(block):
        if isinstance(child, ast.stmt):
            yield child
        if not isinstance(child, Block | ast.expr):
            yield from statements_of(child)


def assigned_names(statement: ast.stmt) -> list[str]:
    """Return the names to which the statement gives the whole of its value."""
    if isinstance(statement, ast.Assign):
        return [target.id for target in statement.targets if isinstance(target, ast.Name)]
    if isinstance(statement, ast.AnnAssign) and statement.value and isinstance(statement.target, ast.Name):
        return [statement.target.id]
    return []


class Library:
    """Reads each document once. Make a new one for each handover, since files change."""

    def __init__(self) -> None:
        self._cell = functools.cache(Document)
        self.named = functools.cache(self._read)
        self._cells: dict[int, list[Document]] = {}

    def _read(self, file_name: str) -> Document | None:
        if not _CELL_NAME.match(file_name) and os.path.isfile(file_name):
            try:
                with tokenize.open(file_name) as file:
                    return Document(file.read(), Path(os.path.abspath(file_name)))
            except (OSError, SyntaxError, ValueError):
                return None
        lines = linecache.getlines(file_name)
        return self._cell("".join(lines)) if lines else None

    def cells(self, namespace: Mapping[str, object]) -> list[Document]:
        """Return the cells that have run, latest first."""
        if id(namespace) not in self._cells:
            # A cell that runs again keeps its place in linecache, so only IPython's history has the true order.
            history = namespace.get("_ih")
            texts = [text for text in history if isinstance(text, str)] if isinstance(history, list) else []
            cached = [self.named(name) for name in list(linecache.cache) if _CELL_NAME.match(name)]
            in_order = [*(cell.text for cell in cached if cell), *texts]
            latest_first = dict.fromkeys(text.rstrip("\n") + "\n" for text in reversed(in_order))
            self._cells[id(namespace)] = list(self._with_bodies(latest_first))
        return self._cells[id(namespace)]

    def _with_bodies(self, texts: Iterable[str]) -> Iterator[Document]:
        """The body of `%%time` is in no cache, except as a string in the call that IPython made of the cell."""
        for text in texts:
            cell = self._cell(text)
            yield cell
            if not text.startswith("get_ipython().run_cell_magic("):
                continue
            match cell.tree.body:
                case [ast.Expr(ast.Call(args=[ast.Constant(magic), _, ast.Constant(str(body))]))]:
                    if magic in _MAGICS_THAT_RUN_THEIR_BODY:
                        yield self._cell(body)
