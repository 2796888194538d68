"""Several episodes at once: a batch, and a comparison."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sol_kernel.base.fence import one_line
from sol_kernel.display import markup as m
from sol_kernel.display.cards import replay_banner
from sol_kernel.display.packet_text import Topic, computed
from sol_kernel.display.state import State, state_of
from sol_kernel.domain.evidence import BatchRow, Evidence
from sol_kernel.domain.record import Record
from sol_kernel.domain.replay import Replay

_MOST_ROWS = 100
_TASK_BYTES = 70
_BATCH_HEAD = ("#", "task", "episode", "model", "state", "cost", "why")
_COMPARED = (Topic.MODEL, Topic.TESTS, Topic.CHANGE, Topic.COST)


def _blockers(record: Record) -> str:
    return ", ".join(finding.code for finding in record.findings)


def batch_table(name: str, tasks: Sequence[BatchRow], notice: Replay | None) -> dict[str, str]:
    """The table as plain text and as HTML, by MIME type."""
    states = [_state_of_task(task) for task in tasks]
    finished = [task for task in tasks if _is_finished(task)]
    blocked = [state for state in states if state.is_blocked]
    title = f"{name}: {len(finished)} of {len(tasks)} finished, {len(blocked)} blocked"
    more = f"[... {len(tasks) - _MOST_ROWS} more; see batch.episodes ...]" if len(tasks) > _MOST_ROWS else ""

    text_rows = []
    html_rows = []
    for number in _numbers_to_show(states):
        state = states[number]
        text_rows.append(_cells(number, tasks[number], state=state.word))
        html_rows.append(_cells(number, tasks[number], state=m.badge(state.word, state.colour)))

    replay = f"replay: {notice}\n" if notice else ""
    text = f"{title}\n{replay}{m.plain_table(_BATCH_HEAD, text_rows)}\n{more}".strip()
    html = m.card(
        m.BLUE,
        m.div(m.tag("b", title)),
        replay_banner(notice),
        m.tag("progress", value=str(len(finished)), max=str(len(tasks)), style="width:100%;"),
        m.table(_BATCH_HEAD, html_rows),
        more,
    )
    return {"text/plain": text, "text/html": html}


def _state_of_task(task: BatchRow) -> State:
    if task.evidence:
        return state_of(task.evidence.record)
    return State(word="not run" if task.skipped else "waiting", colour=m.GREY)


def _is_finished(task: BatchRow) -> bool:
    if task.skipped:
        return True
    return task.evidence is not None and task.evidence.record.settled


def _numbers_to_show(states: Sequence[State]) -> list[int]:
    """In order. From a long batch, the tasks that went well are the first to be left out."""
    by_urgency = sorted(range(len(states)), key=lambda number: states[number].went_well)
    return sorted(by_urgency[:_MOST_ROWS])


def _cells(number: int, task: BatchRow, *, state: str) -> list[str]:
    text = one_line(task.task, _TASK_BYTES)
    if not task.evidence:
        return [str(number), text, "", "", state, "", task.skipped or ""]
    record = task.evidence.record
    why = task.skipped or _blockers(record)
    return [str(number), text, record.id, record.model, state, str(task.evidence.task_cost), why]


@dataclass(frozen=True, repr=False, kw_only=True)
class Comparison:
    episodes: list[Evidence]

    @property
    def records(self) -> list[Record]:
        return [evidence.record for evidence in self.episodes]

    def __repr__(self) -> str:
        labels = ["state", "blockers", *(topic.value for topic in _COMPARED)]
        columns = [[state_of(evidence.record).word, *_facts(evidence).values()] for evidence in self.episodes]
        head = ["", *(record.id for record in self.records)]
        return m.plain_table(head, zip(labels, *columns, strict=True))

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        columns = m.div(*map(_column, self.episodes), style="display:flex;flex-wrap:wrap;")
        return {"text/plain": repr(self), "text/html": m.card(m.BLUE, columns)}


def _facts(evidence: Evidence) -> dict[str, str]:
    """What is compared, by label. A fact that the episode lacks is empty."""
    by_topic = {line.topic: line.text for line in computed(evidence)}
    facts = {"blockers": _blockers(evidence.record)}
    for topic in _COMPARED:
        facts[topic.value] = by_topic.get(topic, "")
    return facts


def _column(evidence: Evidence) -> m.Html:
    from sol_kernel.display.diffs import diff_html  # it loads pygments

    state = state_of(evidence.record)
    name = m.tag("span", evidence.record.id, style=m.MONO)
    heading = m.div(m.badge(state.word, state.colour), " ", name, style="margin-bottom:6px;")
    facts = m.fields((label, text) for label, text in _facts(evidence).items() if text)
    diff = m.model_text(diff_html(evidence.judgement.patch, evidence.judgement.cells))
    return m.div(heading, facts, diff, style="flex:1 1 300px;min-width:0;padding:6px;")
