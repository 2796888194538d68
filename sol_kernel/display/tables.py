"""Several episodes at once: a batch, and a comparison."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from sol_kernel.base.codes import Grade
from sol_kernel.base.fence import one_line
from sol_kernel.display import markup as m
from sol_kernel.display.cards import replay_banner
from sol_kernel.display.grades import LOOKS, grade_badge
from sol_kernel.display.packet_text import Topic, computed
from sol_kernel.display.state import state_of
from sol_kernel.domain.evidence import BatchRow, Evidence
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record
from sol_kernel.domain.replay import Replay
from sol_kernel.domain.rivalry import Rivalry

_MOST_ROWS = 100
_TASK_BYTES = 70
_BATCH_HEAD = ("#", "grade", "task", "episode", "model", "state", "cost", "note")
_SAME_EDIT = "same edit as"
_OTHERS_TESTS = "others' new tests"
_COMPARED = (Topic.MODEL, Topic.TESTS, Topic.CHANGE, Topic.COST)


def _blockers(record: Record) -> str:
    return ", ".join(finding.code for finding in record.findings)


def _next_step(record: Record) -> str:
    return LOOKS[record.grade].in_brief if record.grade and not record.closed else ""


def batch_table(name: str, tasks: Sequence[BatchRow], notice: Replay | None) -> dict[str, str]:
    """The table as plain text and as HTML, by MIME type."""
    finished = [task for task in tasks if _is_finished(task)]
    graded = Counter(map(_grade_of_task, tasks))
    shares = [f"{graded[grade]} {grade}" for grade in reversed(Grade) if graded[grade] or grade is Grade.BLOCKED]
    title = f"{name}: {len(finished)} of {len(tasks)} finished, {', '.join(shares)}"
    more = f"[... {len(tasks) - _MOST_ROWS} more; see batch.episodes ...]" if len(tasks) > _MOST_ROWS else ""

    text_rows = []
    html_rows = []
    for number in _numbers_to_show(tasks):
        grade = _grade_of_task(tasks[number])
        cells = _cells(tasks[number])
        text_rows.append([str(number), grade or "", *cells])
        html_rows.append([str(number), grade_badge(grade), *cells])

    replay = f"replay: {notice}\n" if notice else ""
    text = f"{title}\n{replay}{m.plain_table(_BATCH_HEAD, text_rows)}\n{more}".strip()
    html = m.card(
        m.GREY,
        m.div(m.tag("b", title)),
        replay_banner(notice),
        m.tag("progress", value=str(len(finished)), max=str(len(tasks)), style="width:100%;"),
        m.table(_BATCH_HEAD, html_rows),
        more,
    )
    return {"text/plain": text, "text/html": html}


def _grade_of_task(task: BatchRow) -> Grade | None:
    return task.evidence.record.grade if task.evidence else None


def _is_finished(task: BatchRow) -> bool:
    if task.skipped:
        return True
    return task.evidence is not None and task.evidence.record.settled


def _numbers_to_show(tasks: Sequence[BatchRow]) -> list[int]:
    """In order. From a long batch, the tasks with the best grades are the first to be left out."""
    lowest_first = [Grade.BLOCKED, None, *Grade]
    by_urgency = sorted(range(len(tasks)), key=lambda number: lowest_first.index(_grade_of_task(tasks[number])))
    return sorted(by_urgency[:_MOST_ROWS])


def _cells(task: BatchRow) -> list[str]:
    text = one_line(task.task, _TASK_BYTES)
    if not task.evidence:
        return [text, "", "", "not run" if task.skipped else "waiting", "", task.skipped or ""]
    record = task.evidence.record
    note = task.skipped or _blockers(record) or _next_step(record)
    return [text, record.id, record.model, state_of(record), str(task.evidence.task_cost), note]


@dataclass(frozen=True, repr=False, kw_only=True)
class Comparison:
    episodes: list[Evidence]
    rivalries: dict[str, Rivalry] = field(default_factory=dict)  # by episode

    @property
    def records(self) -> list[Record]:
        return [evidence.record for evidence in self.episodes]

    def __repr__(self) -> str:
        labels = [
            "grade",
            "state",
            "blockers",
            "next",
            _SAME_EDIT,
            _OTHERS_TESTS,
            *(topic.value for topic in _COMPARED),
        ]
        columns = [[evidence.record.grade or "", *self._facts(evidence).values()] for evidence in self.episodes]
        head = ["", *(record.id for record in self.records)]
        return m.plain_table(head, zip(labels, *columns, strict=True))

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        columns = m.div(
            *(_column(evidence, self._facts(evidence)) for evidence in self.episodes),
            style="display:flex;flex-wrap:wrap;",
        )
        return {"text/plain": repr(self), "text/html": m.card(m.GREY, columns)}

    def _facts(self, evidence: Evidence) -> dict[str, str]:
        """What is compared, by label. A fact that the episode lacks is empty."""
        by_topic = {line.topic: line.text for line in computed(evidence)}
        record = evidence.record
        rivalry = self.rivalries.get(record.id, Rivalry())
        facts = {"state": state_of(record), "blockers": _blockers(record), "next": _next_step(record)}
        facts[_SAME_EDIT] = ", ".join(rivalry.same_edit)
        facts[_OTHERS_TESTS] = "; ".join(
            f"{run.passed} of {run.passed + run.failed} pass from {rival}"
            for rival, run in rivalry.under_tests_of.items()
        )
        for topic in _COMPARED:
            facts[topic.value] = by_topic.get(topic, "")
        return facts


def _column(evidence: Evidence, facts: dict[str, str]) -> m.Html:
    from sol_kernel.display.diffs import diff_html  # it loads pygments

    name = m.tag("span", evidence.record.id, style=m.MONO)
    heading = m.div(grade_badge(evidence.record.grade), " ", name, style="margin-bottom:6px;")
    fields = m.fields((label, text) for label, text in facts.items() if text)
    diff = m.model_text(
        diff_html(evidence.judgement.patch, evidence.judgement.cells),
        by_a_worker=evidence.record.origin is not Origin.JUDGED,
    )
    return m.div(heading, fields, diff, style="flex:1 1 300px;min-width:0;padding:6px;")
