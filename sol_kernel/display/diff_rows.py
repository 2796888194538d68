"""The lines of one file's diff as rows of HTML, unified or side by side."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby, zip_longest
from typing import NamedTuple

from sol_kernel.display import markup as m
from sol_kernel.display.diff_files import ADDED, HUNK, NOTE, REMOVED, UNCHANGED, Line
from sol_kernel.display.diff_marks import Marks
from sol_kernel.display.highlighting import (
    LONGEST_HIGHLIGHTED,
    differences,
    highlighted,
    lexer_for,
    within_triple_quotes,
)
from sol_kernel.domain.findings import Remark

CODE = f"{m.MONO}{m.WRAP}"  # for the element that holds the rows, so that no row repeats it
_SIGN_COLOURS = {ADDED: m.GREEN, REMOVED: m.RED}
_HALF = "width:50%;"


class Row(NamedTuple):
    html: m.Html
    lines: int  # how many of the lines are drawn once this row is; 0 where a page cannot end


class Rows:
    """Draws lazily, so that a row that finds no room costs nothing."""

    def __init__(self, path: str, lines: Sequence[Line], marks: Marks | None = None, *, of_the_base: bool = True):
        """Unless the old side is `of_the_base`, a deleted line has no place that a comment could name."""
        self._path = path
        self._lines = lines
        self._marks = marks or Marks()
        self._of_the_base = of_the_base
        self._digits = len(str(max((max(line.old or 0, line.new or 0) for line in lines), default=0)))

    @cached_property
    def _in_long_strings(self) -> set[Line]:
        """Lines are highlighted one by one, so the words of a docstring would be taken for code."""
        if not self._path.endswith((".py", ".pyi")):
            return set()
        found: set[Line] = set()
        for _, run in groupby(self._lines, key=lambda line: line.sign == HUNK):
            hunk = list(run)
            for without in (ADDED, REMOVED):
                side = [line for line in hunk if line.sign != without]
                found.update(side[index] for index in within_triple_quotes([line.text for line in side]))
        return found

    def unified(self) -> Iterator[Row]:
        done = 0
        for removed, added in _blocks(self._lines):
            for side, other in ((removed, added), (added, removed)):
                for index, line in enumerate(side):
                    done += 1
                    partner = other[index] if index < len(other) else None
                    row = self._line(line, partner, numbers=(line.old, line.new))
                    yield Row(html=m.join([row, *self._below(line)]), lines=done)

    def split(self) -> Iterator[Row]:
        done = 0
        for removed, added in _blocks(self._lines):
            done += len(removed) + len(added)
            pairs = list(zip_longest(removed, added))
            for number, (old, new) in enumerate(pairs, 1):
                yield Row(html=self._pair(old, new), lines=done if number == len(pairs) else 0)

    def side(self, lines: Sequence[Line], others: Sequence[Line], *, is_old: bool) -> m.Html:
        """One side of an excerpt. Its changed lines are compared, in turn, with the changed ones of `others`."""
        partners = (line for line in others if line.is_change)
        rows = []
        for line in lines:
            partner = next(partners, None) if line.is_change else None
            rows.append(self._line(line, partner, numbers=(line.old if is_old else line.new,)))
        return m.join(rows)

    def _pair(self, old: Line | None, new: Line | None) -> m.Html:
        if new and new.sign in (HUNK, NOTE):
            return _heading(new)
        if new and new.sign == UNCHANGED:
            old = new
        blank = m.div(style=f"{_HALF}background-color:{m.tint(m.GREY, 0.07)};")
        left = self._line(old, new, numbers=(old.old,), look=_HALF) if old else blank
        right = self._line(new, old, numbers=(new.new,), look=_HALF) if new else blank
        return m.join([m.div(left, right, style="display:flex;"), *(self._below(new) if new else ())])

    def _line(self, line: Line, partner: Line | None, *, numbers: Sequence[int | None], look: str = "") -> m.Html:
        if line.sign in (HUNK, NOTE):
            return _heading(line)
        colour = _SIGN_COLOURS.get(line.sign, "")
        shade = f"background-color:{m.tint(colour, 0.14)}" if colour else ""
        figures = " ".join(str(number or "").rjust(self._digits) for number in numbers)
        gutter = m.tag("span", f" {figures} {line.sign} ", style="white-space:pre;opacity:0.6")
        code = m.tag("span", self._code(line, partner, colour), *self._labels(line), style="min-width:0")
        # The buttons' script reads the title, which the sanitiser keeps.
        where = {"class_": "sol-line", "title": f"{self._path}:{line.new or -(line.old or 0)}"}
        if not line.new and not self._of_the_base:
            where = {}
        return m.tag("div", gutter, code, **where, style=f"display:flex;{look}{shade}")

    def _code(self, line: Line, partner: Line | None, colour: str) -> m.Html:
        text = line.text[:LONGEST_HIGHLIGHTED]
        marked: set[int] = set()
        if partner and line.sign == REMOVED:
            marked = differences(text, partner.text[:LONGEST_HIGHLIGHTED]).in_old
        elif partner and line.sign == ADDED:
            marked = differences(partner.text[:LONGEST_HIGHLIGHTED], text).in_new
        lexer = None if line in self._in_long_strings else lexer_for(self._path)
        start = highlighted(text, lexer, marked=marked, mark_colour=colour)
        return m.join([start, line.text[LONGEST_HIGHLIGHTED:]])

    def _labels(self, line: Line) -> Iterator[m.Html]:
        if line.lacks_newline:
            yield label("no newline at the end", m.GREY)
        if not line.new:
            return
        for code in self._marks.findings.get(line.new, ()):
            yield label(code, m.RED)
        for title in self._marks.notes.get(line.new, ()):
            yield label(title, m.PURPLE)
        if line.new in self._marks.untested:
            yield label("not run", m.AMBER)

    def _below(self, line: Line) -> Iterator[m.Html]:
        return map(remark_html, self._marks.remarks.get(line.new or 0, ()))


def _blocks(lines: Sequence[Line]) -> Iterator[tuple[list[Line], list[Line]]]:
    """Removed lines with the added ones that follow them. Lines of any other kind come alone, on the right."""
    removed: list[Line] = []
    for sign, run in groupby(lines, key=lambda line: line.sign):
        if sign == REMOVED:
            removed = list(run)
            continue
        if sign == ADDED:
            yield removed, list(run)
        else:
            yield removed, []
            yield from (([], [line]) for line in run)
        removed = []
    yield removed, []


def _heading(line: Line) -> m.Html:
    if line.sign == NOTE:
        return m.div(line.text, style=m.FAINT)
    look = f"{m.FAINT}padding:1px 6px;background-color:{m.tint(m.BLUE, 0.12)}"
    return m.tag("div", line.text, class_="sol-hunk", style=look)


def label(text: str, colour: str) -> m.Html:
    """A mark of ours. It has a background and a face that no text of the change can have."""
    look = f"background-color:{m.tint(colour, 0.35)};font-family:sans-serif;font-size:11px;white-space:nowrap;"
    return m.join([" ", m.tag("span", text, style=f"{look}border-radius:8px;padding:0 6px")])


def remark_html(remark: Remark) -> m.Html:
    where = ":".join(str(part) for part in (remark.file, remark.line) if part)
    border = f"border-left:3px solid {m.tint(m.BLUE, 0.8)};"
    look = f"{m.WRAP}{border}background-color:{m.tint(m.BLUE, 0.1)};padding:2px 8px;"
    return m.div(f"reviewer, {remark.severity} {where}".rstrip() + f": {remark.text}", style=look)
