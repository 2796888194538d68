"""Finds changed files that no longer compile or parse, or that use a name which they no longer have."""

from __future__ import annotations

import ast
import json
import re
import sys
import tomllib
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from sol_kernel.base import runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.base.wording import counted
from sol_kernel.domain.acceptance import Verdict
from sol_kernel.domain.filekinds import is_test_module
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.judge.acceptance_runs import run_acceptance
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.python_files import LARGEST_FILE, PythonFile, Version
from sol_kernel.judge.reading.comments import Kind, is_other_source, lexed
from sol_kernel.judge.reading.nodes import place
from sol_kernel.judge.reading.project import is_material, stands_apart
from sol_kernel.judge.reading.unbound import ever_bound, unbound_names
from sol_kernel.judge.runs import CheckRuns

TITLE = "syntax"
_MOST_CONFIRMED = 20  # files that are handed to the check's interpreter
_OLDEST_MINOR = 8  # of the Pythons that a check may run on
_MARKER = re.compile(r"^(?:<{7}|>{7})(?: .*)?\r?$", re.MULTILINE)
_MARKER_OR_FENCE = re.compile(rf"{_MARKER.pattern}|\A```\w*\r?$|^\*\*\* (?:Begin|End) Patch", re.MULTILINE)
_TEMPLATE_TAG = re.compile(r"\{\{.*\}\}|\{%.*%\}|\$\{?\w|<%|@\w+@|%\(\w+\)s")
_LOOSE_JSON = re.compile(r"(?:^|/)(?:\.[^/]+/|\.|[jt]sconfig|deno|devcontainer|biome|turbo|typedoc|tslint)")
_JSON_COMMENT = re.compile(r"(?:^|\s)(?://|/\*)")
_LONG_STRING = re.compile(r"""`|<<[-~'"A-Z]|\"\"\"|\[\[""")  # what opens one, in some language
_LINE_IN_ERROR = re.compile(r"line (\d+)")
_FIND_A_FAULT = """
import warnings

def fault_in(source):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(source, "module", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        return getattr(error, "lineno", None) or 1
"""
_COMPILING = """
def test_{number}():
    line = fault_in({new!r})
    if line and not fault_in({old!r}):
        raise AssertionError("line %d" % line)
"""


@dataclass(frozen=True, kw_only=True)
class Doubt:
    """A Python file that may not compile on the check's interpreter."""

    file: PythonFile
    line: int | None  # where it stopped compiling for this kernel, if it did


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    doubts = await runtime.offload(find_doubts, runs)
    findings = await _not_compiling(runs, doubts) if doubts else []
    damaged = await runtime.offload(lambda: tuple(damaged_files(runs)))
    if damaged:
        note = "it holds a new edit marker, or it parsed on the base and does not now"
        findings.append(Finding(code=Blocker.DOES_NOT_COMPILE, subjects=damaged, note=note))
    lost, unknown = await runtime.offload(undefined_names, runs)
    if lost:
        message = "A changed file uses a name that it does not define or import."
        note = "its names were read, and compared with the base's"
        findings.append(Finding(code=Blocker.DOES_NOT_COMPILE, subjects=lost, note=note, message=message))
    summary = f"nothing in its file defines {counted(len(unknown), 'name')} that new code uses" if unknown else ""
    return Section(title=TITLE, summary=summary, subjects=unknown, findings=tuple(findings))


def find_doubts(runs: CheckRuns) -> list[Doubt]:
    doubts = []
    for file in runs.candidate.python:
        if not file.new:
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
        with warnings.catch_warnings(action="ignore"):
            compile(version.text if version.module else content, "module", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        return getattr(error, "lineno", None) or 1
    except (RecursionError, MemoryError):
        return None
    return None


def _needs_a_newer_python(file: PythonFile) -> bool:
    """Whether the change is the first to use some syntax in this file. A new file may be for newer Pythons alone."""
    if not file.old or not file.new or stands_apart(file.path):
        return False
    oldest = _oldest_minor(file.new.text)
    return oldest > _OLDEST_MINOR and oldest > _oldest_minor(file.old.text)


def _oldest_minor(text: str) -> int:
    for minor in range(_OLDEST_MINOR, sys.version_info.minor):
        try:
            with warnings.catch_warnings(action="ignore"):
                ast.parse(text, feature_version=(3, minor))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
        return minor
    return sys.version_info.minor


def _is_meant_to_compile(runs: CheckRuns, file: PythonFile, line: int) -> bool:
    assert file.new
    is_fixture = file.path in runs.changed_tests and not is_test_module(file.path)
    if file.old:
        return not is_material(file.path) or (not is_fixture and bool(_MARKER.search(file.new.text)))
    faulty = "".join(file.new.text.split("\n")[line - 1 : line])
    return not (is_fixture or is_material(file.path) or _TEMPLATE_TAG.search(faulty))


async def _not_compiling(runs: CheckRuns, doubts: Sequence[Doubt]) -> list[Finding]:
    """The check's interpreter has the last word, since it may be older or newer than this kernel's."""
    doubts = sorted(doubts, key=lambda doubt: doubt.line is None)[:_MOST_CONFIRMED]
    source = await runtime.offload(_compiling, runs.candidate, doubts)
    outcome = await run_acceptance(runs.run, runs.candidate.tree, source)
    confirmed = []
    unconfirmed = []
    for number, doubt in enumerate(doubts):
        file = doubt.file
        assert file.new
        verdict = outcome.verdicts.get(f"test_{number}")
        if verdict is Verdict.ASSERTION:
            where = _LINE_IN_ERROR.search(outcome.errors.get(f"test_{number}", ""))
            confirmed.append(place(file.path, file.new.text, int(where[1]) if where else 1))
        elif verdict is not Verdict.PASSED and doubt.line and (not file.old or file.old.module):
            unconfirmed.append(place(file.path, file.new.text, doubt.line))
    notes = {
        "the check's Python could not compile it": confirmed,
        "this kernel's Python could not compile it, and the check's could not be asked": unconfirmed,
    }
    code = Blocker.DOES_NOT_COMPILE
    return [Finding(code=code, subjects=tuple(subjects), note=note) for note, subjects in notes.items() if subjects]


def _compiling(candidate: Candidate, doubts: Sequence[Doubt]) -> str:
    """Tests that fail for a file which compiled before, and does not now."""
    tests = [_FIND_A_FAULT]
    for number, doubt in enumerate(doubts):
        old = doubt.file.old.text if doubt.file.old else ""
        new = candidate.store.contents(candidate.tree, doubt.file.path) or b""
        tests.append(_COMPILING.format(number=number, old=old, new=new))
    return "\n".join(tests)


def damaged_files(runs: CheckRuns) -> Iterator[str]:
    """The places of new faults in JSON, TOML and the source of other languages."""
    for path, old, new in runs.candidate.changes:
        is_data = path.endswith((".json", ".toml"))
        if not new or not (is_data or is_other_source(path)) or path in runs.changed_tests or is_material(path):
            continue
        text = runs.candidate.text(path).removeprefix("\ufeff")
        before = runs.base_text(path).removeprefix("\ufeff")
        if len(text) > LARGEST_FILE:
            continue
        line = _new_marker(path, before, text)
        if not line and is_data and old:
            line = _new_fault_in_data(path, before, text)
        if line:
            yield place(path, text, line)


def _new_marker(path: str, old: str, new: str) -> int | None:
    if _MARKER_OR_FENCE.search(old) or not _MARKER_OR_FENCE.search(new):
        return None
    lines = {new.count("\n", 0, match.start()) + 1 for match in _MARKER_OR_FENCE.finditer(new)}
    if path.endswith(".toml"):
        return min(lines) if _fault(tomllib.loads, new) else None
    tokens = lexed(path, new)
    if tokens is None:
        is_at_an_end = 1 in lines or new.rstrip().count("\n") + 1 in lines
        may_be_quoted = not is_at_an_end and not path.endswith(".json") and _LONG_STRING.search(new)
        return None if may_be_quoted else min(lines)
    in_code = {token.line for token in tokens if token.kind is Kind.CODE}
    return min(lines & (in_code | {1}), default=None)


def _new_fault_in_data(path: str, old: str, new: str) -> int | None:
    if path.endswith(".toml"):
        return None if _fault(tomllib.loads, old) else _fault(tomllib.loads, new)
    if _LOOSE_JSON.search(path) or _JSON_COMMENT.search(new) or _fault(json.loads, old):
        return None
    return _fault(json.loads, new)


def _fault(load: Callable[[str], object], text: str) -> int | None:
    """The line at which a text stops parsing."""
    try:
        load(text)
    except ValueError as error:
        where = _LINE_IN_ERROR.search(str(error))
        return int(where[1]) if where else text.rstrip().count("\n") + 1
    return None


def undefined_names(runs: CheckRuns) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The uses of names that were lost or plainly need an import; and those of names that may come from outside."""
    lost: list[str] = []
    unknown: list[str] = []
    for file in runs.sources:
        missing = {} if is_material(file.path) else unbound_names(file.new)
        if not missing or not file.new or (file.old and not file.old.module):
            continue
        known_to_be_missing = unbound_names(file.old)
        once_bound = ever_bound(file.old)
        for name, line in missing.items():
            if name not in known_to_be_missing:
                is_lost = name in once_bound or name in sys.stdlib_module_names
                (lost if is_lost else unknown).append(f"{file.path}:{line}: {name}")
    return tuple(lost), tuple(unknown)
