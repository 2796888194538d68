"""Loads the code and the values that the kernel handed over. It runs in the sandbox."""

from __future__ import annotations
import __future__

import ast
import functools
import importlib
import importlib.machinery
import importlib.util
import json
import pickle
import sys
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from types import ModuleType
from typing import IO, Any, TypedDict

VARIABLES_FILE = "variables.json"


class Variable(TypedDict):
    key: str  # of its pickle
    names: list[str]
    needs: list[str]  # the definitions that it cannot be loaded without


def by_name(path: str) -> object:
    """Stands in a pickle for a class or a function of the handed-over source. `load_value` looks that up instead."""
    raise pickle.UnpicklingError(f"{path} can be found only by load_value.")


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], namespace: Mapping[str, object]) -> None:
        super().__init__(file)
        self._namespace = namespace

    def find_class(self, module: str, name: str) -> Any:
        if name == by_name.__name__ and module == "sol_kernel.live.guest.loading":
            # No bound method: the memo would then hold the unpickler, and keep the value alive in a cycle.
            return functools.partial(_look_up, self._namespace)
        return super().find_class(module, name)


def _look_up(namespace: Mapping[str, object], path: str) -> object:
    name, *attributes = path.split(".")
    if name not in namespace:
        raise NameError(f"name {name!r} is not defined, and an input needs it")
    return functools.reduce(getattr, attributes, namespace[name])


def load_value(folder: Path, key: str, namespace: Mapping[str, object]) -> object:
    """Return a fresh copy of a value. The user's own classes and functions in it are those of `namespace`."""
    with (folder / f"{key}.pickle").open("rb") as file:
        return _Unpickler(file, namespace).load()


def load_variables(folder: Path, namespace: MutableMapping[str, Any]) -> None:
    """Put a fresh copy of each variable into the namespace, but for those that need a class which it lacks."""
    _load_those_ready(folder, _variables_in(folder), namespace)


def run_source(folder: Path, source: str | bytes, file_name: str, namespace: dict[str, Any]) -> None:
    """Execute the source in the namespace, with its variables. Raises whatever the source does.

    A variable may be an instance of one definition and the default argument of the next, so each is loaded as soon
    as its classes exist.
    """
    waiting = _load_those_ready(folder, _variables_in(folder), namespace)
    whole = compile(source, file_name, "exec", dont_inherit=True)
    if not waiting:
        exec(whole, namespace)
        return
    flags = whole.co_flags & __future__.annotations.compiler_flag
    for statement in ast.parse(source, file_name).body:
        exec(compile(ast.Module([statement], []), file_name, "exec", flags, dont_inherit=True), namespace)
        waiting = _load_those_ready(folder, waiting, namespace)


def _variables_in(folder: Path) -> list[Variable]:
    listing = folder / VARIABLES_FILE
    return json.loads(listing.read_bytes()) if listing.exists() else []


def _load_those_ready(folder: Path, variables: list[Variable], namespace: MutableMapping[str, Any]) -> list[Variable]:
    """Return the variables that must still wait."""
    waiting = []
    for variable in variables:
        if all(name in namespace for name in variable["needs"]):
            value = load_value(folder, variable["key"], namespace)
            namespace.update(dict.fromkeys(variable["names"], value))
        else:
            waiting.append(variable)
    return waiting


class _Importer(importlib.machinery.SourceFileLoader):
    """Serves one module from one file, to whoever imports it first. That may be its own package."""

    def __init__(self, folder: Path, file: Path, module_name: str) -> None:
        super().__init__(module_name, str(file))
        self._folder = folder

    def find_spec(self, name: str, path: object = None, target: object = None) -> importlib.machinery.ModuleSpec | None:
        return importlib.util.spec_from_file_location(name, self.path, loader=self) if name == self.name else None

    def exec_module(self, module: ModuleType) -> None:
        run_source(self._folder, self.get_data(self.path), self.path, vars(module))


def load_module(folder: Path, file: Path, module_name: str) -> ModuleType:
    """Return the file as an imported module, with the variables in it. Raises whatever its code does.

    The packages above a dotted name are imported from `sys.path`.
    """
    importer = _Importer(folder, file, module_name)
    sys.modules.pop(module_name, None)
    sys.meta_path.insert(0, importer)
    try:
        return importlib.import_module(module_name)
    finally:
        sys.meta_path.remove(importer)
