"""Reads other tools' settings. A file that is missing or malformed reads as empty, and is that tool's to report."""

from __future__ import annotations

import json
import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sol_kernel.sandbox.private_files import text_in

Table = dict[str, Any]


def parse_toml(text: str) -> Table:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError):
        return {}


def toml_in(path: Path) -> Table:
    return parse_toml(text_in(path))


def json_in(path: Path) -> Table:
    try:
        return table_at(json.loads(text_in(path)))
    except (ValueError, RecursionError):
        return {}


def value_at(document: object, *keys: str) -> Any:
    """The value below these keys, or None."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def table_at(document: object, *keys: str) -> Table:
    value = value_at(document, *keys)
    return value if isinstance(value, dict) else {}


def text_at(document: object, *keys: str) -> str:
    value = value_at(document, *keys)
    return value if isinstance(value, str) and "\0" not in value else ""


def strings_in(value: object) -> list[str]:
    """A string, or those of a list, as a list."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str)]


def folder_from(variable: str, default: Path) -> Path:
    """The folder that one of the kernel's variables names, or else the default."""
    return Path(os.path.expanduser(os.environ.get(variable) or default))


def up_to(folder: Path, checkout: Path) -> list[Path]:
    """The folder and each above it in the checkout, nearest first."""
    return [place for place in (folder, *folder.parents) if place.is_relative_to(checkout)]


def nearest_with(names: Iterable[str], folder: Path, checkout: Path) -> Path | None:
    """The nearest folder, from this one up to the checkout, that has a file with one of these names."""
    wanted = tuple(names)
    for place in up_to(folder, checkout):
        if any(os.path.isfile(place / name) for name in wanted):
            return place
    return None
