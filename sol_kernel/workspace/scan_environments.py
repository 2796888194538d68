"""Finds the Python environments that lie inside a checkout."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from sol_kernel.base import disk

_TOOL_FOLDERS = (".tox", ".nox", ".pixi/envs")  # each holds several environments, of which a check uses few
_MANIFEST = re.compile(
    r"pyproject\.toml|setup\.(?:py|cfg)|[\w.-]*requirements[\w.-]*\.(?:txt|in)|Pipfile|environment[\w.-]*\.ya?ml"
    r"|pixi\.toml|tox\.(?:ini|toml)|noxfile\.py|manage\.py|pytest\.ini"
)


def is_environment(folder: Path | str) -> bool:
    """Whether a folder is a virtual environment or one of conda's."""
    return os.path.isfile(f"{folder}/pyvenv.cfg") or os.path.isdir(f"{folder}/conda-meta")


def is_in_tool_folder(name: str) -> bool:
    """Whether an environment at this path is one of tox's, nox's or pixi's."""
    return f"/{posixpath.dirname(name)}".endswith(tuple(f"/{folder}" for folder in _TOOL_FOLDERS))


def python_folders(listed: Iterable[str]) -> list[str]:
    """Return each folder below the root that has a Python manifest, with a final slash."""
    folders = set()
    for path in listed:
        folder, slash, name = path.rpartition("/")
        if slash and _MANIFEST.fullmatch(name):
            folders.add(f"{folder}/")
    return sorted(folders)


def environments_in(checkout: Path, folders: Iterable[str]) -> list[str]:
    """Return the path of each environment in the root or one of these folders, or in a tool's folder there."""
    found: set[str] = set()
    for folder in ("", *folders):
        if found.isdisjoint(disk.folders_above(f"{folder}manifest")):  # else it is that of an installed package
            found.update(environments_beside(checkout, folder))
    return sorted(found)


def environments_beside(checkout: Path, folder: str) -> Iterator[str]:
    """Yield the path of each environment in one folder, or in a tool's folder there."""
    for parent in (folder, *(posixpath.join(folder, name) for name in _TOOL_FOLDERS)):
        try:
            with os.scandir(checkout / parent) as children:
                names = [child.name for child in children if child.is_dir() and is_environment(child.path)]
        except OSError:
            continue
        yield from (posixpath.normpath(posixpath.join(parent, name)) for name in sorted(names))
