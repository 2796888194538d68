"""The ids of episodes and batches, as people type them: whole, without their kind, or only their start."""

from __future__ import annotations

import re

EPISODE = "ep-"
BATCH = "batch-"
FEWEST_DIGITS = 3  # a shorter start would often fit the wrong episode, after a slip of the finger

_START = re.compile(rf"({EPISODE}|{BATCH})?([0-9a-f]{{{FEWEST_DIGITS},}})")


def starts_meant_by(typed: str) -> list[str]:
    """The starts of the ids that this word can stand for, each with its kind. Empty if it can stand for none."""
    found = _START.fullmatch(typed.strip().lower())
    if not found:
        return []
    kind, digits = found.groups()
    return [f"{prefix}{digits}" for prefix in ([kind] if kind else [EPISODE, BATCH])]


def without_its_kind(name: str) -> str:
    return name.removeprefix(EPISODE).removeprefix(BATCH)
