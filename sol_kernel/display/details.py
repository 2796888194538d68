"""Values that differ, old beside new. They are the user's data and model text, so they stand inside the fence."""

from __future__ import annotations

from sol_kernel.base.excerpts import clip_output
from sol_kernel.display import markup as m
from sol_kernel.domain.live import Details, Difference

_HEAD = ("where", "old", "new")
_OUTPUT_BYTES = 4000


def details_as_text(details: Details) -> str:
    tables = [f"{one.summary}\n{m.plain_table(_HEAD, _cells(one))}" for one in details.differences if one.rows]
    return "\n\n".join(filter(None, [*tables, clip_output(details.output, _OUTPUT_BYTES)]))


def details_as_html(details: Details) -> m.Html:
    parts = []
    for difference in details.differences:
        if difference.rows:
            rows = [[m.tag("span", cell, style=m.MONO + m.WRAP) for cell in row] for row in _cells(difference)]
            parts += [m.div(m.tag("b", difference.summary)), m.table(_HEAD, rows)]
    if details.output:
        parts.append(m.log(clip_output(details.output, _OUTPUT_BYTES)))
    return m.join(parts)


def _cells(difference: Difference) -> list[tuple[str, str, str]]:
    return [(row.position, row.old, row.new) for row in difference.rows]
