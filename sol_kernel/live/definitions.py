"""Compares two versions of a module by what each defines at its top level."""

from __future__ import annotations

import ast

from sol_kernel.base import python_syntax


def definitions(text: str) -> dict[str, str]:
    """Each name's last definition or assignment, without its layout and comments. Empty if the text does not parse."""
    try:
        module = python_syntax.parse(text.removeprefix("\ufeff"))
    except python_syntax.UNPARSABLE:
        return {}
    found = {}
    for statement in module.body:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            found[statement.name] = ast.dump(statement)
        elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
            names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            found |= {node.id: ast.dump(statement) for node in names if isinstance(node.ctx, ast.Store)}
    return found


def also_changed(old: str, new: str, name: str) -> tuple[str, ...]:
    """The names beside `name` that both versions define, each in its own way."""
    before = definitions(old)
    return tuple(other for other, now in definitions(new).items() if other != name and before.get(other, now) != now)


def is_among(text: str, versions: list[str]) -> bool:
    """Whether all that the text defines stands so in one of these versions."""
    known = {pair for version in versions for pair in definitions(version).items()}
    return known.issuperset(definitions(text).items())
