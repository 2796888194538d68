"""The changed Python files, parsed, with the lines that are new."""

from __future__ import annotations

import ast
import io
import re
import stat
import tokenize
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import decode_source

from sol_kernel.base import python_syntax
from sol_kernel.workspace.objects import Entry
from sol_kernel.workspace.store import Change, Store

MOST_FILES = 1000
LARGEST_FILE = 2 << 20
_HUNK = re.compile(rb"^@@ -\S+ \+(?P<first>\d+)(?:,(?P<count>\d+))? @@", re.MULTILINE)


@dataclass(frozen=True, kw_only=True, eq=False)
class Version:
    """A file on one side of the change."""

    text: str  # with no BOM, and "\n" for every line ending
    encoding: str
    module: ast.Module | None  # None if this kernel's Python cannot parse it. Shared: parse `text` again to edit it


@dataclass(frozen=True, kw_only=True, eq=False)
class PythonFile:
    path: str
    old: Version | None  # None for a new file. For a renamed one, the file under its old name
    new: Version | None  # None for a deleted file, or the old name of a renamed one
    added: frozenset[int]  # the lines of `new` that the change wrote

    def is_added(self, node: ast.stmt | ast.expr | ast.excepthandler) -> bool:
        """Whether the change wrote any of a node's lines."""
        return not self.added.isdisjoint(range(node.lineno, (node.end_lineno or node.lineno) + 1))


def parsed(text: str) -> ast.Module | None:
    try:
        return python_syntax.parse(text)
    except python_syntax.UNPARSABLE:
        return None


def python_files(store: Store, base: str, tree: str, changes: Sequence[Change]) -> Iterator[PythonFile]:
    """Those of the changes that are Python, up to MOST_FILES, and without any that is over LARGEST_FILE."""
    python = [change for change in changes if change.path.endswith(".py")][:MOST_FILES]
    may_be_renamed = any(not change.old for change in python) and any(not change.new for change in python)
    old_names = store.renames(base, tree) if may_be_renamed else {}
    for path, old_entry, new_entry in python:
        if path in old_names:
            old_entry = store.lookup(base, old_names[path])
        old = _bytes(store, old_entry)
        new = _bytes(store, new_entry)
        if max(len(old or b""), len(new or b"")) > LARGEST_FILE or (old is None and new is None):
            continue
        if old_entry and new_entry and old is not None and new is not None:
            added = _added_lines(store, old_entry, new_entry)
        else:
            added = frozenset(range(1, len((new or b"").splitlines()) + 1))
        yield PythonFile(path=path, old=_version(old), new=_version(new), added=added)


def _bytes(store: Store, entry: Entry | None) -> bytes | None:
    return store.read(entry.oid) if entry and stat.S_ISREG(entry.mode) else None


def _version(content: bytes | None) -> Version | None:
    if content is None:
        return None
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
        text = decode_source(content)
    except (SyntaxError, UnicodeError, LookupError):
        return Version(text=content.decode(errors="replace"), encoding="utf-8", module=None)
    return Version(text=text, encoding=encoding, module=parsed(text))


def _added_lines(store: Store, old: Entry, new: Entry) -> frozenset[int]:
    lines: set[int] = set()
    for hunk in _HUNK.finditer(store.git("diff", "--text", "-U0", "--ignore-cr-at-eol", old.oid, new.oid)):
        first = int(hunk["first"])
        lines.update(range(first, first + int(hunk["count"] or 1)))
    return frozenset(lines)


def doctests_of(version: Version | None) -> set[str]:
    """The docstrings that hold examples."""
    if not version or not version.module or ">>>" not in version.text:
        return set()
    documented = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
    docstrings = (ast.get_docstring(node) for node in ast.walk(version.module) if isinstance(node, documented))
    return {docstring for docstring in docstrings if docstring and ">>>" in docstring}
