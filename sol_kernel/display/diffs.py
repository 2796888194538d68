"""The files of a diff as HTML, within a given room. What finds no room is named and counted."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sol_kernel.base.wording import counted
from sol_kernel.display import markup as m
from sol_kernel.display.diff_files import FileDiff, Line, files_of
from sol_kernel.display.diff_marks import Marks
from sol_kernel.display.diff_rows import CODE, Row, Rows, label
from sol_kernel.domain.filekinds import is_code

WHOLE = math.inf  # as a room
USUAL_ROOM = 120_000  # bytes of a saved notebook
_UNFOLDED_ROWS = 200  # files start unfolded while no more rows than this are shown
_FEWEST_ROWS = 30  # of a file that is drawn in part
_SEEN_WITHOUT_A_LIST = 60  # changed lines

_SHARE_FOR_FOLDS = 0.6  # of the room; files beyond it are only named
_SHARE_FOR_NAMES = 0.25
_SHARE_FOR_ONE_FILE = 0.7  # of what is left, while others wait
_SHORTEST_ROW = 100  # bytes
_BAR_PIXELS = 60
_WHERE_ALL_IS = "A page from %review --out NAME.html is whole."


class Page(NamedTuple):
    html: m.Html
    lines: int  # how many were drawn


def diff_html(patch: str, cells: Mapping[str, str] | None = None, *, room: float = USUAL_ROOM) -> m.Html:
    """A diff that is only read: it has no folds for the buttons to fill."""
    return Drawing(files_of(patch, cells), {}, is_the_change=False).html(room)


def page_of(rows: Iterable[Row], *, room: float, at_least_one: bool = False) -> Page:
    """The first rows that fit, up to a place where a page can end."""
    drawn: list[m.Html] = []
    end = 0
    lines = 0
    for row in rows:
        room -= m.saved_size(row.html)
        if room < 0 and (lines or not at_least_one):
            break
        drawn.append(row.html)
        if row.lines:
            end = len(drawn)
            lines = row.lines
    return Page(html=m.join(drawn[:end]), lines=lines)


def not_shown(changed_lines: int) -> str:
    return f"{counted(changed_lines, 'changed line')} not shown" if changed_lines else "the rest is not shown"


def changed_among(lines: Iterable[Line]) -> int:
    return sum(1 for line in lines if line.is_change)


class Drawing:
    """Files that have marks get room first, and then the smallest."""

    def __init__(self, files: Sequence[FileDiff], marks: Mapping[str, Marks], *, is_the_change: bool = True) -> None:
        """Only `is_the_change` of an episode has a file list, and folds that the buttons fill."""
        self._files = files
        self._marks = marks
        self._is_the_change = is_the_change
        self._pages: dict[str, Page] = {}  # of each file that has a fold

    def html(self, room: float) -> m.Html:
        by_need = sorted(self._files, key=lambda file: (not self._marks.get(file.path), file.changed))
        left = room - self._make_folds(by_need, room * _SHARE_FOR_FOLDS)
        names = self._names_alone(room * _SHARE_FOR_NAMES)
        self._fill([file for file in by_need if file.path in self._pages], left - m.saved_size(names))

        folded = [file for file in self._files if file.path in self._pages]
        opened = set(self._pages) if room == WHOLE else self._opened(folded)
        folds = [self._fold(file, self._pages[file.path], opened=file.path in opened) for file in folded]
        return m.join([self._file_list(folded), self._what_is_left_out(), *folds, names])

    def _opened(self, files: Sequence[FileDiff]) -> set[str]:
        """The paths of the folds that start open: first those with marks, and then code."""
        paths = set()
        rows_left = _UNFOLDED_ROWS
        for file in sorted(files, key=lambda file: (not self._marks.get(file.path), not is_code(file.path))):
            rows = self._pages[file.path].lines
            if 0 < rows <= rows_left:
                paths.add(file.path)
                rows_left -= rows
        return paths

    def _make_folds(self, files: Sequence[FileDiff], room: float) -> int:
        """Give an empty fold to as many files as fit, and return the bytes that they take."""
        empty = Page(html=m.NOTHING, lines=0)
        taken = 0
        for file in files:
            size = m.saved_size(self._fold(file, empty, opened=True))
            if self._is_the_change:
                size += m.saved_size(self._listed(file, largest=file.changed))
            if taken + size > room:
                break
            taken += size
            self._pages[file.path] = empty
        return taken

    def _fill(self, files: Sequence[FileDiff], room: float) -> None:
        for file in files:
            share = room if file is files[-1] else room * _SHARE_FOR_ONE_FILE
            if share < _SHORTEST_ROW * min(file.changed, _FEWEST_ROWS):
                continue
            lines = file.lines if room == WHOLE else file.lines[: int(share / _SHORTEST_ROW) + 1]
            rows = Rows(file.path, lines, self._marks.get(file.path), of_the_base=self._is_the_change)
            page = page_of(rows.unified(), room=share)
            self._pages[file.path] = page
            room -= m.saved_size(page.html)

    def _lines_left_out(self, file: FileDiff, page: Page | None) -> int:
        drawn = file.lines[: page.lines] if page and page.lines else []
        return file.changed - changed_among(drawn)

    def _fold(self, file: FileDiff, page: Page, *, opened: bool) -> m.Html:
        left_out = self._lines_left_out(file, page)
        body = [page.html]
        if left_out or page.lines < len(file.lines):
            body.append(m.more(not_shown(left_out), page.lines if self._is_the_change else None))
        title = [m.tag("b", _name(file)), f"  {_size(file)}", *self._labels(file)]
        if left_out:
            title.append(m.tag("i", f"  {left_out:,} not shown"))
        summary = m.tag("summary", *title, style="cursor:pointer;display:list-item;padding:3px 0")
        attributes = {"class_": "sol-file", "title": file.path} if self._is_the_change else {}
        if opened:
            attributes["open"] = "open"
        return m.tag("details", summary, m.tag("div", *body, class_="sol-body"), **attributes, style=CODE)

    def _labels(self, file: FileDiff) -> list[m.Html]:
        marks = self._marks.get(file.path) or Marks()
        labels = [label(code, m.RED) for code in marks.codes]
        if marks.untested:
            labels.append(label(f"{counted(len(marks.untested), 'line')} not run", m.AMBER))
        if marks.remarks:
            labels.append(label(counted(sum(map(len, marks.remarks.values())), "remark"), m.BLUE))
        return labels

    def _file_list(self, files: Sequence[FileDiff]) -> m.Html:
        if not self._is_the_change or len(self._files) <= 1:
            return m.NOTHING
        largest = max((file.changed for file in files), default=0)
        rows = [self._listed(file, largest=largest) for file in files]
        added = sum(file.added for file in self._files)
        removed = sum(file.removed for file in self._files)
        title = f"{counted(len(self._files), 'file')}, +{added:,} -{removed:,}"
        listing = m.div(*rows, style=f"{CODE}max-height:260px;overflow:auto;")
        return m.fold(title, listing, opened=added + removed > _SEEN_WITHOUT_A_LIST)

    def _listed(self, file: FileDiff, *, largest: int) -> m.Html:
        def bar(lines: int, colour: str) -> m.Html:
            pixels = math.ceil(_BAR_PIXELS * lines / max(largest, 1))
            return m.tag("span", style=f"border-left:{pixels}px solid {m.tint(colour, 0.7)}") if lines else m.NOTHING

        sizes = f"{f'+{file.added}':>6} {f'-{file.removed}':<6}"
        status = f" ({file.status})" if file.status else ""
        parts = [sizes, _name(file), status, " ", bar(file.added, m.GREEN), bar(file.removed, m.RED)]
        return m.tag("div", *parts, *self._labels(file), class_="sol-listed", title=file.path)

    def _what_is_left_out(self) -> m.Html:
        counts = [self._lines_left_out(file, self._pages.get(file.path)) for file in self._files]
        if not any(counts):
            return m.NOTHING
        total = sum(file.changed for file in self._files)
        files = counted(sum(1 for count in counts if count), "file")
        text = f"The saved card leaves out {sum(counts):,} of {total:,} changed lines, in {files} marked below."
        return m.tag("div", f"{text} {_WHERE_ALL_IS}", class_="sol-left-out", style=f"{m.FAINT}margin:4px 0;")

    def _names_alone(self, room: float) -> m.Html:
        files = [file for file in self._files if file.path not in self._pages]
        if not files:
            return m.NOTHING
        names = []
        for file in files:
            name = m.tag("div", f"{_name(file)}  {_size(file)}")
            room -= m.saved_size(name)
            if room < 0:
                break
            names.append(name)
        if unnamed := files[len(names) :]:
            lines = counted(sum(file.changed for file in unnamed), "changed line")
            names.append(m.more(f"and {counted(len(unnamed), 'file')} with {lines}", None))
        title = f"{counted(len(files), 'more file')}, with {not_shown(sum(file.changed for file in files))}"
        return m.tag("div", m.fold(title, m.div(*names, style=CODE)), class_="sol-unfolded-files")


def _name(file: FileDiff) -> str:
    """On one line, so that a name cannot pose as two."""
    name = file.path if file.old_path == file.path else f"{file.old_path} → {file.path}"
    return name.replace("\n", "\\n")


def _size(file: FileDiff) -> str:
    counts = f"+{file.added} -{file.removed}" if file.changed else ""
    return ", ".join(filter(None, [file.status, "by cells" if file.by_cells else "", counts]))
