"""Puts into the kernel's namespace what the host gives it: the episode's own code, and the user's variables."""

from __future__ import annotations

import ast
import importlib
import linecache
import os
import sys
import types
from pathlib import Path
from typing import Any, Sequence

_HOME = "sol_variables"  # the module in which the user's own functions and classes are defined again
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)

_of_the_work: dict[str, object] = {}  # the functions and classes that the episode's own file defines
_defined: dict[str, str] = {}  # the text of each that the user's variables have brought so far


def load_work(namespace: dict[str, Any], *, values: str, file: str, cwd: str) -> None:
    """Import the file, if there is one, and give the cells each of its names, as if it had run in this kernel."""
    os.makedirs(cwd, exist_ok=True)
    os.chdir(cwd)
    if not file:
        return
    loaded = importlib.import_module("sol_live.loading").load_module(Path(values), Path(file), _module_of(Path(file)))
    namespace.update({name: value for name, value in vars(loaded).items() if not name.startswith("__")})
    for statement in ast.parse(Path(file).read_bytes()).body:
        if isinstance(statement, _DEFINITIONS) and statement.name in namespace:
            _of_the_work[statement.name] = namespace[statement.name]


def _module_of(file: Path) -> str:
    parts = [] if file.stem == "__init__" else [file.stem]
    for folder in file.parents:
        if not (folder / "__init__.py").exists():
            break
        parts.insert(0, folder.name)
    return ".".join(parts)


def load_variables(namespace: dict[str, Any], *, folder: str, names: Sequence[str], as_given: Sequence[str]) -> None:
    """Only `names` reach the namespace, so a helper that came along replaces nothing that a cell imported.

    What the user's code calls by a name that the work defines is the work's, unless it is among those `as_given`.
    """
    home = vars(sys.modules.setdefault(_HOME, types.ModuleType(_HOME)))
    source = Path(folder, "source.py").read_text(encoding="utf-8")
    lines = source.split("\n")
    texts = {}
    for statement in ast.parse(source).body:
        if not isinstance(statement, _DEFINITIONS):
            continue
        name = statement.name
        start = min(node.lineno for node in [statement, *statement.decorator_list]) - 1
        own_lines = lines[start : statement.end_lineno]
        if name in _of_the_work and name not in as_given:
            home[name] = _of_the_work[name]
            texts[name] = ""
        else:
            texts[name] = "\n".join(own_lines)
        # A class that was made again would disown the instances that came earlier.
        is_known_class = isinstance(statement, ast.ClassDef) and _defined.get(name) == texts[name]
        if is_known_class or not texts[name]:
            lines[start : statement.end_lineno] = [""] * len(own_lines)
    file_name = f"<{os.path.basename(folder)}>"
    linecache.cache[file_name] = (len(source), None, source.splitlines(keepends=True), file_name)
    importlib.import_module("sol_live.loading").run_source(Path(folder), "\n".join(lines), file_name, home)
    _defined.update(texts)
    namespace.update({name: home[name] if name in home else home["__builtins__"][name] for name in names})
