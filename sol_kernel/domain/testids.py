"""What a test's id says about it."""

from __future__ import annotations

import ast
import re
from contextlib import suppress


def file_of(test: str) -> str:
    return test.partition("::")[0]


def plain(test: str) -> str:
    """Without its parameters, or the number that tells namesakes apart."""
    return re.sub(r"(?s)(?:\[.*\])?(?: #\d+)*$", "", test)


def names(test: str, pattern: str) -> bool:
    """Whether an id that a person gave stands for a test: itself, or its name, class, file or folder.

    Leading folders may be left out, as pytest does for a project in a subfolder.
    """
    return bool(
        re.search(rf"(?:^|/|::| > ){re.escape(pattern.removeprefix('./').rstrip('/'))}(?:$|::|\[| > |/| #)", test)
    )


def is_defined_in(test: str, source: str) -> bool:
    """Whether a module holds the test as code. A doctest, or a linter's item, does not make it a test file."""
    name = plain(test).split("::")[1:2]
    return bool(name and re.search(rf"(?m)^\s*(?:async +)?(?:def|class) +{re.escape(name[0])}\b", source))


def expects_failure(test: str, source: str) -> bool:
    """Whether the test's own module marks it as expected to fail, rather than the code under test."""
    path = plain(test).split("::")[1:]

    def concerns(node: ast.AST) -> bool:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) and node.name not in path:
            return False
        word = node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""
        return word in ("xfail", "expectedFailure") or any(map(concerns, ast.iter_child_nodes(node)))

    with suppress(SyntaxError, ValueError, RecursionError):
        return concerns(ast.parse(source.removeprefix("\ufeff")))
    return False
