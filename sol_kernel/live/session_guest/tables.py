"""Reads the text of each cell out of an HTML table, such as pandas and polars draw. No markup leaves the sandbox."""

from __future__ import annotations

from html.parser import HTMLParser
from typing import Any

MOST_ROWS = 100
MOST_COLUMNS = 40
CELL_CHARACTERS = 500
_TABLE_CHARACTERS = 100_000
_LONGEST_HTML = 1_000_000
_UNSEEN = ("style", "script")


def table_in(html: str) -> dict[str, Any] | None:
    """The rows, how many of them are headings, and the words around them. None unless there is just one table."""
    if html.count("<table") != 1:
        return None
    reader = _Reader()
    reader.feed(html[:_LONGEST_HTML])
    rows: list[list[str]] = []
    room = _TABLE_CHARACTERS
    for row in filter(None, reader.rows):
        cells = [_tidy(cell) for cell in row[:MOST_COLUMNS]]
        room -= sum(map(len, cells))
        if room < 0 or len(rows) == MOST_ROWS:
            break
        rows.append(cells)
    if not rows:
        return None
    is_cut = len(html) > _LONGEST_HTML or len(rows) < sum(map(bool, reader.rows))
    is_cut = is_cut or any(len(row) > MOST_COLUMNS for row in reader.rows)
    return {"rows": rows, "headings": reader.headings, "caption": _tidy(reader.caption), "is_cut": is_cut}


def _tidy(text: str) -> str:
    return text.strip().encode(errors="backslashreplace").decode()[:CELL_CHARACTERS]


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.rows: list[list[str]] = []
        self.headings = 0
        self.caption = ""
        self._cell: int | None = None  # the column of the one that is open
        self._is_unseen = False
        self._covered_until: dict[int, int] = {}  # by column: the last row that a cell from above reaches

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _UNSEEN:
            self._is_unseen = True
        elif tag == "tr":
            self.rows.append([])
            self._cell = None
        elif tag in ("td", "th") and self.rows:
            self._open_cell(dict(attrs))

    def _open_cell(self, attributes: dict[str, str | None]) -> None:
        """A cell that spans several places has its text in the first, and leaves the rest empty."""
        row = self.rows[-1]
        while self._covered_until.get(len(row), 0) >= len(self.rows):
            row.append("")
        self._cell = len(row)
        for _ in range(min(_span(attributes.get("colspan")), MOST_COLUMNS)):
            self._covered_until[len(row)] = len(self.rows) + _span(attributes.get("rowspan")) - 1
            row.append("")

    def handle_endtag(self, tag: str) -> None:
        if tag in _UNSEEN:
            self._is_unseen = False
        elif tag in ("td", "th", "tr", "table"):
            self._cell = None
        elif tag == "thead":
            self.headings = len(self.rows)

    def handle_data(self, data: str) -> None:
        if self._is_unseen:
            return
        if self._cell is not None:
            self.rows[-1][self._cell] += data
        elif data.strip():
            self.caption += f" {data.strip()}"


def _span(written: str | None) -> int:
    try:
        return max(1, int(written or 1))
    except ValueError:
        return 1
