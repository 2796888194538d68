"""Guesses which test files a change is likeliest to break. It runs nothing."""

from __future__ import annotations

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from sol_kernel.domain.filekinds import is_test_module
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.imports import SCRIPT_ENDINGS
from sol_kernel.judge.python_files import Version

_MOST_NAMES = 20  # each is looked for in each test file
_SHORTEST_NAME = 3
# A pattern is enough for a guess: the first line of a declaration at the margin, or of a method.
_SCRIPT_DEFINITION = re.compile(
    r"^(?:(?:export |default |async )*(?:function\*?|class|const|let) "
    r"|[ \t]{1,4}(?:static |async |get |set |public |private )*(?!(?:if|for|while|switch)\b)(?=\w+\(.*\{\r?$))(\w+)",
    re.MULTILINE,
)


def likely_files(candidate: Candidate, timings: Mapping[str, int]) -> list[str]:
    """Changed test files, and then those that import a changed file or are named after one.

    Those that mention more of what changed come first, and otherwise the quickest. `timings` are the base's.
    """
    changed = {change.path for change in candidate.changes}
    known = candidate.paths.intersection(timings)
    endings = tuple({posixpath.splitext(path)[1] for path in known})  # another language's tests are another check's
    edited = {path for path in changed & candidate.paths if is_test_module(path) and path.endswith(endings)}
    subjects = set(map(_subject, changed))
    namesakes = {path for path in known if _subject(path) in subjects}
    related = namesakes | candidate.imports.reaching(known, changed)
    relevance = _relevance(candidate, related, sorted(set(_changed_names(candidate)))[:_MOST_NAMES])
    for path in namesakes:
        relevance[path] += 1
    return sorted(edited | related, key=lambda path: (path not in edited, -relevance[path], timings.get(path, 0), path))


def _subject(path: str) -> str:
    """`price`, for `src/_price.py`, `price/__init__.py` and `tests/test_price.py`."""
    name = posixpath.basename(path.removesuffix("/__init__.py")).partition(".")[0]
    return re.sub(r"^tests?_|_tests?$", "", name).strip("_")


def _changed_names(candidate: Candidate) -> Iterator[str]:
    """The functions and classes that the change edits or removes, outside the tests."""
    edited = set()
    for file in candidate.python:
        if not is_test_module(file.path):
            edited |= _python_definitions(file.old) - _python_definitions(file.new)
    for path in (change.path for change in candidate.changes):
        if path.endswith(SCRIPT_ENDINGS) and not is_test_module(path):
            edited |= _script_definitions(candidate.base_text(path)) - _script_definitions(candidate.text(path))
    for name, _ in edited:
        if len(name) >= _SHORTEST_NAME and not name.startswith("__"):
            yield name.casefold()


def _script_definitions(text: str) -> set[tuple[str, str]]:
    """The name of each, and the text from there to the next."""
    _, *parts = _SCRIPT_DEFINITION.split(text)
    return set(zip(parts[::2], parts[1::2], strict=True))


def _python_definitions(version: Version | None) -> set[tuple[str, str]]:
    """The name and the text of each."""
    if not version or not version.module:
        return set()
    lines = version.text.split("\n")
    kinds = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    nodes = [node for node in version.module.body if isinstance(node, kinds)]
    nodes += [member for node in nodes for member in node.body if isinstance(member, kinds)]
    return {(node.name, "\n".join(lines[node.lineno - 1 : node.end_lineno])) for node in nodes}


def _relevance(candidate: Candidate, files: Collection[str], names: Collection[str]) -> defaultdict[str, float]:
    """Each name has one point, which the files share by how often they mention it."""
    counts: dict[str, dict[str, int]] = {name: {} for name in names}
    for path in files if names else ():
        text = candidate.text(path).casefold()
        for name in names:
            counts[name][path] = text.count(name)
    relevance: defaultdict[str, float] = defaultdict(float)
    for by_file in counts.values():
        total = max(1, sum(by_file.values()))
        for path, count in by_file.items():
            relevance[path] += count / total
    return relevance
