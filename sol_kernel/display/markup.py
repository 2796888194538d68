"""HTML that survives JupyterLab's sanitiser and both of its themes: inline styles, translucent tints.

Any string that is not already `Html` is escaped, so text cannot become markup by an oversight.
"""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence

from sol_kernel.base.fence import harmless

GREEN, RED, AMBER, BLUE, GREY = "46,160,67", "248,81,73", "210,153,34", "56,139,253", "128,128,128"
MONO = "font-family:ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;font-size:12px;"
WRAP = "white-space:pre-wrap;word-break:break-word;"
FAINT = "opacity:0.7;"


class Html(str):
    __slots__ = ()


def tint(colour: str, strength: float) -> str:
    return f"rgba({colour},{strength})"


def join(parts: Iterable[str]) -> Html:
    return Html("".join(part if isinstance(part, Html) else html.escape(harmless(part)) for part in parts))


def tag(name: str, *children: str, **attributes: str) -> Html:
    pairs = "".join(f' {key.rstrip("_")}="{html.escape(harmless(value))}"' for key, value in attributes.items())
    return Html(f"<{name}{pairs}>{join(children)}</{name}>")


def div(*children: str, style: str = "") -> Html:
    return tag("div", *children, style=style)


def pre(text: str) -> Html:
    return div(text, style=f"{MONO}{WRAP}margin:2px 0;")


def log(text: str) -> Html:
    """Output laid out for a terminal, which scrolls where it does not fit."""
    return div(text, style=f"{MONO}white-space:pre;overflow:auto;max-height:360px;margin:2px 0;")


def fold(title: str, *children: str, opened: bool = False) -> Html:
    summary = tag("summary", title, style="cursor:pointer;display:list-item;word-break:break-word;")
    return tag("details", summary, *children, style="margin:4px 0;", **({"open": "open"} if opened else {}))


def badge(text: str, colour: str) -> Html:
    look = f"background-color:{tint(colour, 0.25)};border-radius:4px;padding:2px 8px;font-weight:600;"
    return tag("span", text, style=look)


def bar(share: float, colour: str, start: float = 0) -> Html:
    fill = f"margin-left:{start:.1%};width:{max(share, 0.01):.1%};height:10px;background-color:{tint(colour, 0.75)};"
    return div(div(style=fill), style=f"min-width:70px;background-color:{tint(GREY, 0.15)};")


def card(colour: str, *children: str, name: str = "") -> Html:
    look = (
        f"border:1px solid {tint(GREY, 0.35)};border-left:5px solid {tint(colour, 0.9)};border-radius:6px;"
        "padding:10px 12px;max-width:960px;font-size:13px;line-height:1.45;"
    )
    # Without these classes, MathJax typesets anything between two dollar signs.
    return tag("div", *children, style=look, class_=f"mathjax_ignore tex2jax_ignore sol-card {name}".strip())


def model_text(*children: str) -> Html:
    """The one frame in which model text may stand."""
    if not any(children):
        return Html("")
    label = div("Written by a model", style=f"{FAINT}font-size:11px;font-style:italic;")
    look = f"border:2px dashed {tint(AMBER, 0.7)};border-radius:6px;padding:6px 8px;margin-top:8px;overflow:hidden;"
    return tag("div", label, *children, style=look, class_="sol-model-text")


def fields(rows: Iterable[tuple[str, str]]) -> Html:
    label = f"{FAINT}min-width:64px;padding-right:8px;"
    return join(
        div(div(name, style=label), div(value, style=f"{WRAP}min-width:0;"), style="display:flex;")
        for name, value in rows
    )


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> Html:
    look = f"text-align:left;vertical-align:middle;padding:3px 8px;border-bottom:1px solid {tint(GREY, 0.25)};"

    def row(kind: str, cells: Sequence[str]) -> Html:
        return tag("tr", *(tag(kind, cell, style=look) for cell in cells), style="background-color:rgba(0,0,0,0);")

    grid = tag("table", row("th", head), *(row("td", cells) for cells in rows), style="margin:4px 0;table-layout:auto;")
    return div(grid, style="overflow:auto;")


def plain_table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [[harmless(cell).replace("\n", " ") for cell in row] for row in (head, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
