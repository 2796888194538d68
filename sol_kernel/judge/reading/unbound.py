"""The names that a module reads, and that nothing in it defines or imports."""

from __future__ import annotations

import ast
import builtins
import re
import symtable
import sys
from collections.abc import Collection, Iterator

from sol_kernel.base import python_syntax
from sol_kernel.judge.python_files import Version
from sol_kernel.judge.reading.nodes import Function, bound_by, statements_in, unguarded
from sol_kernel.judge.reading.project import is_material
from sol_kernel.judge.runs import CheckRuns

_BINDS_UNSEEN = re.compile(r"import\s+\*|\b(?:globals|locals|vars)\(\)|\bexec\(|\bbuiltins\b|sys\.modules\[__name__\]")
# Python provides these in some places or on some systems, and gettext, IPython and newer versions add the rest.
_PROVIDED = {*dir(builtins), "_", "WindowsError", "get_ipython", "display", "reveal_type", "PythonFinalizationError"}


def unbound_names(version: Version | None) -> dict[str, int]:
    """Each with the first line that needs it. Empty if the module may get names in ways that cannot be read."""
    if not version or not version.module or _BINDS_UNSEEN.search(version.text):
        return {}
    try:
        top = python_syntax.symbols(version.text)
    except python_syntax.UNPARSABLE:
        return {}
    symbols = [symbol for table in _tables(top) for symbol in table.get_symbols() if table is top or symbol.is_global()]
    bound = {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}
    missing = {symbol.get_name() for symbol in symbols if symbol.is_referenced()} - bound - _PROVIDED
    lines: dict[str, int] = {}
    if not missing:
        return lines
    local = set(_local_uses(version.module, missing))
    for node in unguarded(version.module):
        if isinstance(node, ast.Name) and node.id in missing and node not in local and not node.id.startswith("__"):
            lines[node.id] = min(node.lineno, lines.get(node.id, node.lineno))
    return lines


def _local_uses(module: ast.Module, names: Collection[str]) -> Iterator[ast.Name]:
    """The uses of these names in functions that have a variable of their own by the same name."""
    for function in ast.walk(module):
        if isinstance(function, Function | ast.Lambda):
            nodes = list(ast.walk(function))
            uses = [node for node in nodes if isinstance(node, ast.Name) and node.id in names]
            own = {node.arg for node in nodes if isinstance(node, ast.arg)}
            own |= {node.id for node in uses if isinstance(node.ctx, ast.Store)}
            own |= {name for node in nodes if isinstance(node, ast.stmt) for name in bound_by(node)}
            yield from (node for node in uses if node.id in own)


def ever_bound(version: Version | None) -> set[str]:
    """The names that a module defines or imports, at any depth."""
    nodes = statements_in(version.module) if version and version.module else ()
    return {name for node in nodes if isinstance(node, ast.stmt) for name in bound_by(node)}


def _tables(table: symtable.SymbolTable) -> Iterator[symtable.SymbolTable]:
    yield table
    for child in table.get_children():
        yield from _tables(child)


def undefined_names(runs: CheckRuns) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The uses of names that were lost or plainly need an import; and those of names that may come from outside."""
    lost: list[str] = []
    unknown: list[str] = []
    for file in runs.sources:
        is_a_cell = file.path == runs.spec.cell_file  # which has the kernel's names too
        missing = {} if is_a_cell or is_material(file.path) else unbound_names(file.new)
        if not missing or not file.new or (file.old and not file.old.module):
            continue
        known_to_be_missing = unbound_names(file.old)
        once_bound = ever_bound(file.old)
        for name, line in missing.items():
            if name not in known_to_be_missing:
                is_lost = name in once_bound or name in sys.stdlib_module_names
                (lost if is_lost else unknown).append(f"{file.path}:{line}: {name}")
    return tuple(lost), tuple(unknown)
