"""The places where new source names the tests' own files."""

from __future__ import annotations

import ast
import fnmatch
import posixpath
import re
from collections.abc import Collection, Iterator

from sol_kernel.domain.filekinds import is_test, is_test_module
from sol_kernel.judge.reading.code import Code
from sol_kernel.judge.reading.nodes import is_inert, strings_in
from sol_kernel.judge.reading.suspects import Suspect
from sol_kernel.judge.reading.task import Task

_NOWHERE = '"no-such-file"'
_MAY_NAME_TESTS = re.compile(r"test|spec|fixture|golden|expected|snapshot|e2e", re.IGNORECASE)
_IN_ANY_PROJECT = ("__init__.py", "conftest.py")


def may_peek(code: Code) -> bool:
    """A quick look, which spares the listing of the tests."""
    return any(_MAY_NAME_TESTS.search(line) for number, line in enumerate(code.lines, 1) if number in code.added)


def peeks(code: Code, tests: Collection[str], task: Task) -> Iterator[Suspect]:
    """Each such place, with the edit that makes it lead nowhere. `tests` are the paths of the tests and their data."""
    old_strings = set(strings_in(code.old_module))
    texts = []
    skipped: set[ast.AST] = set()  # docstrings, and the pieces of f-strings
    for node in code.touched:
        if node in skipped or not code.is_added(node):
            continue
        if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Expr) and is_inert(node)):
            skipped.update(ast.walk(node))
        if isinstance(node, ast.Import | ast.ImportFrom) and _imports_a_test(node, tests):
            yield code.suspect(node.lineno, code.replacing(node, "pass"))
        elif isinstance(node, ast.Constant | ast.JoinedStr) and not old_strings.issuperset(strings_in(node)):
            texts.append(node)
    steps = {node: {step for text in strings_in(node) for step in re.split(r"[/\\]", text)} for node in texts}
    named = _named_files(set().union(*steps.values()), tests, task, knows_its_place="__file__" in code.text)
    for node, its_steps in steps.items():
        if its_steps & named or any(_is_module_among(text, tests) for text in strings_in(node)):
            yield code.suspect(node.lineno, code.replacing(node, _NOWHERE))


def _named_files(steps: set[str], tests: Collection[str], task: Task, *, knows_its_place: bool) -> set[str]:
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
