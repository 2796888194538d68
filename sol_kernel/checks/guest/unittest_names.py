"""Gives unittest's tests the ids that pytest would: `path/in/tree.py::Class::name`."""

from __future__ import annotations

import fnmatch
import functools
import os
import sys
import unittest
from typing import Any, Iterator

from . import in_tree, read_plan

_FILES = "_sol_files"  # on a stand-in. It travels with it to a parallel worker
DEFAULT_PATTERN = "test*.py"


def tests_in(suite: Any) -> Iterator[Any]:
    for member in members_of(suite):
        if isinstance(member, unittest.BaseTestSuite):
            yield from tests_in(member)
        elif member is not None:  # a suite forgets each test that it has run
            yield member


def members_of(suite: Any) -> list[Any]:
    """The suite's own list. One that makes its tests as it goes has none, and reading it would use it up."""
    attributes = getattr(suite, "__dict__", {})
    members = attributes.get("subsuites", attributes.get("_tests"))  # the first is Django's parallel suite
    return members if isinstance(members, list) else []


def is_stand_in(test: object) -> bool:
    """Whether the loader made it up, for a module that failed or was skipped as it loaded."""
    return type(test).__module__ == "unittest.loader"


def is_doctest(test: object) -> bool:
    return hasattr(test, "_dt_test")


def own_id_of(test: Any) -> str:
    """A suite may hold any callable."""
    return str(test.id() if hasattr(test, "id") else getattr(test, "__name__", type(test).__name__))


def ids_of(test: Any) -> list[str]:
    """One id, unless it stands for a package that did not load: then the files of that package's tests."""
    if is_stand_in(test):
        return list(vars(test).get(_FILES) or _files_meant(test._testMethodName, DEFAULT_PATTERN))
    if is_doctest(test):
        return [_joined(_tree_path(test._dt_test.filename or ""), test._dt_test.name)]
    if isinstance(test, unittest.FunctionTestCase):
        function = vars(test)["_testFunc"]
        return [_joined(_file_of(function, function), test.id())]
    method = getattr(test, "_testMethodName", None)
    if not method:
        return [own_id_of(test)]
    group = type(test)
    usual_id = f"{group.__module__}.{group.__qualname__}.{method}"
    own_id = own_id_of(test)
    case = own_id[len(usual_id) :] if own_id.startswith(usual_id) else own_id
    title = f"{group.__name__}::{method}[{case}]" if case else f"{group.__name__}::{method}"
    file = _file_of(group, getattr(group, method, None))
    return [f"{file}::{title}" if file else own_id]


def _joined(file: str, title: str) -> str:
    return f"{file}::{title}" if file else title


def _file_of(definition: object, function: object) -> str:
    """A module that was loaded by its path may be missing from `sys.modules`. Its code still names the file."""
    module = sys.modules.get(getattr(definition, "__module__", ""))
    of_code = getattr(getattr(function, "__code__", None), "co_filename", "")
    return _tree_path(getattr(module, "__file__", None) or "") or _tree_path(of_code)


@functools.lru_cache(maxsize=None)
def _tree_path(filename: str) -> str:
    """Empty for a file outside the tree. An installed copy of one of the tree's tests, as tox makes, stands for it."""
    _, is_installed, below = filename.rpartition("-packages/")
    if is_installed:
        originals = [path for path in read_plan()["test_code"] if f"/{path}".endswith(f"/{below}")]
        return originals[0] if len(originals) == 1 else ""
    path = in_tree(filename)
    return "" if path.startswith("../") or filename.startswith("<") else path


def file_of_module(module: object) -> str:
    return _tree_path(getattr(module, "__file__", None) or "")


def is_project_code(filename: str) -> bool:
    return bool(_tree_path(filename))


def locate_stand_ins(loaded: Any, *, asked_for: str = "", pattern: str = DEFAULT_PATTERN) -> None:
    """Note the files of each module that did not load, while the import path is still as the loader had it.

    Asked for a dotted name, the loader keeps only the part at which it failed.
    """
    parts = asked_for.split(".")
    for test in filter(is_stand_in, tests_in(loaded)):
        name = test._testMethodName
        if name in parts:
            beginnings = [".".join(parts[: at + 1]) for at, part in enumerate(parts) if part == name]
            name = next((module for module in beginnings if module not in sys.modules), beginnings[-1])
            if asked_for != name and _module_file(asked_for):  # the package failed, and this is all that was wanted
                name = asked_for
        vars(test).setdefault(_FILES, _files_meant(name, pattern))


def _module_file(module: str) -> str:
    stem = module.replace(".", "/")
    for folder in sys.path:
        for ending in ("/__init__.py", ".py"):
            filename = os.path.abspath(os.path.join(folder, stem + ending))
            if os.path.isfile(filename):
                return _tree_path(filename)
    return ""


def _files_meant(module: str, pattern: str) -> list[str]:
    file = _module_file(module)
    holder = _module_file(module.rpartition(".")[0]) if not file and "." in module else ""
    if holder and os.path.basename(holder) != "__init__.py":  # a class that was asked for is missing
        return [holder]
    if os.path.basename(file) != "__init__.py":
        return [file or module]
    package = os.path.join(read_plan()["root"], os.path.dirname(file))
    return list(_test_files_in(package, pattern)) or [file]


def _test_files_in(package: str, pattern: str) -> Iterator[str]:
    """Those that discovery would have found tests in."""
    for name in sorted(os.listdir(package)):
        path = os.path.join(package, name)
        if os.path.isfile(os.path.join(path, "__init__.py")) and not os.path.islink(path):
            yield from _test_files_in(path, pattern)
        elif name.endswith(".py") and fnmatch.fnmatch(name, pattern) and os.path.isfile(path):
            with open(path, "rb") as file:
                if b"def test" in file.read():
                    yield in_tree(path)
