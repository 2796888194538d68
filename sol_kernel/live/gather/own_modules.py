"""Finds the user's own modules that code imports, without importing any."""

from __future__ import annotations

import ast
import importlib.machinery
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.live.gather.documents import Document, Library
from sol_kernel.live.gather.imports import imports_in

MOST_MODULES = 2000
MOST_MODULE_BYTES = 50_000_000
_INSTALLED = {"site-packages", "dist-packages"}
_NEVER_OWN = {"__main__", "sol_kernel", "sol_kernel_magics"}


@dataclass(frozen=True, kw_only=True)
class OwnModule:
    key: str  # its path below its import root
    path: Path
    tree: ast.Module | None  # None if it is compiled


def is_own_file(file_name: object) -> bool:
    if not isinstance(file_name, str):
        return False
    path = Path(file_name)
    return _INSTALLED.isdisjoint(path.parts) and not path.is_relative_to(sysconfig.get_path("stdlib"))


def imported_by(tree: ast.AST, package: str = "") -> Iterator[str]:
    """Yield the dotted names that the code may import. Some are members, and no modules."""
    for one in imports_in(ast.walk(tree), package):
        yield f"{one.module}.{one.member}" if one.member else one.module
    for node in ast.walk(tree):
        match node:
            case ast.Call(
                ast.Name("import_module") | ast.Attribute(attr="import_module"), [ast.Constant(str(name)), *_]
            ):
                yield package + name if name.startswith(".") else name


def own_modules(names: Iterable[str], library: Library) -> list[OwnModule]:
    """Return those of the user's among these modules, their packages, and all that they import.

    Raises a Refusal if they are too many.
    """
    specs: dict[str, importlib.machinery.ModuleSpec | None] = {}
    modules: list[OwnModule] = []
    size = 0
    pending = list(names)
    while pending:
        name = pending.pop()
        parent = name.rpartition(".")[0]
        if name in specs or not name or name.startswith("."):
            continue
        if parent and parent not in specs:
            pending += [name, parent]
            continue
        spec = specs[name] = _own_spec(name, specs.get(parent))
        if not spec or not spec.origin or not Path(spec.origin).is_file():
            continue
        path = Path(spec.origin).absolute()
        is_package = spec.submodule_search_locations is not None
        package = name if is_package else parent
        tree = (library.named(str(path)) or Document("")).tree if path.suffix == ".py" else None
        modules.append(OwnModule(key=str(Path(*package.split("."), path.name)), path=path, tree=tree))
        if tree:
            size += path.stat().st_size
            pending += imported_by(tree, package)
        if len(modules) > MOST_MODULES or size > MOST_MODULE_BYTES:
            limit = f"{MOST_MODULES:,} of your own modules, or {MOST_MODULE_BYTES // 1_000_000} MB of them"
            raise Refusal(RefusalCode.TOO_LARGE, f"The code imports more than {limit}.", "Import less of the project.")
    return modules


def _own_spec(name: str, of_parent: importlib.machinery.ModuleSpec | None) -> importlib.machinery.ModuleSpec | None:
    if name in _NEVER_OWN or ("." in name and not (of_parent and of_parent.submodule_search_locations)):
        return None
    spec: importlib.machinery.ModuleSpec | None = getattr(sys.modules.get(name), "__spec__", None)
    try:
        if not spec and of_parent:
            # By its last part, since the spec of a namespace package would look for its parent in sys.modules.
            places = list(of_parent.submodule_search_locations or ())
            spec = importlib.machinery.PathFinder.find_spec(name.rpartition(".")[2], places)
            if spec and not spec.origin:
                folders = [str(Path(place, spec.name)) for place in places]
                spec.submodule_search_locations = folders
        elif not spec:
            spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    return spec if spec and (not spec.origin or (spec.has_location and is_own_file(spec.origin))) else None
