"""What a tried cell showed, as text for a model and as a card. With two runs, they stand side by side."""

from __future__ import annotations

import base64
from collections.abc import Sequence

from sol_kernel.base.fence import Fence, clip
from sol_kernel.display import markup
from sol_kernel.display.markup import FAINT, Html, div, tag
from sol_kernel.domain.tried import CellRun, CellStatus, Output, Side, Table

_FROM_THE_END = 0.6
_CELL = "padding:2px 8px;text-align:right;"
_LOOKS = {
    CellStatus.OK: ("ran", markup.BLUE),  # not green: a cell that runs is no evidence
    CellStatus.ERROR: ("raised an error", markup.RED),
    CellStatus.INTERRUPTED: ("was interrupted", markup.AMBER),
    CellStatus.NOT_RUN: ("was not run", markup.RED),
    CellStatus.KILLED: ("was cut short", markup.AMBER),
    CellStatus.DIED: ("lost its kernel", markup.RED),
}


def _where(run: CellRun) -> str:
    if run.side is Side.BASE:
        return f"the base of {run.episode}"
    return f"the candidate of {run.episode}, round {run.round}"


def render(runs: Sequence[CellRun], fence: Fence, limit: int) -> str:
    """Text for a model, with about `limit` bytes of output."""
    lines = []
    for run in runs:
        words, _ = _LOOKS[run.status]
        lines.append(f"On {_where(run)}: the cell {words} ({run.seconds:.2f} s).")
        lines += run.notes
        if run.outputs:
            lines.append(fence.around(clip(run.text, limit // len(runs), tail=_FROM_THE_END)))
        else:
            lines.append("It gave no output.")
    return "\n".join(lines)


def card(runs: Sequence[CellRun]) -> Html:
    columns = [div(*_column(run), style="flex:1 1 0;min-width:0;") for run in runs]
    _, colour = _LOOKS[runs[-1].status]
    return markup.card(colour, div(*columns, style="display:flex;gap:12px;"), name="sol-tried")


def _column(run: CellRun) -> list[Html]:
    words, colour = _LOOKS[run.status]
    about = f"{run.episode}, {run.seconds:.2f} s"
    if run.side is Side.CANDIDATE:
        about = f"{run.episode}, round {run.round}, {run.seconds:.2f} s"
    badge = markup.badge(f"{run.side.capitalize()}: {words}", colour)
    heading = div(badge, " ", tag("span", about, style=FAINT))
    framed = markup.model_text(*map(_drawn, run.outputs), by_a_worker=run.is_a_workers)
    notes = [div(note, style=f"{FAINT}font-size:12px;margin-top:4px;") for note in run.notes]
    return [heading, framed or div("No output.", style=f"{FAINT}margin-top:8px;"), *notes]


def _drawn(output: Output) -> Html:
    if output.png:
        source = f"data:image/png;base64,{base64.b64encode(output.png).decode()}"
        return div(Html(f'<img src="{source}" alt="An image from the tried code" style="max-width:100%;">'))
    if output.table:
        return _table(output.table)
    text = markup.log(output.text.removesuffix("\n"))
    return div(text, style=f"background-color:{markup.tint(markup.RED, 0.1)};") if output.is_error else text


def _table(table: Table) -> Html:
    rows = []
    for number, cells in enumerate(table.rows):
        kind = "th" if number < table.headings else "td"
        rows.append(tag("tr", *(tag(kind, cell, style=_CELL) for cell in cells)))
    grid = tag("table", *rows, style="margin:4px 0;table-layout:auto;font-size:12px;white-space:pre;")
    caption = f"{table.caption} (cut)".strip() if table.is_cut else table.caption
    return div(grid, div(caption, style=f"{FAINT}font-size:12px;"), style="overflow:auto;max-height:480px;")
