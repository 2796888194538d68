"""Cost against ship rate.

Cost runs upward, and the names stand beside the plot in the order of cost. So no two names, or their leaders, cross.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from sol_kernel.base.money import dollars
from sol_kernel.display import markup as m
from sol_kernel.display.charts.drawing import GAP, LINE, WIDTH, Drawing, fitted, solid, width_of
from sol_kernel.display.charts.scales import log_ticks, spread
from sol_kernel.domain.rates import Group

_COLOURS = (m.BLUE, "217,119,6", m.GREEN, m.PURPLE, m.RED, "13,158,170", "219,97,162")
_TOP = 2 * LINE
_RIGHT = 262  # of the plot
_NUMBERS_END = _RIGHT + 38
_NAMES_START = _NUMBERS_END + GAP
_NAME_ROOM = WIDTH - _NAMES_START
_LEAST_SCALE_HEIGHT = 150
_CAP = 3  # half the height of an interval's end
_ALT_NAME_ROOM = 500


def dearest_first(groups: Sequence[Group]) -> list[Group]:
    """Return the groups in the chart's order. Those of unknown cost follow, and then those with nothing decided."""
    return sorted(groups, key=lambda group: (not group.decided, group.mean_cost is None, -(group.mean_cost or 0)))


def cost_of_a_task(group: Group) -> str:
    is_partial = group.mean_cost is not None and group.unpriced
    return f"{dollars(group.mean_cost)} ({group.unpriced:,} unknown)" if is_partial else dollars(group.mean_cost)


def rate_with_interval(group: Group) -> str:
    low, high = group.interval
    return f"{group.ship_rate:.0%} ({low:.0%} to {high:.0%})" if group.decided else "none decided"


def cost_and_rate(groups: Sequence[Group], by: str) -> m.Html:
    """Draw groups that are `dearest_first`, and that each have a decided task. They are numbered from 1."""
    costs = [group.mean_cost for group in groups if group.mean_cost]
    ticks, heights = _log_scale(costs)
    bottom = ticks[0][0] + LINE / 2 if ticks else _TOP - LINE / 2
    label_heights = spread(heights, apart=LINE, low=_TOP, high=bottom - LINE / 2)
    # No logarithmic scale has a place for a cost that is zero or unknown, so each of those gets a row below it.
    for group in groups[len(costs) :]:
        heights.append(bottom + LINE)
        label_heights.append(bottom + LINE)
        ticks.append((bottom + LINE, dollars(group.mean_cost)))
        bottom += LINE
    bottom += LINE / 2

    drawing = Drawing()
    left = max(width_of(label) for _, label in ticks) + 2 * GAP
    title = "Mean cost of a task (log scale)" if costs else "Mean cost of a task"
    drawing.dollar_axis(ticks, left=left, right=_RIGHT, title=title)
    end = drawing.percent_axis(left=left, right=_RIGHT, top=_TOP - GAP, bottom=bottom, title="Ship rate, 95% interval")
    for index, (group, name) in enumerate(zip(groups, _names(groups), strict=True)):
        colour = _COLOURS[index % len(_COLOURS)]
        _draw_group(drawing, group, colour, left=left, y=heights[index], label_y=label_heights[index])
        drawing.text(_NUMBERS_END, label_heights[index], str(index + 1), "end")
        drawing.text(_NAMES_START, label_heights[index], name)
    if any(group.unpriced for group in groups):
        drawing.dot(_NUMBERS_END - GAP / 2, end - LINE / 2, solid(m.GREY), hollow=True)
        drawing.text(_NAMES_START, end - LINE / 2, "has unknown costs")
    alt = f"Chart of cost against ship rate, by {by}. {' '.join(map(_in_words, groups))}"
    return drawing.image(height=end, alt=alt)


def _log_scale(costs: Sequence[float]) -> tuple[list[tuple[float, str]], list[float]]:
    """Return the ticks, from the bottom up, and the height of each cost."""
    if not costs:
        return [], []
    ticks = log_ticks(costs)
    height = max(_LEAST_SCALE_HEIGHT, LINE * len(costs))

    def y_of(cost: float) -> float:
        return _TOP + height * math.log(ticks[-1] / max(cost, ticks[0])) / math.log(ticks[-1] / ticks[0])

    return [(y_of(tick), dollars(tick)) for tick in ticks], list(map(y_of, costs))


def _draw_group(drawing: Drawing, group: Group, colour: str, *, left: float, y: float, label_y: float) -> None:
    low, rate, high = (left + share * (_RIGHT - left) for share in sorted((*group.interval, group.ship_rate or 0)))
    ink = solid(colour)
    key = _RIGHT + 18  # where the leader ends, at a dot of the group's colour
    drawing.line((high, y), (_RIGHT + 2, y), (key, label_y), colour=ink, dotted=True)
    drawing.dot(key, label_y, ink, radius=2)
    drawing.line((low, y), (high, y), colour=m.tint(colour, 0.7), width=2)
    for x in (low, high):
        drawing.line((x, y - _CAP), (x, y + _CAP), colour=ink)
    drawing.dot(rate, y, ink, hollow=bool(group.unpriced))


def _names(groups: Sequence[Group]) -> list[str]:
    """Return names that fit. A long one loses its provider, unless that is all that tells it from another."""
    bare_names = [group.name.rpartition("/")[2] for group in groups]
    names = []
    for group, bare in zip(groups, bare_names, strict=True):
        loses_provider = width_of(group.name) > _NAME_ROOM and bare and bare_names.count(bare) == 1
        names.append(fitted(bare if loses_provider else group.name, _NAME_ROOM))
    return names


def _in_words(group: Group) -> str:
    name = fitted(group.name, _ALT_NAME_ROOM)
    return f"{name}: ship rate {rate_with_interval(group)}, cost of a task {cost_of_a_task(group)}."
