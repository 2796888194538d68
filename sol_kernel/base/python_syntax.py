"""Python's own parser, made safe to call from several threads, and kept from warning of the code that it reads."""

from __future__ import annotations

import ast
import symtable
import threading
import warnings
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# What the functions below raise for a text that this Python cannot take.
UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)

_FILE_NAME = "<read by sol-kernel>"
_one_at_a_time = threading.Lock()


def parse(text: str, *, minor: int | None = None) -> ast.Module:
    """With `minor`, by the grammar of that version of Python 3."""
    return _guarded(lambda: ast.parse(text, _FILE_NAME, feature_version=(3, minor) if minor else None))


def require_it_compiles(source: str | bytes) -> None:
    """The compiler finds more than the parser does, such as a `return` outside a function."""
    _guarded(lambda: compile(source, _FILE_NAME, "exec", dont_inherit=True))


def symbols(text: str) -> symtable.SymbolTable:
    return _guarded(lambda: symtable.symtable(text, _FILE_NAME, "exec"))


def _guarded(read: Callable[[], T]) -> T:
    # CPython 3.11 counts the depth of a tree once for all threads, and raises SystemError if two build one at once.
    with _one_at_a_time:
        # Not `catch_warnings`, which would swap the filters of the user's thread too.
        warnings.filterwarnings("ignore", module=_FILE_NAME)
        try:
            return read()
        except SystemError:  # the user's own thread was parsing a cell
            return read()
