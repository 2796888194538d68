"""Takes paths from the current folder, as a shell does. The API takes them from the checkout's root."""

from __future__ import annotations

import os
from argparse import Namespace
from pathlib import Path

from sol_kernel.api.options import Command, Kind
from sol_kernel.base.places import find_checkout


def anchor_paths(args: Namespace, command: Command) -> None:
    here = Path.cwd()
    root = find_checkout(here)
    if here == root:
        return
    for option in command.options:
        value = getattr(args, option.name)
        if not value:
            continue
        if option.kind is Kind.PATHS:
            setattr(args, option.name, [_anchored(path, here, root) for path in value])
        elif option.kind is Kind.TESTS:
            setattr(args, option.name, [_test_id(test, here, root) for test in value])
        elif option.name == "save_accept":
            args.save_accept = _anchored(value, here, root)
        elif option.name == "edit":
            path, colon, line = value[0].rpartition(":")
            value[0] = f"{_anchored(path, here, root)}{colon}{line}"


def _anchored(typed: str, here: Path, root: Path) -> str:
    """A path that fits the root better is left as it is, since packets name files from there."""
    path = typed if os.path.lexists(typed) else typed.strip()
    if not path or path.startswith(("/", "~", "{path}")):
        return typed
    if not path.startswith("..") and _parts_found(root, path) > _parts_found(here, path):
        return typed
    return os.path.join(here, path)


def _parts_found(folder: Path, path: str) -> int:
    """How many of the path's first parts exist below the folder."""
    parts = Path(path).parts
    found = 0
    while found < len(parts) and os.path.lexists(folder.joinpath(*parts[: found + 1])):
        found += 1
    return found


def _test_id(typed: str, here: Path, root: Path) -> str:
    file, separator, title = typed.partition("::")
    if not file or not os.path.exists(file):
        return typed
    return f"{os.path.relpath(here / file, root)}{separator}{title}"
