"""Matches paths against the files, folders and globs that a task names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import product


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
    """Return the pattern's steps, with `**.py` read as `**/*.py`."""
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
    return any(_may_share(one, other) for one, other in product(first, second))


def _may_share(first: str, second: str) -> bool:
    if "." in (first, second):
        return True
    for one, other in zip(_parts(first), _parts(second), strict=False):
        if "**" in (one, other):
            return True
        both_are_globs = is_glob(one) and is_glob(other)
        if not (both_are_globs or _name_matches(one, other) or _name_matches(other, one)):
            return False
    return True
