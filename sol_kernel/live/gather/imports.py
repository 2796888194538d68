"""Import statements, one name each: those that the user typed, and those that would fetch a live object."""

from __future__ import annotations

import ast
import functools
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from types import ModuleType

MISSING = object()
_LINE_LENGTH = 88


@dataclass(frozen=True, kw_only=True)
class Import:
    module: str
    member: str = ""
    alias: str = ""

    @property
    def name(self) -> str:
        """The name that it binds."""
        return self.alias or self.member or self.module.partition(".")[0]

    @property
    def target(self) -> str:
        """The dotted path of what it binds."""
        if self.member:
            return f"{self.module}.{self.member}"
        return self.module if self.alias else self.name

    @property
    def rank(self) -> int:
        """The paragraph that it belongs to."""
        if self.module == "__future__":
            return 0
        return 1 if self.module.partition(".")[0] in sys.stdlib_module_names else 2

    @property
    def order(self) -> tuple[int, bool, str, str, str]:
        return (self.rank, bool(self.member), self.module, self.member, self.alias)

    def named(self, name: str) -> Import:
        """Return an import of the same object under that name."""
        if name == self.name:
            return self
        if self.member:
            return replace(self, alias="" if name == self.member else name)
        return Import(module=self.target, alias="" if name == self.target else name)

    def value(self) -> object:
        """Return what it binds, if that is loaded, or else MISSING."""
        if not self.member:
            return sys.modules.get(self.target, MISSING)
        try:
            return getattr(sys.modules[self.module], self.member)
        except Exception:  # a module's own __getattr__ may raise anything
            return MISSING


def imports_in(statements: Iterable[ast.AST], package: str = "") -> Iterator[Import]:
    """Yield what the statements import. Relative imports are made absolute, where `package` allows."""
    for statement in statements:
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                yield Import(module=alias.name, alias=alias.asname or "")
        elif isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                yield Import(module=absolute(statement, package), member=alias.name, alias=alias.asname or "")


def absolute(statement: ast.ImportFrom, package: str) -> str:
    typed = "." * statement.level + (statement.module or "")
    try:
        return importlib.util.resolve_name(typed, package)
    except ImportError:
        return typed


def import_of(value: object) -> Import | None:
    """Return the shortest import of a module, a function or a class. None if no module has it under its own name."""
    if isinstance(value, ModuleType):
        is_loaded = sys.modules.get(value.__name__) is value and value.__name__ != "__main__"
        return (
            Import(module=value.__name__, alias=value.__name__ if "." in value.__name__ else "") if is_loaded else None
        )
    if not callable(value):
        return None
    module = getattr(value, "__module__", None)
    name = getattr(value, "__name__", None)
    if not isinstance(module, str) or not isinstance(name, str) or module == "__main__":
        return None
    parts = module.split(".")
    candidates = (Import(module=".".join(parts[:length]), member=name) for length in range(1, len(parts) + 1))
    return next((candidate for candidate in candidates if candidate.value() is value), None)


def written(imports: Iterable[Import]) -> str:
    """Return the statements, sorted, with the standard library's in a paragraph of their own."""
    paragraphs: dict[int, list[Import]] = {}
    for one in sorted(set(imports), key=lambda one: one.order):
        paragraphs.setdefault(one.rank, []).append(one)
    return "\n\n".join("\n".join(_statements(paragraphs[rank])) for rank in sorted(paragraphs))


def _statements(imports: list[Import]) -> Iterator[str]:
    members: dict[str, list[str]] = {}
    for one in imports:
        suffix = f" as {one.alias}" if one.alias else ""
        if one.member:
            members.setdefault(one.module, []).append(one.member + suffix)
        else:
            yield f"import {one.module}{suffix}"
    for module, names in members.items():
        line = f"from {module} import {', '.join(names)}"
        one_a_line = "".join(f"    {name},\n" for name in names)
        yield line if len(line) <= _LINE_LENGTH else f"from {module} import (\n{one_a_line})"


def attribute_at(value: object, path: Iterable[str]) -> object:
    """Return `value.a.b`, or MISSING."""
    return functools.reduce(lambda owner, name: getattr(owner, name, MISSING), path, value)
