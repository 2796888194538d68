"""The corpus at a glance. Its size does not grow with the ledger, and it says what it leaves out."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from sol_kernel.base.advice import Advice, Voice
from sol_kernel.base.codes import Grade
from sol_kernel.base.fence import harmless
from sol_kernel.base.masking import Masker
from sol_kernel.base.money import Cost, dollars
from sol_kernel.base.wording import counted
from sol_kernel.display import markup as m
from sol_kernel.display.charts.cost_and_rate import cost_and_rate, cost_of_a_task, dearest_first, rate_with_interval
from sol_kernel.display.charts.fates import fates_of_grades
from sol_kernel.display.charts.spend import spend_over_time
from sol_kernel.display.grades import LOOKS, grade_badge
from sol_kernel.domain.fates import fates
from sol_kernel.domain.rates import Group, estimated_savings, grouped
from sol_kernel.domain.spending import spending
from sol_kernel.domain.summary import Summary

_MOST_GROUPS = 20
_MOST_PERIODS = 14  # with a row of their own; the chart has them all
_MOST_BLOCKERS = 6
_MOST_UNDECIDED = 40  # tasks
_MOST_UNDECIDED_FOR_A_MODEL = 10
_NAME_LENGTH = 60
_TASK_LENGTH = 200  # the tasks of a batch may differ only at their ends
_MOST_COLUMNS = 3


@dataclass(frozen=True, kw_only=True)
class _Panel:
    """A titled table. If it has a chart, the table is folded below that."""

    title: str
    head: list[str]
    rows: Sequence[Sequence[str | Advice]]
    chart: m.Html = m.NOTHING
    note: str = ""

    def as_text(self, voice: Voice = Voice.API) -> str:
        table = m.plain_table(self.head, ([Advice.of(cell).worded(voice) for cell in row] for row in self.rows))
        return "\n".join(filter(None, [self.title, table, self.note]))

    def as_html(self) -> m.Html:
        rows = [[cell.as_magics() if isinstance(cell, Advice) else cell for cell in row] for row in self.rows]
        figures = m.table(self.head, rows) if len(self.head) <= _MOST_COLUMNS else self._as_list(rows)
        body = m.join([self.chart, m.fold("Figures", figures)]) if self.chart else figures
        return _section(self.title, body, self.note)

    def _as_list(self, rows: Sequence[Sequence[str]]) -> m.Html:
        entries = []
        for name, *cells in rows:
            facts = [f"{label}: {cell}" for label, cell in zip(self.head[1:], cells, strict=True) if cell]
            entries.append(_entry(name, facts))
        return m.join(entries)


def _entry(heading: str, facts: Sequence[str]) -> m.Html:
    """A row of a list, which wraps where a table would be too wide for a narrow notebook."""
    look = f"padding:5px 0;border-top:1px solid {m.tint(m.GREY, 0.25)};word-break:break-word;overflow:hidden;"
    return m.div(heading, m.div(" · ".join(filter(None, facts)), style=f"{m.FAINT}margin-top:2px;"), style=look)


def _section(title: str, body: m.Html, note: str) -> m.Html:
    heading = m.div(title, style="font-weight:600;margin-bottom:4px;")
    return m.div(heading, body, m.div(note, style=m.FAINT), style="margin-top:14px;min-width:0;flex:1 1 440px;")


def dashboard(
    episodes: Sequence[Summary], *, by: str, checkout: Path | None, filtered: bool, voice: Voice = Voice.API
) -> dict[str, str]:
    """Return the dashboard as plain text and as HTML, by MIME type. `checkout` is None for every project."""
    if not episodes:
        return {"text/plain": _nothing(checkout, voice, filtered=filtered)}
    groups = grouped(episodes, by)
    title = _title(episodes, checkout, filtered=filtered) + _savings(episodes, groups if by == "model" else None)
    grades = _grades(episodes)
    rates = _rates(groups, by)
    spend = _spend(episodes)
    blockers = _blockers(episodes)
    undecided = _undecided(episodes, voice, name_projects=checkout is None)

    # A model pays for each line, and asks in order to find its open work.
    as_text = (rates,) if voice is Voice.TOOLS else (grades, rates, spend, blockers)
    texts = [panel.as_text(voice) for panel in as_text if panel]
    sections = [panel.as_html() for panel in (rates, spend, grades, blockers) if panel]
    html = m.card(
        m.BLUE,
        m.div(m.tag("b", title), style=m.WRAP),
        m.div(*sections, style="display:flex;flex-wrap:wrap;column-gap:24px;"),
        undecided.as_html() if undecided else m.NOTHING,
    )
    if undecided:
        texts.append(undecided.as_text())
    return {"text/plain": "\n\n".join([title, *texts]), "text/html": html}


def _short(text: str, length: int = _NAME_LENGTH) -> str:
    line = harmless(" ".join(text.split()))
    return line if len(line) <= length else f"{line[: length - 1]}…"


def _listing(voice: Voice, *, every_project: bool, until: str = "") -> str:
    """How to ask for such a dashboard."""
    if voice is Voice.TOOLS:
        arguments = ["all=true" if every_project else "", f"until={until!r}" if until else ""]
        return f"episodes({', '.join(filter(None, arguments))})"
    command = "sol-kernel episodes" if voice is Voice.COMMAND else "%episodes"
    return " ".join(filter(None, [command, "--all" if every_project else "", f"--until {until}" if until else ""]))


def _nothing(checkout: Path | None, voice: Voice, *, filtered: bool) -> str:
    where = f" in {_short(checkout.name)}" if checkout else ""
    sentence = f"No episode{where} passes the filters." if filtered else f"No episodes{where} yet."
    return f"{sentence} For every project: {_listing(voice, every_project=True)}" if checkout else sentence


def _title(episodes: Sequence[Summary], checkout: Path | None, *, filtered: bool) -> str:
    number = counted(len(episodes), "episode")
    title = f"{number} in {_short(checkout.name) if checkout else 'all projects'}"
    if filtered:
        title += ", after filters"
    if imported := len([episode for episode in episodes if episode.imported]):
        title += f" ({imported:,} imported, of no known project)"
    return title


def _savings(episodes: Sequence[Summary], models: Sequence[Group] | None) -> str:
    savings = estimated_savings(episodes, models)
    if not savings:
        return ""
    model, saved = savings
    more_or_less = "less" if saved >= 0 else "more"
    return f". Estimate: {dollars(abs(saved))} {more_or_less} than always using {_short(model)}"


def _grades(episodes: Sequence[Summary]) -> _Panel | None:
    found = fates(episodes)
    if not found:
        return None
    rows: list[list[str | Advice]] = []
    for fate in found:
        numbers = (fate.episodes, fate.kept + fate.undone, fate.undone, fate.rejected)
        rows.append([fate.grade, *(f"{number:,}" for number in numbers), LOOKS[fate.grade].brief])
    return _Panel(
        title="Grades later rejected or undone",
        head=["grade", "episodes", "shipped", "undone", "rejected", "next step"],
        rows=rows,
        chart=fates_of_grades(found),
        note="Rejected: given a verdict other than ship, corrected, edited by hand, or handed to another model.",
    )


def _rates(groups: Sequence[Group], by: str) -> _Panel | None:
    if not groups:  # judged changes are in no model's group
        return None
    ranked = groups[::-1] if by == "day" else sorted(groups, key=lambda group: -group.decided)
    shown = dearest_first(ranked[:_MOST_GROUPS])
    charted = [group for group in shown if group.decided]
    rows = []
    for number, group in enumerate(shown, start=1):
        first_try = "" if group.first_try_rate is None else f"{group.first_try_rate:.0%}"
        per_ship = dollars(group.cost_per_ship) if group.shipped else "none shipped"
        figures = [f"{group.tasks:,}", rate_with_interval(group), first_try, cost_of_a_task(group), per_ship]
        rows.append([f"{number}. {_short(group.name)}", *figures])

    notes = []
    if waiting := len(shown) - len(charted):
        notes.append(f"Not drawn: {counted(waiting, by)} with no decided task.")
    if left_out := len(groups) - len(shown):
        which = "earlier" if by == "day" else "with the fewest decided tasks"
        notes.append(f"Left out: {counted(left_out, by)} {which}. The corpus's summary({by!r}) has them all.")
    return _Panel(
        title=f"Cost against ship rate, by {by}",
        head=[by, "tasks", "ship rate (95% interval)", "first try", "cost of a task", "cost per ship"],
        rows=rows,
        chart=cost_and_rate(charted, by) if charted else m.NOTHING,
        note=" ".join(notes),
    )


def _spend(episodes: Sequence[Summary]) -> _Panel | None:
    spent = spending(episodes)
    if not spent:
        return None
    notes = [f"Total: {spent.total}."]
    if spent.undated:
        notes.append(f"Left out: {counted(spent.undated, 'episode')} with no date.")
    latest = spent.periods[-_MOST_PERIODS:]
    earlier = spent.periods[:-_MOST_PERIODS]
    rows = [[period.name, f"{period.episodes:,}", str(period.cost)] for period in latest]
    if earlier:
        earlier_cost = Cost(
            known=sum(period.cost.known for period in earlier), complete=all(period.cost.complete for period in earlier)
        )
        rows.insert(0, ["earlier", f"{sum(period.episodes for period in earlier):,}", str(earlier_cost)])
    return _Panel(
        title="Spend over time",
        head=[spent.unit.name, "episodes", "spend"],
        rows=rows,
        chart=spend_over_time(spent),
        note=" ".join(notes),
    )


def _blockers(episodes: Sequence[Summary]) -> _Panel | None:
    counts = Counter(code for episode in episodes if episode.blockers for code in dict.fromkeys(episode.blockers))
    rows = [[_short(code), f"{count:,}"] for code, count in counts.most_common(_MOST_BLOCKERS)]
    return _Panel(title="Commonest blockers", head=["blocker", "episodes"], rows=rows) if rows else None


@dataclass(frozen=True, kw_only=True)
class _Undecided:
    title: str
    episodes: list[Summary]  # with their tasks masked and cut
    name_projects: bool
    note: str

    def _facts(self, episode: Summary) -> list[str]:
        project = [_short(Path(episode.checkout or "").name)] if self.name_projects else []
        return [episode.id, *project, _short(episode.model), ", ".join(dict.fromkeys(episode.blockers or ()))]

    def as_text(self) -> str:
        head = ["grade", "episode", *(["project"] if self.name_projects else []), "model", "blockers", "task"]
        rows = [[row.grade or row.stage, *self._facts(row), row.task or ""] for row in self.episodes]
        return _Panel(title=self.title, head=head, rows=rows, note=self.note).as_text()

    def as_html(self) -> m.Html:
        entries = []
        for episode in self.episodes:
            badge = grade_badge(Grade(episode.grade)) if episode.grade else m.badge(episode.stage, m.GREY)
            entries.append(_entry(m.join([badge, " ", episode.task or ""]), self._facts(episode)))
        return _section(self.title, m.join(entries), self.note)


def _undecided(episodes: Sequence[Summary], voice: Voice, *, name_projects: bool) -> _Undecided | None:
    """The latest tasks that await a decision. A race may have several open episodes, and each is listed."""
    by_task = defaultdict(list)
    for episode in reversed(episodes):
        if not episode.outcome:
            by_task[episode.line or episode.id].append(episode)
    if not by_task:
        return None
    tasks = list(by_task.values())
    most = _MOST_UNDECIDED_FOR_A_MODEL if voice is Voice.TOOLS else _MOST_UNDECIDED
    masker = Masker()  # a task may have been stored before its secret was known to be one
    listed = [
        replace(episode, task=_short(masker.mask(episode.task or ""), _TASK_LENGTH))
        for task in tasks[:most]
        for episode in task
    ]
    open_episodes = sum(map(len, tasks))
    title = f"Undecided ({len(tasks):,})"
    if open_episodes > len(tasks):
        title += f", in {open_episodes:,} episodes"
    note = ""
    if left_out := len(tasks[most:]):
        until = datetime.fromtimestamp(tasks[most - 1][0].opened_at or 0).isoformat()
        listing = _listing(voice, every_project=name_projects, until=until)
        note = f"Left out: {counted(left_out, 'older task')}. For the next: {listing}"
    return _Undecided(title=title, episodes=listed, name_projects=name_projects, note=note)
