"""Searches the tree after a change for base classes, and for imports of what has gone."""

from __future__ import annotations

import ast
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence

from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.python_files import parsed
from sol_kernel.judge.reading.definitions import Definition
from sol_kernel.judge.reading.nodes import in_scope, unguarded
from sol_kernel.judge.reading.project import is_material, python_files_with, stands_apart
from sol_kernel.judge.reading.suspects import place_in

_MOST_FILES_READ = 100  # of those that the change left alone
_MOST_BASES_SOUGHT = 30


class Remains:
    """The tree after the change. It is searched only when something has gone."""

    def __init__(self, candidate: Candidate) -> None:
        self._candidate = candidate
        self._module = functools.cache(lambda path: parsed(candidate.text(path)))
        self._classes: dict[str, list[ast.ClassDef]] = {}

    def _modules_with(self, words: Collection[str]) -> Iterator[tuple[str, ast.Module]]:
        for path in python_files_with(self._candidate.store, self._candidate.tree, words)[:_MOST_FILES_READ]:
            if module := self._module(path):
                yield path, module

    def class_named(self, name: str) -> list[ast.ClassDef]:
        if name not in self._classes and len(self._classes) < _MOST_BASES_SOUGHT:
            nodes = (node for _, module in self._modules_with([f"class {name}"]) for node in in_scope(module.body))
            self._classes[name] = [node for node in nodes if isinstance(node, ast.ClassDef) and node.name == name]
        return self._classes.get(name, [])

    def stale_imports(self, departed: Mapping[str, Sequence[Definition]]) -> Iterator[str]:
        """The places that still import a name from a module which no longer has it."""
        for path, module in self._modules_with(departed):
            if stands_apart(path) or is_material(path):
                continue
            for node in unguarded(module):
                if isinstance(node, ast.ImportFrom):
                    gone = (was for alias in node.names for was in departed.get(alias.name, ()))
                    if any(self._is_taken_from(path, node, was) for was in gone):
                        yield place_in(path, self._candidate.text(path), node.lineno)

    def _is_taken_from(self, importer: str, statement: ast.ImportFrom, was: Definition) -> bool:
        stem = was.path.removesuffix(".py").removesuffix("/__init__")
        became_a_package = was.path == f"{stem}.py" and self._candidate.store.lookup(self._candidate.tree, stem)
        has_a_submodule = self._candidate.store.lookup(self._candidate.tree, f"{stem}/{was.name}.py")
        if became_a_package or has_a_submodule:
            return False
        steps = statement.module.split(".") if statement.module else []
        if statement.level:
            return stem.split("/") == [*importer.split("/")[: -statement.level], *steps]
        return stem.split("/") in (steps, ["src", *steps])
