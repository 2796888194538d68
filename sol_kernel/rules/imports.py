"""Keeps the imports of config.toml's module out of the checkout, which may be a stranger's or hold a worker's code.

`sys.path` is left alone, since other threads are using it.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_INSTALLED = {"site-packages", "dist-packages"}


@dataclass(frozen=True, kw_only=True)
class _Scope:
    checkout: Path
    folder: Path  # searched last


_scope: ContextVar[_Scope | None] = ContextVar("import_scope", default=None)


def is_the_projects(path: Path, checkout: Path) -> bool:
    """Whether it lies in the checkout, and in no Python that is installed there."""
    path = path.resolve()
    if not path.is_relative_to(checkout) or _INSTALLED.intersection(path.relative_to(checkout).parts):
        return False
    python = Path(sys.base_prefix).resolve()
    return not (path.is_relative_to(python) and checkout in python.parents)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        scope = _scope.get()
        if not scope or path is not None:
            return None
        entries = [entry for entry in map(str, (*sys.path, scope.folder)) if Path(entry).is_absolute()]
        found = PathFinder.find_spec(name, [one for one in entries if not is_the_projects(Path(one), scope.checkout)])
        if not found and PathFinder.find_spec(name):
            raise ModuleNotFoundError(f"{name!r} is only in the project, from which rules import nothing", name=name)
        return found


@contextmanager
def outside_of(checkout: Path, *, folder: Path) -> Iterator[None]:
    """Within this, and in this thread or task alone, imports pass over the checkout and also look in `folder`."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
    token = _scope.set(_Scope(checkout=checkout, folder=folder))
    try:
        yield
    finally:
        _scope.reset(token)
