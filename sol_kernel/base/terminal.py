"""Turns what a program wrote for a terminal into the text that the terminal would show."""

from __future__ import annotations

import re

_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
_ESCAPE = re.compile(
    r"\x1b(?:"
    r"\[[0-?]*+[ -/]*+[@-~]"  # colours, and movements of the cursor
    r"|[\]PX^_][^\x07\x1b\n]*+(?:\x07|\x1b\\)"  # links and titles. One that is never closed hides nothing
    r"|[ -/]*+[0-~]"  # character sets, and the other short ones
    r")?"
)
_REDRAWN_LINE = re.compile(r"^[^\r\n]*+\r[^\n]*", re.MULTILINE)
_LINE_WITH_BACKSPACE = re.compile(r"^[^\x08\n]*+\x08[^\n]*", re.MULTILINE)


def plain_text(text: str) -> str:
    """Return the text without terminal escapes. Of a line that was drawn several times, the last drawing stays."""
    if "\x1b" in text:
        text = _ESCAPE.sub("", _TO_FIRST_COLUMN.sub("\r", text))
    if "\r" in text:
        text = _REDRAWN_LINE.sub(_last_drawing, text)
    if "\b" in text:
        text = _LINE_WITH_BACKSPACE.sub(_without_erased, text)
    return text


def _last_drawing(line: re.Match[str]) -> str:
    return line[0].rstrip("\r").rpartition("\r")[2]


def _without_erased(line: re.Match[str]) -> str:
    kept: list[str] = []
    for char in line[0]:
        if char != "\b":
            kept.append(char)
        elif kept:
            kept.pop()
    return "".join(kept)
