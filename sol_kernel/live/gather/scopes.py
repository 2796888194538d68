"""What the names in a definition mean: its closure, the functions around it, and its module or notebook."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sol_kernel.live.gather.documents import Document, Function, Library, assigned_names, statements_of
from sol_kernel.live.gather.imports import MISSING, Import, imports_in
from sol_kernel.live.gather.uses import locals_of


@dataclass(frozen=True, kw_only=True, eq=False)
class Scope:
    library: Library
    globals: dict[str, Any]
    document: Document | None = None
    functions: tuple[Function, ...] = ()  # those around the definition, innermost first
    closure: Mapping[str, object] = field(default_factory=dict)

    @property
    def package(self) -> str:
        return self.globals.get("__package__") or ""

    def owner_of(self, name: str) -> Function | None:
        """Return the function that the name is a local of."""
        return next((function for function in self.functions if name in locals_of(function)), None)

    def value_of(self, name: str) -> object:
        """Return MISSING if the name is unbound, or was a local that no closure has kept."""
        if name in self.closure:
            return self.closure[name]
        if self.owner_of(name):
            imported = (one.value() for one in self.imports_of(name))
            return next((value for value in imported if value is not MISSING), MISSING)
        return self.globals.get(name, vars(builtins).get(name, MISSING))

    def documents(self) -> list[Document]:
        """Return the texts that ran in these globals, latest first."""
        file_name = self.globals.get("__file__")
        file = self.library.named(file_name) if isinstance(file_name, str) else None
        is_interactive = self.globals.get("__name__") == "__main__" or "_ih" in self.globals
        cells = self.library.cells(self.globals) if is_interactive else []
        return [document for document in dict.fromkeys([*cells, self.document, file]) if document]

    def statements_about(self, name: str) -> Iterator[tuple[ast.stmt, Scope]]:
        """Yield the statements that may have bound the name, latest first, each with the scope that it ran in."""
        if owner := self.owner_of(name):
            scope = replace(self, functions=self.functions[self.functions.index(owner) :])
            for statement in reversed(list(statements_of(owner))):
                yield statement, scope
            return
        for document in self.documents():
            if name in document.text or "import *" in document.text:
                scope = Scope(library=self.library, globals=self.globals, document=document)
                for statement in reversed(document.statements):
                    yield statement, scope

    def assignments_to(self, name: str) -> Iterator[Assignment]:
        """Yield them latest first."""
        for statement, scope in self.statements_about(name):
            if not isinstance(statement, ast.Assign | ast.AnnAssign) or not statement.value:
                continue
            assert scope.document
            is_alone = isinstance(statement, ast.AnnAssign) or len(statement.targets) == 1
            if name in assigned_names(statement) and is_alone:
                yield Assignment(text=scope.document.as_typed(statement), value=statement.value, scope=scope)
            elif value := _share_of(name, statement):
                yield Assignment(text=assignment_text(name, value, scope.document), value=value, scope=scope)

    def imports_of(self, name: str) -> Iterator[Import]:
        """Yield the user's imports that may have bound the name, latest first."""
        for one in imports_in((statement for statement, _ in self.statements_about(name)), self.package):
            if one.member == "*":
                yield replace(one, member=name)
            elif one.name == name:
                yield one


@dataclass(frozen=True, kw_only=True)
class Assignment:
    text: str
    value: ast.expr
    scope: Scope


def _share_of(name: str, statement: ast.Assign | ast.AnnAssign) -> ast.expr | None:
    """Return what the name gets in `a = b = 1` or in `a, b = 1, 2`."""
    if name in assigned_names(statement):
        return statement.value
    match statement:
        case ast.Assign(targets=[ast.Tuple(targets)], value=ast.Tuple(values)) if len(targets) == len(values):
            for target, value in zip(targets, values, strict=True):
                if isinstance(target, ast.Name) and target.id == name:
                    return value
    return None


def assignment_text(name: str, value: ast.expr, document: Document) -> str:
    text = document.segment(value)
    return f"{name} = ({text})" if "\n" in text else f"{name} = {text}"
