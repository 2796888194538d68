"""The corpus at a glance."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from sol_kernel.base.fence import one_line
from sol_kernel.base.masking import Masker
from sol_kernel.base.money import dollars
from sol_kernel.base.wording import counted
from sol_kernel.display import markup as m
from sol_kernel.domain.rates import Group, estimated_savings, grouped
from sol_kernel.domain.summary import Summary

_DAYS, _QUEUE = 14, 20


def _percent(rate: float | None) -> str:
    return "unknown" if rate is None else f"{rate:.0%}"


def _rate(group: Group) -> str:
    low, high = group.interval
    return f"{_percent(group.ship_rate)} ({low:.0%} to {high:.0%})" if group.decided else "none decided"


def dashboard(episodes: Sequence[Summary], by: str) -> dict[str, str]:
    if not episodes:
        return {"text/plain": "No episodes yet."}
    groups, days = grouped(episodes, by), grouped(episodes, "day")[-_DAYS:]
    blockers = Counter(code for row in episodes for code in row.blockers or ()).most_common(6)
    masker = Masker()
    waiting = [row for row in episodes if not row.outcome]
    dearest, busiest = (
        max(values) or 1 for values in ([g.cost_per_ship or 0 for g in groups], [d.known_cost for d in days])
    )

    # Each row holds its cells, and its bars as Html: the plain rendering leaves those out.
    sections: dict[str, tuple[tuple[str, ...], list[tuple[str, ...]]]] = {
        f"Cost against ship rate, by {by}": (
            (by, "tasks", "ship rate (95% interval)", m.Html(""), "first try", "cost per ship", m.Html("")),
            [
                (
                    g.name,
                    str(g.tasks),
                    _rate(g),
                    m.bar(g.interval[1] - g.interval[0], m.GREEN, g.interval[0]),
                    _percent(g.first_try_rate),
                    dollars(g.cost_per_ship) if g.shipped else "none shipped",
                    m.bar(g.cost_per_ship / dearest, m.AMBER) if g.cost_per_ship else m.Html(""),
                )
                for g in groups
            ],
        ),
        "Spend over time": (
            ("day", "episodes", "spend", m.Html("")),
            [(d.name, str(d.episodes), _spend(d), m.bar(d.known_cost / busiest, m.AMBER)) for d in days],
        ),
        "Commonest blockers": (
            ("blocker", "episodes", m.Html("")),
            [(code, str(count), m.bar(count / blockers[0][1], m.RED)) for code, count in blockers],
        ),
        f"Undecided ({len(waiting)})": (
            ("episode", "model", "state", "task"),
            [
                (
                    row.id,
                    row.model,
                    row.stage if row.blockers is None else ", ".join(row.blockers) or "clean",
                    one_line(masker.mask(row.task or ""), 70),
                )
                for row in waiting[-_QUEUE:]
            ],
        ),
    }
    title = f"{counted(len(episodes), 'episode')}"
    if savings := estimated_savings(episodes):
        more_or_less = "less" if savings[1] >= 0 else "more"
        title += f". Estimate: {dollars(abs(savings[1]))} {more_or_less} than always using {savings[0]}"
    text, html = [title], [m.div(m.tag("b", title))]
    for name, (head, rows) in sections.items():
        if rows:
            plain = [[cell for cell in row if not isinstance(cell, m.Html)] for row in (head, *rows)]
            text.append(f"{name}\n{m.plain_table(plain[0], plain[1:])}")
            html.append(m.div(m.div(name, style=m.FAINT), m.table(head, rows), style="margin-top:10px;"))
    return {"text/plain": "\n\n".join(text), "text/html": m.card(m.BLUE, *html)}


def _spend(day: Group) -> str:
    return f"at least {dollars(day.known_cost)}" if day.cost is None and day.known_cost else dollars(day.cost)
