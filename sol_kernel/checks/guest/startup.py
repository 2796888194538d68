"""Copied out as `sitecustomize.py`, which Python imports as it starts.

It also runs where the result counts, and in every Python that a test starts. So unless there is an errand, it leaves
the process as it found it, and only waits for `unittest` to be imported.
"""

from __future__ import annotations

import importlib.machinery
import os
import sys

TYPE_CHECKING = False  # importing `typing` would take longer than all the rest
if TYPE_CHECKING:
    from types import ModuleType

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


class _UnittestWatcher:
    """An import hook that finds nothing of its own. It removes itself once `unittest` has loaded."""

    def find_spec(self, name: str, path: None = None, target: None = None) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name) if name == "unittest" else None
        if not spec or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return None
        loader = spec.loader

        def load_and_hook(module: ModuleType) -> None:
            del vars(loader)["exec_module"]
            loader.exec_module(module)
            sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _UnittestWatcher)]
            _guest(".unittest_hooks").install()

        vars(loader)["exec_module"] = load_and_hook
        return spec


def _start() -> None:
    if os.path.exists(os.path.join(HOME, "sol_guest-0.dist-info")):
        sys.path.append(HOME)  # for pytest to find. Last, so that the check's own import paths are as they were
    if "unittest" in sys.modules:
        _guest(".unittest_hooks").install()
    else:
        sys.meta_path.insert(0, _UnittestWatcher())  # type: ignore[arg-type]
    if os.path.exists(os.path.join(HOME, "has-errand")):
        _guest().start()


if not hasattr(sys, _STARTED):
    setattr(sys, _STARTED, True)
    sys.path[:] = [folder for folder in sys.path if folder != HOME]
    try:
        _run_the_one_it_hides()
    finally:
        _start()
