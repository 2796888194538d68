"""What the observers that watch calls have in common."""

from __future__ import annotations

import functools
import sys
import threading
from types import FrameType
from typing import Any, Callable

from . import in_tree, read_plan

_ACCEPTANCE = "test_sol_acceptance.py"


def profile(hear: Callable[[FrameType, str, Any], None]) -> None:
    """Hear of every call and return. What `hear` itself calls is not heard of."""
    threading.setprofile(hear)
    sys.setprofile(hear)


@functools.lru_cache(maxsize=None)
def is_test(filename: str) -> bool:
    return (
        filename.startswith("<doctest") or filename.endswith(_ACCEPTANCE) or in_tree(filename) in read_plan()["tests"]
    )
