"""Spend over time."""

from __future__ import annotations

import math

from sol_kernel.base.money import dollars
from sol_kernel.display import markup as m
from sol_kernel.display.charts.drawing import GAP, LINE, WIDTH, Drawing, solid, width_of
from sol_kernel.display.charts.scales import linear_ticks
from sol_kernel.domain.spending import Spending

_TOP = 2 * LINE
_BOTTOM = _TOP + 150
_RIGHT = WIDTH - GAP
_BAR_SHARE = 0.8  # of a period's width
_WIDEST_BAR = 48
_RING_RADIUS = 2.5


def spend_over_time(spending: Spending) -> m.Html:
    """Draw a bar for each period. There must be at least one."""
    periods = spending.periods
    dearest = max(periods, key=lambda period: period.cost.known)
    ticks = linear_ticks(dearest.cost.known) if dearest.cost.known > 0 else [0.0]
    pixels_per_dollar = (_BOTTOM - _TOP) / ticks[-1] if ticks[-1] else 0
    labelled = [(_BOTTOM - tick * pixels_per_dollar, dollars(tick)) for tick in ticks]
    left = max(width_of(label) for _, label in labelled) + 2 * GAP

    drawing = Drawing()
    drawing.dollar_axis(labelled, left=left, right=_RIGHT, title=f"Spend in each {spending.unit.name}")
    slot = (_RIGHT - left) / spending.length
    width = min(slot * _BAR_SHARE, _WIDEST_BAR)
    for period in periods:
        middle = left + slot * (period.index + 0.5)
        # A cent must still show beside a hundred dollars.
        height = max(period.cost.known * pixels_per_dollar, 1) if period.cost.known > 0 else 0
        drawing.box(middle - width / 2, _BOTTOM - height, width=width, height=height, colour=solid(m.BLUE))
        if not period.cost.complete:
            drawing.dot(middle, _BOTTOM - height - GAP, solid(m.AMBER), hollow=True, radius=_RING_RADIUS)
    if not all(period.cost.complete for period in periods):
        key = "plus unknown costs"
        drawing.dot(_RIGHT - width_of(key) - GAP, LINE / 2, solid(m.AMBER), hollow=True, radius=_RING_RADIUS)
        drawing.text(_RIGHT - width_of(key), LINE / 2, key)
    _draw_time_axis(drawing, spending, left=left, slot=slot)

    alt = f"Bar chart of the spend in each {spending.unit.name}, {spending.dates}. Total: {spending.total}."
    if dearest.cost.known:
        alt += f" Highest: {dearest.cost}, for {dearest.name}."
    return drawing.image(height=_BOTTOM + 2.5 * LINE, alt=alt)


def _draw_time_axis(drawing: Drawing, spending: Spending, *, left: float, slot: float) -> None:
    drawing.line((left, _BOTTOM), (_RIGHT, _BOTTOM))
    label_width = width_of(spending.name_of(0))  # all have as many digits
    stride = math.ceil((label_width + 2 * GAP) / slot)
    for index in range(0, spending.length, stride):
        x = left + slot * (index + 0.5)
        if label_width / 2 <= x <= WIDTH - label_width / 2:
            drawing.line((x, _BOTTOM), (x, _BOTTOM + GAP / 2))
            drawing.text(x, _BOTTOM + LINE - GAP / 2, spending.name_of(index), "middle")
    drawing.text((left + _RIGHT) / 2, _BOTTOM + 2 * LINE, f"Episodes opened {spending.dates}", "middle")
