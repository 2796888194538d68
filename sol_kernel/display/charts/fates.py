"""How often work of each grade was later rejected or undone."""

from __future__ import annotations

from collections.abc import Sequence

from sol_kernel.display import markup as m
from sol_kernel.display.charts.drawing import GAP, LINE, WIDTH, Drawing, width_of
from sol_kernel.domain.fates import Fate

_TOP = LINE + GAP
_ROW = 26
_BAR = 14
_UNDONE = m.tint(m.RED, 1)
_REJECTED = m.tint(m.AMBER, 0.6)  # paler too, for those who cannot tell the hues apart
_KEPT = m.tint(m.GREY, 0.3)


def fates_of_grades(fates: Sequence[Fate]) -> m.Html:
    """Draw a bar for each grade. There must be at least one."""
    left = max(width_of(fate.grade) for fate in fates) + 2 * GAP
    right = WIDTH - max(width_of(_count(fate)) for fate in fates) - 2 * GAP
    drawing = Drawing()
    bottom = _TOP + _ROW * len(fates)
    end = drawing.percent_axis(left=left, right=right, top=_TOP, bottom=bottom, title="Share of the decided work")
    _draw_key(drawing, left)
    for index, fate in enumerate(fates):
        y = _TOP + _ROW * (index + 0.5)
        drawing.text(left - GAP, y, fate.grade, "end")
        drawing.text(right + GAP, y, _count(fate))
        x = left
        for number, colour in ((fate.undone, _UNDONE), (fate.rejected, _REJECTED), (fate.kept, _KEPT)):
            if number:
                width = (right - left) * number / fate.decided
                drawing.box(x, y - _BAR / 2, width=width, height=_BAR, colour=colour)
                x += width
    alt = f"Bar chart of how often each grade was later rejected or undone. {' '.join(map(_in_words, fates))}"
    return drawing.image(height=end, alt=alt)


def _draw_key(drawing: Drawing, left: float) -> None:
    x = left
    for word, colour in (("undone", _UNDONE), ("rejected", _REJECTED), ("shipped and kept", _KEPT)):
        drawing.box(x, (LINE - _BAR) / 2, width=_BAR, height=_BAR, colour=colour)
        drawing.text(x + _BAR + GAP, LINE / 2, word)
        x += _BAR + width_of(word) + 3 * GAP


def _count(fate: Fate) -> str:
    return f"{fate.rejected + fate.undone:,} of {fate.decided:,}" if fate.decided else "none decided"


def _in_words(fate: Fate) -> str:
    if not fate.decided:
        return f"{fate.grade}: none decided."
    return f"{fate.grade}: {fate.rejected:,} rejected and {fate.undone:,} undone, of {fate.decided:,} decided."
