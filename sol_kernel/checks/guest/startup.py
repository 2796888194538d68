"""Copied out as `sitecustomize.py`, which Python imports as it starts.

It also runs where the result counts, and in every Python that a test starts. So unless there is an errand, it leaves
the process as it found it, but for the cache of bytecode, and waits for `unittest` and `pytest` to be imported.
"""

from __future__ import annotations

import importlib.machinery
import os
import sys

TYPE_CHECKING = False  # importing `typing` would take longer than all the rest
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any, Callable

HOME = os.path.dirname(os.path.abspath(__file__))
_STARTED = "_sol_guest_started"
_FORWARDER = b'"""Starts sol-kernel'


def _run_the_one_it_hides() -> None:
    for folder in sys.path:
        spec = importlib.machinery.PathFinder.find_spec("sitecustomize", [folder])
        if spec and spec.loader and not _is_a_forwarder(spec.origin or ""):
            module = importlib.import_module("importlib.util").module_from_spec(spec)
            sys.modules["sitecustomize"] = module  # the project may import it
            spec.loader.exec_module(module)
            return


def _is_a_forwarder(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(_FORWARDER)) == _FORWARDER


def _guest(module: str = "") -> ModuleType:
    sys.path.append(HOME)
    try:
        return importlib.import_module(f"sol_guest{module}")
    finally:
        sys.path.remove(HOME)


def _has(marker: str) -> bool:
    return os.path.exists(os.path.join(HOME, marker))


class _Watcher:
    """An import hook that finds nothing of its own. Once one module has loaded, it removes itself and calls `then`."""

    def __init__(self, name: str, then: Callable[[], None]) -> None:
        self._name = name
        self._then = then

    def find_spec(self, name: str, path: None = None, target: None = None) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name) if name == self._name else None
        if not spec or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return None
        loader = spec.loader

        def load_and_hook(module: ModuleType) -> None:
            del vars(loader)["exec_module"]
            loader.exec_module(module)
            sys.meta_path[:] = [finder for finder in sys.meta_path if id(finder) != id(self)]
            self._then()

        vars(loader)["exec_module"] = load_and_hook
        return spec


def _once_imported(name: str, then: Callable[[], None]) -> None:
    if name in sys.modules:
        then()
    else:
        sys.meta_path.insert(0, _Watcher(name, then))  # type: ignore[arg-type]


def _open_the_cache() -> Any:
    """Returns None if there is none, or this Python cannot use it."""
    path = os.path.join(HOME, "sol_guest", "bytecode.py")
    names: dict[str, Any] = {"__name__": "sol_guest.bytecode"}
    try:
        with open(os.path.join(HOME, "bytecode-folders"), "rb") as file:
            kept, _, made = os.fsdecode(file.read()).partition("\0")
        exec(importlib.machinery.SourceFileLoader("bytecode", path).get_code("bytecode") or "", names)
        cache = names["Cache"](kept, made)
        cache.serve_python()
    except (OSError, ImportError, AttributeError, TypeError):
        return None
    return cache


def _hook_pytest(cache: Any) -> None:
    rewriting = sys.modules.get("_pytest.assertion.rewrite")
    version = getattr(sys.modules["pytest"], "version_tuple", None)  # from pytest 7
    if cache and version and hasattr(rewriting, "_read_pyc") and hasattr(rewriting, "_rewrite_test"):
        cache.serve_pytest(sys.modules["pytest"].__version__, rewriting)
        cache.compile_ahead(os.path.join(HOME, "sol_guest"))
    settings: Any = sys.modules.get("_pytest.config")
    if _has("watches-pytest") and hasattr(settings, "default_plugins"):
        settings.default_plugins = (*settings.default_plugins, _guest(".pytest_watch").__name__)


def _start() -> None:
    cache = _open_the_cache() if sys.implementation.name == "cpython" else None
    _once_imported("pytest", lambda: _hook_pytest(cache))
    if _has("sol_guest-0.dist-info"):
        sys.path.append(HOME)  # for pytest to find. Last, so that the check's own import paths are as they were
    if _has("hooks-unittest"):
        _once_imported("unittest", lambda: _guest(".unittest_hooks").install())
    if _has("has-errand"):
        _guest().start()


if not hasattr(sys, _STARTED):
    setattr(sys, _STARTED, True)
    sys.path[:] = [folder for folder in sys.path if folder != HOME]
    try:
        _run_the_one_it_hides()
    finally:
        _start()
