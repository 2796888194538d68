"""Markdown's fenced code blocks, in prompts and in replies."""

from __future__ import annotations

import re
from collections.abc import Iterator

_FENCE_LINE = re.compile(r"(?m)^[ \t]*+(?P<fence>`{3,}+)(?P<language>[^\n`]*+)(?:\n|\Z)")


def as_code_block(text: str) -> str:
    """Return the text between fences that are longer than any inside it."""
    fence = max(re.findall("`{3,}", text), key=len, default="``") + "`"
    return f"{fence}\n{text.rstrip()}\n{fence}"


def code_blocks(text: str) -> Iterator[slice]:
    """Yield where the code of each closed block stands, without its fences."""
    opening = None
    for line in _FENCE_LINE.finditer(text):
        if not opening:
            opening = line
        elif line["fence"] == opening["fence"] and not line["language"].strip():
            yield slice(opening.end(), line.start())
            opening = None
