"""HTML that survives JupyterLab's sanitiser and both of its themes: inline styles, translucent tints.

Any string that is not already `Html` is escaped, so text cannot become markup by an oversight.
"""

from __future__ import annotations

import html
import json
from collections.abc import Iterable, Sequence

from sol_kernel.base.fence import harmless

# Red, green and blue, for `tint`.
GREEN = "46,160,67"
RED = "248,81,73"
AMBER = "210,153,34"
BLUE = "56,139,253"
PURPLE = "163,113,247"
GREY = "128,128,128"

MONO = "font-family:ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;font-size:12px;"
WRAP = "white-space:pre-wrap;word-break:break-word;word-wrap:break-word;"  # the sanitiser drops that word-break
FAINT = "opacity:0.7;"


class Html(str):
    """Markup of our own, which is not escaped again."""

    __slots__ = ()


NOTHING = Html("")


def tint(colour: str, strength: float) -> str:
    return f"rgba({colour},{strength})"


def _escaped(text: str) -> str:
    return html.escape(harmless(text))


def join(parts: Iterable[str]) -> Html:
    return Html("".join(part if isinstance(part, Html) else _escaped(part) for part in parts))


def saved_size(markup: str) -> int:
    """The most bytes that it takes in a notebook's file."""
    return len(json.dumps(markup))


def tag(name: str, *children: str, **attributes: str) -> Html:
    """An element. An attribute whose name is a Python keyword takes a final underscore, as in `class_`."""
    pairs = "".join(f' {key.rstrip("_")}="{_escaped(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{pairs}>{join(children)}</{name}>")


def div(*children: str, style: str = "") -> Html:
    return tag("div", *children, style=style)


def pre(text: str) -> Html:
    return div(text, style=f"{MONO}{WRAP}margin:2px 0;")


def with_code(text: str) -> Html:
    """Our own sentence, in which what stands between backticks can be selected and copied in one piece."""
    look = f"{MONO}display:inline-block;background-color:{tint(GREY, 0.15)};border-radius:3px;padding:0 3px;"
    return join(tag("span", part, style=look) if place % 2 else part for place, part in enumerate(text.split("`")))


def log(text: str) -> Html:
    """Output laid out for a terminal, which scrolls where it does not fit."""
    return div(text, style=f"{MONO}white-space:pre;overflow:auto;max-height:360px;margin:2px 0;")


def fold(title: str, *children: str, opened: bool = False, name: str = "") -> Html:
    summary = tag("summary", title, style="cursor:pointer;display:list-item;word-wrap:break-word;")
    state = {"open": "open"} if opened else {}
    if name:
        state["class_"] = name
    return tag("details", summary, *children, style="margin:4px 0;", **state)


def more(text: str, start: int | None = None) -> Html:
    """Stands for something left out. With a `start`, the buttons can load it."""
    loadable = {} if start is None else {"class_": "sol-more", "title": str(start)}
    return tag("div", f"[... {text} ...]", **loadable, style=FAINT)


def badge(text: str, colour: str) -> Html:
    look = f"background-color:{tint(colour, 0.25)};border-radius:4px;padding:2px 8px;font-weight:600;"
    return tag("span", text, style=look)


def card(colour: str, *children: str, name: str = "") -> Html:
    look = (
        f"border:1px solid {tint(GREY, 0.35)};border-left:5px solid {tint(colour, 0.9)};border-radius:6px;"
        "padding:10px 12px;max-width:960px;font-size:13px;line-height:1.45;"
    )
    # Without these classes, MathJax typesets anything between two dollar signs.
    return tag("div", *children, style=look, class_=f"mathjax_ignore tex2jax_ignore sol-card {name}".strip())


def model_text(*children: str, by_a_worker: bool = True) -> Html:
    """The one frame in which model text may stand. A change that was only judged is trusted no more than that."""
    if not any(children):
        return NOTHING
    words = "Written by a model" if by_a_worker else "From the change and its tests, not from sol-kernel"
    label = div(words, style=f"{FAINT}font-size:11px;font-style:italic;")
    look = f"border:2px dashed {tint(AMBER, 0.7)};border-radius:6px;padding:6px 8px;margin-top:8px;overflow:hidden;"
    return tag("div", label, *children, style=look, class_="sol-model-text")


def fields(rows: Iterable[tuple[str, str]]) -> Html:
    """Each row is a label and its text."""
    parts = []
    for label, text in rows:
        left = div(label, style=f"{FAINT}min-width:92px;padding-right:8px;")
        right = div(text, style=f"{WRAP}min-width:0;")
        parts.append(div(left, right, style="display:flex;"))
    return join(parts)


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> Html:
    look = f"text-align:left;vertical-align:middle;padding:3px 8px;border-bottom:1px solid {tint(GREY, 0.25)};"

    def row(kind: str, cells: Sequence[str]) -> Html:
        return tag("tr", *(tag(kind, cell, style=look) for cell in cells), style="background-color:rgba(0,0,0,0);")

    grid = tag("table", row("th", head), *(row("td", cells) for cells in rows), style="margin:4px 0;table-layout:auto;")
    return div(grid, style="overflow:auto;")


def plain_table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table as text, in aligned columns."""
    grid = [list(map(_table_cell, row)) for row in (head, *rows)]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    lines = []
    for row in grid:
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)


def _table_cell(text: str) -> str:
    return harmless(text).replace("\n", " ")
