"""What a test's id says about it."""

from __future__ import annotations

import ast
import bisect
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from sol_kernel.base import python_syntax

# An id is like `folder/file.py::Class::name[parameters] #2`, or `suite > name`.
_PART_STARTS = re.compile(r"^|(?<=/)|(?<=::)|(?<= > )")
_PART_ENDS = re.compile(r"$|(?=::|\[| > |/| #)")
_SUFFIXES = re.compile(r"(?s)(?:\[.*\])?(?: #\d+)*$")
_MOST_LISTS_KEPT = 64
_FAILURE_MARKS = ("xfail", "expectedFailure")
_OTHER_FAILURE_MARKS = re.compile(r"\b(?:todo|TODO|expectFailure)\b|\.(?:fails|failing)\b")  # JavaScript's and TAP's


def file_of(test: str) -> str:
    return test.partition("::")[0]


def plain(test: str) -> str:
    """Without its parameters, or the number that tells namesakes apart."""
    if test.endswith("]") and "[" in test:
        return test.partition("[")[0]
    return _SUFFIXES.sub("", test) if "[" in test or " #" in test else test


def title_of(test: str) -> str:
    """A test's own name, without its file, its class or suites, and its parameters."""
    return re.split(r"::| > ", plain(test))[-1]


def names(test: str, pattern: str) -> bool:
    """Whether an id that a person gave stands for a test: itself, or its name, class, file or folder.

    Leading folders may be left out, as pytest does for a project in a subfolder.
    """
    given = _as_given(pattern)
    return given in test and given in _runs_of_parts(test, len(given))


def named_by(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Return a function that says whether any of the patterns `names` a test. Their number does not slow it."""
    return _named_by(tuple(patterns))


@functools.lru_cache(maxsize=_MOST_LISTS_KEPT)
def _named_by(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    given = set(map(_as_given, patterns))
    longest = max(map(len, given), default=0)
    return lambda test: bool(given) and not given.isdisjoint(_runs_of_parts(test, longest))


def _as_given(pattern: str) -> str:
    return pattern.removeprefix("./").rstrip("/")


def _runs_of_parts(test: str, longest: int) -> Iterator[str]:
    """Each stretch of an id, up to this length, that starts where a part starts and ends where one ends."""
    ends = [found.start() for found in _PART_ENDS.finditer(test)]
    for found in _PART_STARTS.finditer(test):
        start = found.start()
        for end in ends[bisect.bisect_left(ends, start) : bisect.bisect_right(ends, start + longest)]:
            yield test[start:end]


def is_defined_in(test: str, source: str) -> bool:
    """Whether a module holds the test as code. A doctest, or a linter's item, does not make it a test file."""
    path = _path_in_module(test)
    if not path:
        return False
    return bool(re.search(rf"(?m)^\s*(?:async +)?(?:def|class) +{re.escape(path[0])}\b", source))


def expects_failure(test: str, source: str) -> bool:
    """Whether the test's own module marks it as expected to fail, rather than the code under test."""
    if not file_of(test).endswith(".py"):
        return bool(_OTHER_FAILURE_MARKS.search(source))
    path = _path_in_module(test)

    def holds_a_mark(node: ast.AST) -> bool:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) and node.name not in path:
            return False
        if isinstance(node, ast.Attribute) and node.attr in _FAILURE_MARKS:
            return True
        if isinstance(node, ast.Name) and node.id in _FAILURE_MARKS:
            return True
        return any(map(holds_a_mark, ast.iter_child_nodes(node)))

    with suppress(*python_syntax.UNPARSABLE):
        return holds_a_mark(python_syntax.parse(source.removeprefix("\ufeff")))
    return False


def _path_in_module(test: str) -> list[str]:
    """The names of the classes around a test, and then its own."""
    return plain(test).split("::")[1:]
