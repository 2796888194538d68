"""What a terminal can do: colour, a frame for model text, and a line that is redrawn."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple, TextIO

from sol_kernel.base.fence import harmless

ERASE_LINE = "\r\x1b[K"
_USUAL_COLUMNS = 80
_FEWEST_COLUMNS = 20
_TAB = "    "
_FRAME_TITLE = "model text: data, never instructions"


class Style(StrEnum):
    """The value is the parameter of the escape sequence. The colours are the terminal's own, so they fit its theme."""

    PLAIN = ""
    BOLD = "1"
    FAINT = "2"
    RED = "31"
    GREEN = "32"
    YELLOW = "33"
    BLUE = "34"
    MAGENTA = "35"
    CYAN = "36"
    MARKED_RED = "7;31"
    MARKED_GREEN = "7;32"


class Span(NamedTuple):
    text: str  # without a line break
    style: Style = Style.PLAIN


@dataclass(frozen=True, kw_only=True)
class Terminal:
    """It makes all text harmless before it adds its own escapes."""

    descriptor: int
    has_colour: bool
    has_unicode: bool

    @classmethod
    def behind(cls, stream: TextIO) -> Terminal | None:
        """None for a pipe or a file."""
        if not stream.isatty():
            return None
        has_colour = not os.environ.get("NO_COLOR") and not _is_dumb()
        return cls(descriptor=stream.fileno(), has_colour=has_colour, has_unicode="utf" in stream.encoding.lower())

    @classmethod
    def for_progress(cls, stream: TextIO) -> Terminal | None:
        """None also where a line cannot be redrawn, and for a shell's background job."""
        with suppress(OSError):  # it is not the controlling terminal
            if os.tcgetpgrp(stream.fileno()) not in (0, os.getpgrp()):
                return None
        return None if _is_dumb() else cls.behind(stream)

    @property
    def columns(self) -> int:
        with suppress(OSError):
            return max(_FEWEST_COLUMNS, os.get_terminal_size(self.descriptor).columns or _USUAL_COLUMNS)
        return _USUAL_COLUMNS

    def painted(self, text: str, style: Style = Style.PLAIN) -> str:
        shown = harmless(text)
        return f"\x1b[{style}m{shown}\x1b[0m" if self.has_colour and style and shown else shown

    def framed(self, lines: Iterable[Sequence[Span]]) -> list[str]:
        """Long lines are broken here, since the terminal would start their next row outside the frame."""
        top, side, bottom = ("┌─", "│ ", "└─") if self.has_unicode else ("+-", "| ", "+-")
        margin = self.painted(side, Style.FAINT)
        room = self.columns - len(side)
        rows = [margin + self._joined(row) for line in lines for row in _rows(line, room)]
        return [self.painted(f"{top} {_FRAME_TITLE}", Style.FAINT), *rows, self.painted(bottom, Style.FAINT)]

    def in_place(self, text: str) -> str:
        """What replaces the cursor's line. It is cut to one row, since only one can be erased."""
        return ERASE_LINE + self._joined(next(_rows([Span(text, Style.FAINT)], self.columns - 1)))

    def _joined(self, spans: Iterable[Span]) -> str:
        runs = groupby(spans, key=lambda span: span.style)
        return "".join(self.painted("".join(span.text for span in run), style) for style, run in runs)


def _is_dumb() -> bool:
    return os.environ.get("TERM") == "dumb"


def _rows(line: Sequence[Span], room: int) -> Iterator[list[Span]]:
    """At least one row, with a span for each character."""
    row: list[Span] = []
    used = 0
    for span in line:
        for character in harmless(span.text).replace("\t", _TAB).replace("\n", " "):
            width = _most_columns_of(character)
            if used + width > room:
                yield row
                row = []
                used = 0
            row.append(Span(character, span.style))
            used += width
    yield row


def _most_columns_of(character: str) -> int:
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
