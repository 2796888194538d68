"""Finds where a live function or class was defined."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.live.gather import matching
from sol_kernel.live.gather.documents import Block, Document, Function, Library, start_of, statements_of
from sol_kernel.live.gather.scopes import Scope
from sol_kernel.live.gather.wrappers import closure_of, methods_of


@dataclass(frozen=True, kw_only=True)
class Found:
    node: Block
    scope: Scope
    made: FunctionType | type


def globals_of(value: FunctionType | type) -> dict[str, Any]:
    if isinstance(value, FunctionType):
        return value.__globals__
    if methods := methods_of(value):
        return methods[0].__globals__
    return getattr(sys.modules.get(value.__module__), "__dict__", {})


def find(made: FunctionType | type, library: Library) -> Found | None:
    """Return None if no text has it. Raises a Refusal if its file has changed since."""
    return _find_class(made, library) if isinstance(made, type) else _find_function(made, library)


def _scope_at(node: ast.AST, document: Document, outer: Scope, closure: Mapping[str, object]) -> Scope:
    functions = tuple(block for block in document.blocks_around(node) if not isinstance(block, ast.ClassDef))
    return replace(outer, document=document, functions=functions, closure=closure)


def _find_function(function: FunctionType, library: Library) -> Found | None:
    code = function.__code__
    own = library.named(code.co_filename)
    outer = Scope(library=library, globals=function.__globals__, document=own)
    for document in [own] if own else outer.documents():
        if code.co_name.strip("<>") not in document.text:
            continue
        nodes = [node for node in document.parents if isinstance(node, Function)]
        named = [node for node in nodes if getattr(node, "name", "<lambda>") == code.co_name]
        named.sort(key=lambda node: abs(start_of(node) - code.co_firstlineno))
        same = next((node for node in named if matching.is_source_of(function, node, document)), None)
        in_place = [node for node in named if start_of(node) == code.co_firstlineno]
        if not same and document is own and not document.path and len(in_place) == 1:
            same = in_place[0]  # a cell never changes, though an extension may have transformed its code
        if same:
            return Found(node=same, scope=_scope_at(same, document, outer, closure_of(function)), made=function)
    if own and own.path:
        raise _changed(code.co_qualname, own)
    return None


def _changed(name: str, document: Document) -> Refusal:
    problem = f"{name} in {document.path} is no longer the code that this kernel runs."
    return bad_input(problem, "Reload the module and import it again, or restart the kernel.")


def _find_class(cls: type, library: Library) -> Found | None:
    methods = methods_of(cls)
    closure = {name: value for method in methods for name, value in closure_of(method).items()}
    outer = Scope(library=library, globals=globals_of(cls))
    candidates = list(_classes_around(methods, cls, library)) or list(_classes_named_like(cls, outer))
    fitting = [(node, document) for node, document in candidates if matching.has_the_fields_of(cls, node)]
    # An attribute may have been set since, so values only choose among several.
    fitting.sort(key=lambda candidate: not matching.has_the_values_of(cls, candidate[0]))
    if fitting or (methods and candidates):
        node, document = (fitting or candidates)[0]
        return Found(node=node, scope=_scope_at(node, document, outer, closure), made=cls)
    if candidates and candidates[0][1].path:
        raise _changed(cls.__qualname__, candidates[0][1])
    return None


def _classes_around(
    methods: list[FunctionType], cls: type, library: Library
) -> Iterator[tuple[ast.ClassDef, Document]]:
    for method in methods:
        found = _find_function(method, library)
        if found and found.scope.document:
            for block in found.scope.document.blocks_around(found.node):
                if isinstance(block, ast.ClassDef) and block.name == cls.__name__:
                    yield block, found.scope.document


def _classes_named_like(cls: type, scope: Scope) -> Iterator[tuple[ast.ClassDef, Document]]:
    """Yield them latest first."""
    documents = scope.documents()
    if cls.__module__ == "__main__":  # it may come from `%run script.py`, whose functions give the file away
        functions = [value for value in list(scope.globals.values()) if isinstance(value, FunctionType)]
        files = {function.__code__.co_filename for function in functions if function.__module__ == "__main__"}
        documents += filter(None, map(scope.library.named, sorted(files)))
    path = [part for part in cls.__qualname__.split(".") if part != "<locals>"]
    for document in documents:
        if cls.__name__ not in document.text:
            continue
        blocks: list[ast.AST] = [document.tree]
        for name in path:
            blocks = [part for block in blocks for part in statements_of(block) if getattr(part, "name", "") == name]
        yield from ((block, document) for block in reversed(blocks) if isinstance(block, ast.ClassDef))
