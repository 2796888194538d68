"""Finds the changed Python files that may not compile on the check's interpreter."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass

from sol_kernel.base import python_syntax
from sol_kernel.domain.filekinds import is_test_module
from sol_kernel.judge.python_files import PythonFile, Version
from sol_kernel.judge.reading.changed_part import changed_part
from sol_kernel.judge.reading.damage import CONFLICT_MARKER
from sol_kernel.judge.reading.project import is_material, stands_apart
from sol_kernel.judge.runs import CheckRuns

_OLDEST_MINOR = 8  # of the Pythons that a check may run on
_TEMPLATE_TAG = re.compile(r"\{\{.*\}\}|\{%.*%\}|\$\{?\w|<%|@\w+@|%\(\w+\)s")


@dataclass(frozen=True, kw_only=True)
class Doubt:
    """A Python file that may not compile on the check's interpreter."""

    file: PythonFile
    line: int | None  # where it stopped compiling for this kernel, if it did


def find_doubts(runs: CheckRuns) -> list[Doubt]:
    doubts = []
    for file in runs.candidate.python:
        if not file.new or file.path == runs.spec.cell_file:  # a cell has run, and may `await` at its top
            continue
        line = _error_line(file.new, runs.candidate.store.contents(runs.candidate.tree, file.path) or b"")
        if line is None:
            if runs.has_check and file.path not in runs.changed_tests and _needs_a_newer_python(file):
                doubts.append(Doubt(file=file, line=None))
        elif _is_meant_to_compile(runs, file, line):
            doubts.append(Doubt(file=file, line=line))
    return doubts


def _error_line(version: Version, content: bytes) -> int | None:
    try:
        python_syntax.require_it_compiles(version.text if version.module else content)
    except (SyntaxError, ValueError) as error:
        return getattr(error, "lineno", None) or 1
    except (RecursionError, MemoryError):
        return None
    return None


def _needs_a_newer_python(file: PythonFile) -> bool:
    """Whether the change is the first to use some syntax in this file. A new file may be for newer Pythons alone."""
    if not file.old or not file.new or stands_apart(file.path):
        return False
    _, written = changed_part(file.old, file.new)
    oldest = _oldest_minor(written)
    return oldest > _OLDEST_MINOR and oldest > _oldest_minor(file.old.text)


def _oldest_minor(text: str) -> int:
    """The N of the oldest Python 3.N whose grammar accepts the text."""
    for minor in range(_OLDEST_MINOR, sys.version_info.minor):
        try:
            python_syntax.parse(text, minor=minor)
        except python_syntax.UNPARSABLE:
            continue
        return minor
    return sys.version_info.minor


def _is_meant_to_compile(runs: CheckRuns, file: PythonFile, line: int) -> bool:
    assert file.new
    is_fixture = file.path in runs.changed_tests and not is_test_module(file.path)
    if file.old:
        return not is_material(file.path) or (not is_fixture and bool(CONFLICT_MARKER.search(file.new.text)))
    faulty = "".join(file.new.text.split("\n")[line - 1 : line])
    return not (is_fixture or is_material(file.path) or _TEMPLATE_TAG.search(faulty))
