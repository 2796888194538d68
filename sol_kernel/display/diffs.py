"""A patch as HTML: by file, highlighted, with the reviewer's remarks, and bounded."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby, islice, pairwise
from typing import NamedTuple

from pygments.lexer import Lexer

from sol_kernel.display import markup as m
from sol_kernel.display.highlighting import differences, highlighted, lexer_for
from sol_kernel.domain.findings import Remark

MAX_FILES = 40
MAX_LINES = 300  # of each file
MAX_WIDTH = 400  # characters of a line
MAX_HTML = 150_000  # characters of all the rows together
_MAX_PATH = 200
_MAX_REMARK = 1000
_UNFOLDED_ROWS = 40  # files start unfolded until this many rows are shown

_ADDED = "+"
_REMOVED = "-"
_UNCHANGED = " "
_NOT_CODE = ""  # a hunk's header, or a note such as "new file mode"
_SIGN_COLOURS = {_ADDED: m.GREEN, _REMOVED: m.RED}
_RENAME = re.compile(r"(?m)^rename from (?P<old>.*)\nrename to (?P<new>.*)")
_SAID_BY_THE_TITLE = ("index ", "--- ", "+++ ", "similarity index ", "rename ")


class _Line(NamedTuple):
    sign: str
    text: str
    number: int | None = None  # in the new file


def diff_html(patch: str, cells: Mapping[str, str] | None = None, remarks: Sequence[Remark] = ()) -> m.Html:
    """`cells` has a diff of cells for each notebook, which is shown in place of the diff of its JSON."""
    files = re.split(r"(?m)^diff --git ", patch)[1:]
    drawing = _Drawing(cells or {}, remarks)
    parts = [drawing.file(text) for text in files[:MAX_FILES]]
    if len(files) > MAX_FILES:
        parts.append(m.div(f"[... {len(files) - MAX_FILES} more files; packet.diff has them all ...]", style=m.FAINT))
    parts += map(_remark, drawing.unplaced_remarks)
    return m.join(parts)


class _Drawing:
    """Draws the files of one patch in turn. They share the room, and each remark is placed once."""

    def __init__(self, cells: Mapping[str, str], remarks: Sequence[Remark]) -> None:
        self.unplaced_remarks = list(remarks)
        self._cells = cells
        self._room = MAX_HTML
        self._rows_shown = 0

    def file(self, text: str) -> m.Html:
        header, _, body = text.partition("\n")
        rename = _RENAME.search(body.partition("\n@@")[0])
        path = rename["new"].strip('"') if rename else _path_in(header)
        by_cells = self._cells.get(path)
        # One line more than is shown, to learn whether any were cut.
        lines = list(islice(_parse(by_cells or body), MAX_LINES + 1))
        # Remarks count lines of the file, which are not those of its cells.
        rows = self._rows(lines[:MAX_LINES], path, with_remarks=not by_cells)
        if len(rows) < len(lines):
            rows.append(m.div("[... cut; packet.diff has it all ...]", style=m.FAINT))
        self._rows_shown += len(rows)

        size = "by cells" if by_cells else _size(body)
        name = path[:_MAX_PATH]
        if rename:
            old_path = rename["old"].strip('"')
            name = f"{old_path[:_MAX_PATH]} → {name}"
            size = f"renamed, {size}" if lines else "renamed"
        title = m.join([m.tag("span", name, style=m.MONO), m.tag("span", f"  {size}", style=m.FAINT)])
        return m.fold(title, m.div(*rows, style=m.MONO), opened=self._rows_shown <= _UNFOLDED_ROWS)

    def _rows(self, lines: Sequence[_Line], path: str, *, with_remarks: bool) -> list[m.Html]:
        lexer = lexer_for(path)
        marks = _changes_within(lines)
        rows = []
        for index, line in enumerate(lines):
            row = _row(line, path, lexer, marked=marks.get(index, ()))
            self._room -= len(row)
            if self._room < 0:
                break
            remarks = self._take_remarks(path, line.number) if with_remarks else []
            rows.append(m.join([row, *map(_remark, remarks)]))
        return rows

    def _take_remarks(self, path: str, number: int | None) -> list[Remark]:
        here = [remark for remark in self.unplaced_remarks if remark.file == path and remark.line == number]
        self.unplaced_remarks = [remark for remark in self.unplaced_remarks if remark not in here]
        return here


def _path_in(header: str) -> str:
    """The header is `a/PATH b/PATH`. A path may hold spaces, so it is cut in the middle."""
    second_half = header[len(header) // 2 + 1 :]
    return second_half.strip('"').removeprefix("b/")


def _size(body: str) -> str:
    hunks = body.partition("\n@@")[2]
    added = hunks.count(f"\n{_ADDED}")
    removed = hunks.count(f"\n{_REMOVED}")
    return f"+{added} -{removed}"


def _parse(body: str) -> Iterator[_Line]:
    number = None  # of the next line of the new file; None before the first hunk
    for match in re.finditer(r"[^\n]+", body):
        text = match[0]
        sign = text[0]
        if hunk := re.match(r"@@ -\S+ \+(\d+)", text):
            number = int(hunk[1])
            yield _Line(sign=_NOT_CODE, text=text)
        elif number is None or sign not in (_ADDED, _REMOVED, _UNCHANGED):
            if not text.startswith(_SAID_BY_THE_TITLE):
                yield _Line(sign=_NOT_CODE, text=text)
        elif sign == _REMOVED:
            yield _Line(sign=sign, text=text[1:])
        else:
            # A carriage return is shown only where it may be the change.
            code = text[1:] if sign == _ADDED else text[1:].removesuffix("\r")
            yield _Line(sign=sign, text=code, number=number)
            number += 1


def _changes_within(lines: Sequence[_Line]) -> dict[int, set[int]]:
    """The positions to mark, by the index of the line. Removed lines are paired with the added ones that follow."""
    runs = [list(run) for _, run in groupby(range(len(lines)), key=lambda index: lines[index].sign)]
    marks = {}
    for first, second in pairwise(runs):
        if lines[first[0]].sign != _REMOVED or lines[second[0]].sign != _ADDED:
            continue
        for old, new in zip(first, second, strict=False):
            found = differences(lines[old].text[:MAX_WIDTH], lines[new].text[:MAX_WIDTH])
            marks[old] = found.in_old
            marks[new] = found.in_new
    return marks


def _row(line: _Line, path: str, lexer: Lexer, *, marked: Collection[int]) -> m.Html:
    text = line.text[:MAX_WIDTH]
    colour = _SIGN_COLOURS.get(line.sign, "")
    if line.sign == _NOT_CODE:
        code = m.tag("span", text, style=m.FAINT)
    else:
        code = highlighted(text, lexer, marked=marked, mark_colour=colour)
    excess = len(line.text) - MAX_WIDTH
    cut = f" [... {excess:,} characters cut ...]" if excess > 0 else ""
    gutter = m.div(
        f"{line.number or ''} {line.sign or ' '} ", style="min-width:52px;text-align:right;white-space:pre;opacity:0.6;"
    )
    shade = f"background-color:{m.tint(colour, 0.14)};" if colour else ""
    # The buttons' script reads the title, which the sanitiser keeps.
    where = {"class_": "sol-line", "title": f"{path[:_MAX_PATH]}:{line.number}"} if line.number else {}
    return m.tag("div", gutter, m.div(code, cut, style=m.WRAP), style=f"display:flex;{shade}", **where)


def _remark(remark: Remark) -> m.Html:
    where = f" {remark.file}:{remark.line}" if remark.file else ""
    border = f"border-left:3px solid {m.tint(m.BLUE, 0.8)};"
    look = f"{m.WRAP}{border}background-color:{m.tint(m.BLUE, 0.1)};padding:2px 8px;"
    return m.div(f"reviewer, {remark.severity}{where}: {remark.text[:_MAX_REMARK]}", style=look)
