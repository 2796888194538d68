"""The file that a worker edits: the notebook's helpers, a marker, and then the cell."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass

from sol_kernel.live.failure.plain import as_typed
from sol_kernel.live.gather.documents import Document
from sol_kernel.live.gather.uses import bound_by, uses_in

MARKER = "# ---- The cell. What stands above comes from earlier cells. Keep this line. ----"
_MARKER_LINE = re.compile(rf"^{re.escape(MARKER)}[ \t]*\n?", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Layout:
    helpers: str
    cell: str
    lines_above: int  # of the file, before the cell's first. Zero if the marker is gone

    @classmethod
    def of(cls, text: str) -> Layout:
        """Without a marker, all of the text is the cell."""
        text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        marker = _MARKER_LINE.search(text)
        if not marker:
            return cls(helpers="", cell=text, lines_above=0)
        helpers = text[: marker.start()]
        return cls(helpers=helpers, cell=text[marker.end() :], lines_above=helpers.count("\n") + 1)


def laid_out(helpers: str, cell: str) -> str:
    return f"{helpers}\n\n{MARKER}\n{cell}".lstrip("\n")


def cell_to_ship(old_text: str, new_text: str) -> str:
    """The new cell as one would type it, below those definitions and imports that the kernel does not have yet."""
    old = Layout.of(old_text)
    new = Layout.of(new_text)
    news = _news_in(new.helpers, old.helpers)
    cell = as_typed(new.cell if new.lines_above else _news_in(new.cell, old.helpers), original=old.cell).strip("\n")
    magic = ""
    if cell.startswith("%%"):  # it must stay first
        magic, _, cell = cell.partition("\n")
    code = "\n\n\n".join(filter(None, [news, cell.lstrip("\n")]))
    return f"{magic}\n{code}\n".lstrip("\n")


def _news_in(text: str, known_text: str) -> str:
    """The text without the statements that have run already. One that is built from a changed name must run again."""
    known = set(map(ast.dump, Document(known_text).tree.body))
    document = Document(text)
    changed: set[str] = set()
    needless: set[int] = set()
    needed: set[int] = set()
    for statement in document.tree.body:
        lines = range(document.first_line(statement), (statement.end_lineno or statement.lineno) + 1)
        built_from = {use.name for use in uses_in(statement) if use.at_once and not use.in_annotation}
        if ast.dump(statement) in known and changed.isdisjoint(built_from):
            needless.update(lines)
            continue
        needed.update(lines)
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            changed |= bound_by([statement])
    needless -= needed
    kept: list[str] = []
    after_a_gap = False
    for number, line in enumerate(document.lines, 1):
        after_a_gap = number in needless or (after_a_gap and not line.strip() and not "".join(kept[-1:]).strip())
        if not after_a_gap:
            kept.append(line)
    return "\n".join(kept).strip("\n")
