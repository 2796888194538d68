"""What the observers that watch calls have in common."""

from __future__ import annotations

import functools
import os
import sys
import threading
from types import FrameType
from typing import Any, Callable

from . import read_plan

_ACCEPTANCE = "test_sol_acceptance.py"


def profile(hear: Callable[[FrameType, str, Any], None]) -> None:
    """Hear of every call and return. What `hear` itself calls is not heard of."""
    threading.setprofile(hear)
    sys.setprofile(hear)


@functools.lru_cache(maxsize=None)
def _layout() -> tuple[str, frozenset[str]]:
    plan = read_plan()
    return os.path.realpath(plan["root"]), frozenset(plan["tests"])


@functools.lru_cache(maxsize=None)
def in_tree(filename: str) -> str:
    """A file's path from the workspace's root."""
    return os.path.relpath(os.path.realpath(filename), _layout()[0]) if filename else ""


@functools.lru_cache(maxsize=None)
def is_test(filename: str) -> bool:
    return filename.startswith("<doctest") or filename.endswith(_ACCEPTANCE) or in_tree(filename) in _layout()[1]
