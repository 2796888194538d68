"""What a Python module defines, and what became of each definition."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sol_kernel.judge.python_files import Version
from sol_kernel.judge.reading.nodes import Function, bound_by, in_scope, is_inert, last_name, strings_in

_MACHINERY = re.compile(r"log(?:ger)?|[A-Z]|\w*(?:_co|_contra)|__\w+__", re.IGNORECASE)
_MAKES_A_TYPE = ("TypeVar", "ParamSpec", "NewType", "getLogger")
_DEPRECATED = re.compile(r"deprecat|obsolete|will be removed|backwards?.compat", re.IGNORECASE)
_ALIKE = 0.6  # the share of their words and numbers that two versions of one definition have in common


@dataclass(frozen=True, kw_only=True, eq=False)
class Definition:
    path: str
    names: tuple[str, ...]  # those of the classes around it, and then its own
    node: ast.stmt
    owner: ast.ClassDef | None

    @property
    def name(self) -> str:
        return self.names[-1]

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def is_constant(self) -> bool:
        return isinstance(self.node, ast.Assign | ast.AnnAssign)

    @property
    def is_public(self) -> bool:
        """Whether other code may count on it."""
        is_special = isinstance(self.node, Function) and bool(self.owner) and self.name.endswith("__")
        if any(name.startswith("_") for name in (self.names[:-1] if is_special else self.names)):
            return False
        if isinstance(self.node, ast.Assign | ast.AnnAssign):
            is_type = self.node.value is None or last_name(self.node.value) in _MAKES_A_TYPE
            return self.name.isupper() and not is_type and not _MACHINERY.fullmatch(self.name)
        if self.is_import:  # a package passes these on
            return self.path.endswith("__init__.py") and not self.owner and self._is_from_its_own_package
        return True

    @property
    def _is_from_its_own_package(self) -> bool:
        if not isinstance(self.node, ast.ImportFrom):
            return False
        return bool(self.node.level) or (self.node.module or "").partition(".")[0] in self.path.split("/")

    @property
    def is_deprecated(self) -> bool:
        words = [*strings_in(self.node), *map(last_name, ast.walk(self.node))]
        return any(_DEPRECATED.search(word) for word in words)

    @functools.cached_property
    def gist(self) -> frozenset[str]:
        """What its body is made of, whatever it and its parameters are called."""
        body = getattr(self.node, "body", None) or [getattr(self.node, "value", None) or self.node]
        nodes = [node for part in body if not is_inert(part) for node in ast.walk(part)]
        parameters = {node.arg for node in ast.walk(self.node) if isinstance(node, ast.arg)}
        words = {_word_of(node) for node in nodes if not isinstance(node, ast.expr_context | ast.Return)}
        return frozenset(words - parameters - {self.name})

    def resembles(self, other: Definition) -> bool:
        shared = len(self.gist & other.gist)
        return self.is_constant == other.is_constant and shared >= _ALIKE * len(self.gist | other.gist)


def _word_of(node: ast.AST) -> str:
    if isinstance(node, ast.Constant):
        return hex(node.value) if isinstance(node.value, int) else repr(node.value)
    return last_name(node) or type(node).__name__


def definitions(path: str, version: Version | None) -> dict[tuple[str, ...], Definition]:
    """By their names. Of a name that is defined more than once, the longest function, or else the last."""
    found: dict[tuple[str, ...], Definition] = {}
    for definition in _defined_in(path, version.module.body if version and version.module else [], (), None):
        earlier = found.get(definition.names)
        if not earlier or _length(definition.node) >= _length(earlier.node):
            found[definition.names] = definition
    return found


def _length(node: ast.stmt) -> int:
    if not isinstance(node, Function):
        return 0
    return sum(1 for statement in node.body if not is_inert(statement) for _ in ast.walk(statement))


def _defined_in(
    path: str, body: Sequence[ast.stmt], around: tuple[str, ...], owner: ast.ClassDef | None
) -> Iterator[Definition]:
    for statement in in_scope(body):
        for name in bound_by(statement):
            yield Definition(path=path, names=(*around, name), node=statement, owner=owner)
        if isinstance(statement, ast.ClassDef):
            yield from _defined_in(path, statement.body, (*around, statement.name), statement)
