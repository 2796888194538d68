"""What a test's id says about it."""

from __future__ import annotations

import ast
import re
from contextlib import suppress

from sol_kernel.base import python_syntax

# An id is like `folder/file.py::Class::name[parameters] #2`, or `suite > name`.
_PART_STARTS = r"(?:^|/|::| > )"
_PART_ENDS = r"(?:$|::|\[| > |/| #)"
_FAILURE_MARKS = ("xfail", "expectedFailure")
_OTHER_FAILURE_MARKS = re.compile(r"\b(?:todo|TODO|expectFailure)\b|\.(?:fails|failing)\b")  # JavaScript's and TAP's


def file_of(test: str) -> str:
    return test.partition("::")[0]


def plain(test: str) -> str:
    """Without its parameters, or the number that tells namesakes apart."""
    return re.sub(r"(?s)(?:\[.*\])?(?: #\d+)*$", "", test)


def title_of(test: str) -> str:
    """A test's own name, without its file, its class or suites, and its parameters."""
    return re.split(r"::| > ", plain(test))[-1]


def names(test: str, pattern: str) -> bool:
    """Whether an id that a person gave stands for a test: itself, or its name, class, file or folder.

    Leading folders may be left out, as pytest does for a project in a subfolder.
    """
    given = re.escape(pattern.removeprefix("./").rstrip("/"))
    return bool(re.search(_PART_STARTS + given + _PART_ENDS, test))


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
