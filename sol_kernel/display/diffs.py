"""A patch as HTML: by file, highlighted, with the changes within lines, and bounded."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, islice, pairwise
from typing import Any, NamedTuple

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.token import Token, is_token_subtype
from pygments.util import ClassNotFound

from sol_kernel.display import markup as m
from sol_kernel.domain.findings import Remark

MAX_FILES, MAX_LINES, MAX_WIDTH, MAX_HTML = 40, 300, 400, 150_000
_OPEN_LINES = 40
# Mid tones, which read on light and on dark.
_COLOURS: dict[Any, str] = {
    Token.Comment: "#848d97",
    Token.String: "#1a94a8",
    Token.Keyword: "#a05fe6",
    Token.Number: "#c47d12",
}
_SIDES = {"+": m.GREEN, "-": m.RED}


class _Line(NamedTuple):
    sign: str
    number: int | None  # in the new file
    text: str


def diff_html(patch: str, cells: Mapping[str, str] | None = None, remarks: Sequence[Remark] = ()) -> m.Html:
    files = re.split(r"(?m)^diff --git ", patch)[1:]
    parts: list[str] = []
    room, shown = MAX_HTML, 0
    unplaced = list(remarks)
    for text in files[:MAX_FILES]:
        header, _, body = text.partition("\n")
        path = header[len(header) // 2 + 1 :].strip('"').removeprefix("b/")
        by_cells = (cells or {}).get(path)
        lines = list(islice(_parse(by_cells or body), MAX_LINES + 1))
        rows: list[str] = []
        for line, row in _rows(lines[:MAX_LINES], path, _lexer(path)):
            if (room := room - len(row)) < 0:
                break
            here = [] if by_cells else [r for r in unplaced if (r.file, r.line) == (path, line.number)]
            unplaced = [remark for remark in unplaced if remark not in here]
            rows.append(m.join([row, *map(_remark, here)]))
        if len(rows) < len(lines):
            rows.append(m.div("[... cut; packet.diff has it all ...]", style=m.FAINT))
        hunks = body.partition("\n@@")[2]
        size = "+{} -{}".format(*(hunks.count(f"\n{sign}") for sign in "+-"))
        title = m.join(
            [
                m.tag("span", path[:200], style=m.MONO),
                m.tag("span", f"  {'by cells' if by_cells else size}", style=m.FAINT),
            ]
        )
        shown += len(rows)
        parts.append(m.fold(title, m.div(*rows, style=m.MONO), opened=shown <= _OPEN_LINES))
    if len(files) > MAX_FILES:
        parts.append(m.div(f"[... {len(files) - MAX_FILES} more files; packet.diff has them all ...]", style=m.FAINT))
    return m.join([*parts, *map(_remark, unplaced)])


def _parse(body: str) -> Iterator[_Line]:
    number = None
    for text in (match[0] for match in re.finditer(r"[^\n]+", body)):
        if hunk := re.match(r"@@ -\S+ \+(\d+)", text):
            number = int(hunk[1])
            yield _Line("", None, text)
        elif number is None or text[0] not in " +-":
            if not text.startswith(("index ", "--- ", "+++ ")):
                yield _Line("", None, text)
        else:
            yield _Line(
                text[0], None if text[0] == "-" else number, text[1:].removesuffix("\r" if text[0] == " " else "")
            )
            number += text[0] != "-"


def _lexer(path: str) -> Lexer:
    try:
        return get_lexer_for_filename(re.sub(r"\.ipynb$", ".py", path))
    except ClassNotFound:
        return get_lexer_by_name("text")


def _rows(lines: list[_Line], path: str, lexer: Lexer) -> Iterator[tuple[_Line, m.Html]]:
    changed: dict[int, set[int]] = {}
    runs = [(sign, [n for n, _ in run]) for sign, run in groupby(enumerate(lines), key=lambda pair: pair[1].sign)]
    for (first, removed), (second, added) in pairwise(runs):
        if (first, second) == ("-", "+"):
            for old, new in zip(removed, added, strict=False):
                changed[old], changed[new] = _differing(lines[old].text[:MAX_WIDTH], lines[new].text[:MAX_WIDTH])
    for index, line in enumerate(lines):
        text = line.text[:MAX_WIDTH]
        code = (
            _highlight(text, lexer, changed.get(index, set()), line.sign)
            if line.sign
            else m.tag("span", text, style=m.FAINT)
        )
        cut = f" [... {len(line.text) - MAX_WIDTH:,} characters cut ...]" if len(line.text) > MAX_WIDTH else ""
        gutter = m.div(
            f"{line.number or ''} {line.sign or ' '} ",
            style="min-width:52px;text-align:right;white-space:pre;opacity:0.6;",
        )
        shade = f"background-color:{m.tint(_SIDES[line.sign], 0.14)};" if line.sign in _SIDES else ""
        # The buttons' script reads the title, which the sanitiser keeps.
        where = {"class_": "sol-line", "title": f"{path[:200]}:{line.number}"} if line.number else {}
        yield line, m.tag("div", gutter, m.div(code, cut, style=m.WRAP), style=f"display:flex;{shade}", **where)


def _differing(old: str, new: str) -> tuple[set[int], set[int]]:
    """The positions of the words that differ, unless the lines have little in common."""
    words = [re.findall(r"\w+|\s+|.", text) for text in (old, new)]
    matcher = difflib.SequenceMatcher(None, words[0], words[1])
    marks: tuple[set[int], set[int]] = (set(), set())
    for kind, *bounds in matcher.get_opcodes() if matcher.ratio() > 0.4 else ():
        for side in (0, 1) if kind != "equal" else ():
            marks[side].update(range(*(len("".join(words[side][:n])) for n in bounds[2 * side : 2 * side + 2])))
    return marks


def _highlight(text: str, lexer: Lexer, changed: set[int], sign: str) -> m.Html:
    # Colours are looked up by position, so the text that is shown never depends on the lexer.
    colours = [""] * len(text)
    for start, kind, value in lexer.get_tokens_unprocessed(text + "\n"):
        colour = next((colour for family, colour in _COLOURS.items() if is_token_subtype(kind, family)), "")
        for at in range(start, min(start + len(value), len(text))):
            colours[at] = colour
    pieces = []
    for (colour, marked), run in groupby(range(len(text)), key=lambda at: (colours[at], at in changed)):
        piece = "".join(text[at] for at in run)
        style = f"background-color:{m.tint(_SIDES[sign], 0.35)};" if marked else colour and f"color:{colour};"
        pieces.append(m.tag("span", piece, style=style) if style else piece)
    return m.join(pieces)


def _remark(remark: Remark) -> m.Html:
    where = f" {remark.file}:{remark.line}" if remark.file else ""
    look = (
        f"{m.WRAP}border-left:3px solid {m.tint(m.BLUE, 0.8)};background-color:{m.tint(m.BLUE, 0.1)};padding:2px 8px;"
    )
    return m.div(f"reviewer, {remark.severity}{where}: {remark.text[:1000]}", style=look)
