"""What a definition needs in order to work at the top of a module of its own."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Mapping
from types import ModuleType

from sol_kernel.live.gather.documents import Document, Function
from sol_kernel.live.gather.imports import Import, absolute, attribute_at
from sol_kernel.live.gather.scopes import Scope
from sol_kernel.live.gather.uses import locals_of


def submodules(node: ast.Name, name: str, module: object, document: Document, scope: Scope) -> list[Import]:
    """Return imports such as `scipy.stats`, without which the attribute may not exist."""
    assert isinstance(module, ModuleType)
    path = module.__name__
    parent = document.parents.get(node)
    deepest = None
    while isinstance(parent, ast.Attribute) and f"{path}.{parent.attr}" in sys.modules:
        path += f".{parent.attr}"
        is_plain_submodule = name == module.__name__ and sys.modules[path].__name__ == path
        is_module = isinstance(attribute_at(module, path.removeprefix(f"{module.__name__}.").split(".")), ModuleType)
        if is_module and (is_plain_submodule or Import(module=path) in scope.imports_of(path.partition(".")[0])):
            deepest = Import(module=path)
        parent = document.parents.get(parent)
    return [deepest] if deepest else []


def statements_for_the_top(
    tree: ast.Module, document: Document, outer_names: Mapping[str, str], scope: Scope
) -> dict[ast.expr | ast.stmt, str]:
    """Return new text for the statements that would not work outside the definition's function or package."""
    changes: dict[ast.expr | ast.stmt, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = absolute(node, scope.package)
            changes[node] = re.sub(r"from\s*\.[\w.]*", f"from {module}", document.segment(node), count=1)
        elif isinstance(node, ast.Global):
            if any(outer_names.get(name, name) != name for name in node.names):
                changes[node] = "global " + ", ".join(outer_names.get(name, name) for name in node.names)
        elif isinstance(node, ast.Nonlocal):
            functions = [block for block in document.blocks_around(node) if isinstance(block, Function)]
            kept = [name for name in node.names if any(name in locals_of(function) for function in functions)]
            lifted = [outer_names.get(name, name) for name in node.names if name not in kept]
            if lifted:
                changes[node] = f"global {', '.join(lifted)}" + (f"; nonlocal {', '.join(kept)}" if kept else "")
    return changes
