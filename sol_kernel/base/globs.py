"""Matches paths against the files, folders and globs that a task names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase


def is_glob(pattern: str) -> bool:
    return any(mark in pattern for mark in "*?")


def matches(path: str, pattern: str) -> bool:
    """`*` stays within a folder, `**` crosses folders, and a folder's name covers all below it."""
    if pattern in (".", path) or path.startswith(f"{pattern}/"):
        return True
    if not is_glob(pattern):
        return False
    names = path.split("/")
    parts = _parts(pattern)
    reached = {0}  # how many names the parts so far can have used up
    for part in parts:
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {i + 1 for i in reached if i < len(names) and _name_matches(names[i], part)}
        if not reached:
            return False
    names_a_folder = not is_glob(parts[-1])
    return len(names) in reached or names_a_folder


def _parts(pattern: str) -> list[str]:
    """The pattern's steps, with `**.py` read as `**/*.py`."""
    return re.sub(r"(?<![^/])\*\*(?=[^/])", "**/*", pattern).split("/")


def _name_matches(name: str, part: str) -> bool:
    # Brackets are literal: `[id]` is a common folder name, and a character class is a rare wish.
    return fnmatchcase(name, part.replace("[", "[[]")) if is_glob(part) else name == part


def singles_out(path: str, pattern: str) -> bool:
    """Whether a pattern matches a file by its own name, and not as one of many in a folder."""
    return matches(path, pattern) and pattern.rpartition("/")[2] == path.rpartition("/")[2]


def covered(path: str, patterns: Iterable[str]) -> bool:
    return any(matches(path, pattern) for pattern in patterns)


def overlap(first: Iterable[str], second: Iterable[str]) -> bool:
    """Whether two ownership sets may share a path. When in doubt, they do."""
    others = list(second)
    return any(_may_share(a, b) for a in first for b in others)


def _may_share(a: str, b: str) -> bool:
    if "." in (a, b):
        return True
    for x, y in zip(_parts(a), _parts(b), strict=False):
        if "**" in (x, y):
            return True
        if not (is_glob(x) and is_glob(y)) and not _name_matches(x, y) and not _name_matches(y, x):
            return False
    return True
