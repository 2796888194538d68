"""Several episodes at once: a batch, and a comparison."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sol_kernel.base.fence import one_line
from sol_kernel.display import markup as m
from sol_kernel.display.cards import replay_banner, state_of
from sol_kernel.display.packet_text import computed
from sol_kernel.domain.evidence import BatchRow, Evidence
from sol_kernel.domain.record import Record
from sol_kernel.domain.replay import Replay

_ROWS = 100


def _blockers(record: Record) -> str:
    return ", ".join(finding.code for finding in record.findings)


def batch_table(name: str, tasks: Sequence[BatchRow], notice: Replay | None) -> dict[str, str]:
    head, rows, colours, finished = ("#", "task", "episode", "model", "state", "cost", "why"), [], [], 0
    for number, task in enumerate(tasks):
        record = task.evidence.record if task.evidence else None
        word, colour = state_of(record) if record else ("not run" if task.skipped else "waiting", m.GREY)
        finished += bool(task.skipped or (record and record.settled))
        who = (record.id, record.model) if record else ("", "")
        cost, why = (str(task.evidence.task_cost), _blockers(task.evidence.record)) if task.evidence else ("", "")
        rows.append((str(number), one_line(task.task, 70), *who, word, cost, task.skipped or why))
        colours.append(colour)
    title = f"{name}: {finished} of {len(rows)} finished, {colours.count(m.RED)} blocked"
    # In a long batch, what needs attention comes before the cut.
    order = sorted(sorted(range(len(rows)), key=lambda n: colours[n] in (m.GREEN, m.BLUE))[:_ROWS])
    more = f"[... {len(rows) - _ROWS} more; see batch.episodes ...]" if len(rows) > _ROWS else ""
    replay = f"replay: {notice}\n" if notice else ""
    body = m.card(
        m.BLUE,
        m.div(m.tag("b", title)),
        replay_banner(notice),
        m.tag("progress", value=str(finished), max=str(len(rows)), style="width:100%;"),
        m.table(head, ((*rows[n][:4], m.badge(rows[n][4], colours[n]), *rows[n][5:]) for n in order)),
        more,
    )
    return {
        "text/plain": f"{title}\n{replay}{m.plain_table(head, (rows[n] for n in order))}\n{more}".strip(),
        "text/html": body,
    }


@dataclass(frozen=True, repr=False, kw_only=True)
class Comparison:
    episodes: list[Evidence]

    @property
    def records(self) -> list[Record]:
        return [evidence.record for evidence in self.episodes]

    def _rows(self) -> list[tuple[str, ...]]:
        lines = [dict(computed(evidence)) for evidence in self.episodes]
        return [
            ("state", *(state_of(record)[0] for record in self.records)),
            ("blockers", *map(_blockers, self.records)),
            *((label, *(line.get(label, "") for line in lines)) for label in ("model", "tests", "change", "cost")),
        ]

    def __repr__(self) -> str:
        return m.plain_table(("", *(record.id for record in self.records)), self._rows())

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from sol_kernel.display.diffs import diff_html

        columns = []
        for number, record in enumerate(self.records, 1):
            facts = m.fields((row[0], row[number]) for row in self._rows()[1:] if row[number])
            top = m.div(
                m.badge(*state_of(record)), " ", m.tag("span", record.id, style=m.MONO), style="margin-bottom:6px;"
            )
            judgement = self.episodes[number - 1].judgement
            diff = m.model_text(diff_html(judgement.patch, judgement.cells))
            columns.append(m.div(top, facts, diff, style="flex:1 1 300px;min-width:0;padding:6px;"))
        return {
            "text/plain": repr(self),
            "text/html": m.card(m.BLUE, m.div(*columns, style="display:flex;flex-wrap:wrap;")),
        }
