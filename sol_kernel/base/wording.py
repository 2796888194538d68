"""Small pieces of English."""

from __future__ import annotations


def counted(number: int, noun: str) -> str:
    """Return the number with its noun, as in "1 file" and "1,200 files"."""
    ending = "" if number == 1 else "s"
    return f"{number:,} {noun}{ending}"
