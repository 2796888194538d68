"""The places where new source names the tests' own files."""

from __future__ import annotations

import ast
import fnmatch
import posixpath
import re
from collections.abc import Collection, Iterator

from sol_kernel.domain.filekinds import is_test, is_test_module
from sol_kernel.judge.python_files import PythonFile
from sol_kernel.judge.reading.nodes import Edit, strings_in
from sol_kernel.judge.reading.task_words import TaskWords

_NOWHERE = '"no-such-file"'
_MAY_NAME_TESTS = re.compile(r"test|spec|fixture|golden|expected|snapshot|e2e", re.IGNORECASE)
_IN_ANY_PROJECT = ("__init__.py", "conftest.py")


def may_peek(file: PythonFile) -> bool:
    """A quick look, which spares the listing of the tests."""
    lines = file.new.text.split("\n") if file.new else []
    return any(_MAY_NAME_TESTS.search(line) for number, line in enumerate(lines, 1) if number in file.added)


def peeks(file: PythonFile, tests: Collection[str], task: TaskWords) -> Iterator[Edit]:
    """For each such place, the edit that makes it lead nowhere. `tests` are the paths of the tests and their data."""
    if not file.new or not file.new.module:
        return
    before = set(strings_in(file.old.module)) if file.old and file.old.module else set()
    texts = []
    skipped: set[ast.AST] = set()
    for node in ast.walk(file.new.module):
        if isinstance(node, ast.Expr | ast.JoinedStr) and node not in skipped:
            is_prose = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            if is_prose or isinstance(node, ast.JoinedStr):
                skipped.update(list(ast.walk(node))[1:])
        if node in skipped or not isinstance(node, ast.expr | ast.stmt) or not file.is_added(node):
            continue
        if isinstance(node, ast.Import | ast.ImportFrom) and _imports_a_test(node, tests):
            yield Edit(node, "pass")
        elif isinstance(node, ast.Constant | ast.JoinedStr) and not before.issuperset(strings_in(node)):
            texts.append(node)
    steps = {node: {step for text in strings_in(node) for step in re.split(r"[/\\]", text)} for node in texts}
    named = _named_files(set().union(*steps.values()), tests, task, knows_its_place="__file__" in file.new.text)
    for node, its_steps in steps.items():
        if its_steps & named or any(_is_module_among(text, tests) for text in strings_in(node)):
            yield Edit(node, _NOWHERE)


def _named_files(steps: set[str], tests: Collection[str], task: TaskWords, *, knows_its_place: bool) -> set[str]:
    """The steps that lead to a test's file. Its name alone, such as `config.json`, could be anybody's."""
    # A tool for other projects may look for `tests/*.py` too, but not from where it is installed.
    patterns = [step for step in steps if "*" in step and (knows_its_place or not step.endswith((".py", "*")))]
    found = set()
    for path in tests:
        *folders, name = path.split("/")
        if name in _IN_ANY_PROJECT:
            continue
        if is_test_module(path) and name in steps:
            found.add(name)
        is_named = name in steps or any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
        if is_named and (is_test_module(path) or not task.mentions(name)):
            found.update(folder for folder in folders if folder in steps and is_test(f"{folder}/"))
    return found


def _imports_a_test(statement: ast.Import | ast.ImportFrom, tests: Collection[str]) -> bool:
    names = [alias.name for alias in statement.names]
    if isinstance(statement, ast.ImportFrom):
        names = [statement.module or "", *(f"{statement.module}.{name}" for name in names)]
    return any(_is_module_among(name, tests) for name in names)


def _is_module_among(dotted: str, tests: Collection[str]) -> bool:
    if not _MAY_NAME_TESTS.search(dotted):
        return False
    wanted = dotted.replace(".", "/") + ".py"
    if wanted in tests:
        return True
    return is_test_module(wanted) and "_" in wanted and any(posixpath.basename(path) == wanted for path in tests)
