"""The corpus at a glance."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sol_kernel.base.codes import Grade, Outcome
from sol_kernel.base.fence import one_line
from sol_kernel.base.masking import Masker
from sol_kernel.base.money import dollars
from sol_kernel.base.wording import counted
from sol_kernel.display import markup as m
from sol_kernel.display.grades import LOOKS
from sol_kernel.domain.rates import Group, estimated_savings, grouped
from sol_kernel.domain.summary import Summary

_MOST_DAYS = 14
_MOST_BLOCKERS = 6
_MOST_UNDECIDED = 20
_TASK_BYTES = 70


@dataclass(frozen=True, kw_only=True)
class _Panel:
    """A titled table. Its columns of `Html` are bars, which plain text leaves out."""

    title: str
    head: list[str]
    rows: list[list[str]]

    def as_text(self) -> str:
        table = m.plain_table(_without_bars(self.head), map(_without_bars, self.rows))
        return f"{self.title}\n{table}"

    def as_html(self) -> m.Html:
        return m.div(m.div(self.title, style=m.FAINT), m.table(self.head, self.rows), style="margin-top:10px;")


def _without_bars(row: Sequence[str]) -> list[str]:
    return [cell for cell in row if not isinstance(cell, m.Html)]


def dashboard(episodes: Sequence[Summary], by: str) -> dict[str, str]:
    """The dashboard as plain text and as HTML, by MIME type."""
    if not episodes:
        return {"text/plain": "No episodes yet."}
    title = _title(episodes)
    every_panel = (
        _grades(episodes),
        _rates(episodes, by),
        _spend_by_day(episodes),
        _blockers(episodes),
        _undecided(episodes),
    )
    panels = [panel for panel in every_panel if panel.rows]
    text = "\n\n".join([title, *(panel.as_text() for panel in panels)])
    html = m.card(m.BLUE, m.div(m.tag("b", title)), *(panel.as_html() for panel in panels))
    return {"text/plain": text, "text/html": html}


def _title(episodes: Sequence[Summary]) -> str:
    title = counted(len(episodes), "episode")
    savings = estimated_savings(episodes)
    if not savings:
        return title
    model, saved = savings
    more_or_less = "less" if saved >= 0 else "more"
    return f"{title}. Estimate: {dollars(abs(saved))} {more_or_less} than always using {model}"


def _grades(episodes: Sequence[Summary]) -> _Panel:
    rows = []
    for grade in reversed(Grade):
        graded = [episode for episode in episodes if episode.grade == grade]
        if graded:
            look = LOOKS[grade]
            shipped = [episode for episode in graded if episode.outcome == Outcome.SHIP]
            undone = [episode for episode in shipped if episode.undone]
            bar = m.bar(len(graded) / len(episodes), look.colour)
            rows.append([grade, str(len(graded)), bar, str(len(shipped)), str(len(undone)), look.in_brief])
    return _Panel(title="Grades", head=["grade", "episodes", m.NOTHING, "shipped", "undone", "next step"], rows=rows)


def _rates(episodes: Sequence[Summary], by: str) -> _Panel:
    groups = grouped(episodes, by)
    dearest = max((group.cost_per_ship or 0 for group in groups), default=0)  # judged changes make no group
    rows = []
    for group in groups:
        low, high = group.interval
        rate = f"{_percent(group.ship_rate)} ({low:.0%} to {high:.0%})" if group.decided else "none decided"
        rate_bar = m.bar(high - low, m.GREEN, start=low)
        cost = dollars(group.cost_per_ship) if group.shipped else "none shipped"
        cost_bar = m.bar(group.cost_per_ship / dearest, m.AMBER) if group.cost_per_ship else m.NOTHING
        rows.append([group.name, str(group.tasks), rate, rate_bar, _percent(group.first_try_rate), cost, cost_bar])
    head = [by, "tasks", "ship rate (95% interval)", m.NOTHING, "first try", "cost per ship", m.NOTHING]
    return _Panel(title=f"Cost against ship rate, by {by}", head=head, rows=rows)


def _percent(rate: float | None) -> str:
    return "unknown" if rate is None else f"{rate:.0%}"


def _spend_by_day(episodes: Sequence[Summary]) -> _Panel:
    days = grouped(episodes, "day")[-_MOST_DAYS:]
    dearest = max(day.known_cost for day in days)
    rows = []
    for day in days:
        share = day.known_cost / dearest if dearest else 0
        rows.append([day.name, str(day.episodes), _spend(day), m.bar(share, m.AMBER)])
    return _Panel(title="Spend over time", head=["day", "episodes", "spend", m.NOTHING], rows=rows)


def _spend(day: Group) -> str:
    if day.cost is None and day.known_cost:
        return f"at least {dollars(day.known_cost)}"
    return dollars(day.cost)


def _blockers(episodes: Sequence[Summary]) -> _Panel:
    counts: Counter[str] = Counter()
    for episode in episodes:
        if episode.blockers:
            counts.update(episode.blockers)
    highest = max(counts.values(), default=0)
    rows = [[code, str(count), m.bar(count / highest, m.RED)] for code, count in counts.most_common(_MOST_BLOCKERS)]
    return _Panel(title="Commonest blockers", head=["blocker", "episodes", m.NOTHING], rows=rows)


def _undecided(episodes: Sequence[Summary]) -> _Panel:
    waiting = [episode for episode in episodes if not episode.outcome]
    masker = Masker()
    rows = []
    for episode in waiting[-_MOST_UNDECIDED:]:
        task = one_line(masker.mask(episode.task or ""), _TASK_BYTES)
        rows.append(
            [episode.grade or episode.stage, episode.id, episode.model, ", ".join(episode.blockers or ()), task]
        )
    return _Panel(
        title=f"Undecided ({len(waiting)})", head=["grade", "episode", "model", "blockers", "task"], rows=rows
    )
