"""Episodes side by side."""

from __future__ import annotations

from dataclasses import dataclass, field

from sol_kernel.base.advice import Voice
from sol_kernel.display import markup as m
from sol_kernel.display.advising import advice_on
from sol_kernel.display.grades import LOOKS, grade_badge
from sol_kernel.display.packet_text import Topic, computed
from sol_kernel.display.state import state_of
from sol_kernel.domain.evidence import Evidence
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record
from sol_kernel.domain.rivalry import Rivalry

_SAME_EDIT = "same edit as"
_OTHERS_TESTS = "others' new tests"
_COMPARED = (Topic.MODEL, Topic.TESTS, Topic.CHANGE, Topic.COST)


def _blockers(record: Record) -> str:
    return ", ".join(finding.code for finding in record.findings)


def _next_step(record: Record, voice: Voice) -> str:
    return advice_on(record, LOOKS[record.grade].brief, voice) if record.grade else ""


@dataclass(frozen=True, repr=False, kw_only=True)
class Comparison:
    episodes: list[Evidence]
    rivalries: dict[str, Rivalry] = field(default_factory=dict)  # by episode

    @property
    def records(self) -> list[Record]:
        return [evidence.record for evidence in self.episodes]

    def __repr__(self) -> str:
        return self.render()

    def render(self, *, voice: Voice = Voice.API) -> str:
        """The table as text, with its advice in that voice."""
        labels = [
            "grade",
            "state",
            "blockers",
            "next",
            _SAME_EDIT,
            _OTHERS_TESTS,
            *(topic.value for topic in _COMPARED),
        ]
        columns = [[evidence.record.grade or "", *self._facts(evidence, voice).values()] for evidence in self.episodes]
        head = ["", *(record.id for record in self.records)]
        return m.plain_table(head, zip(labels, *columns, strict=True))

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        columns = m.div(
            *(_column(evidence, self._facts(evidence, Voice.MAGICS)) for evidence in self.episodes),
            style="display:flex;flex-wrap:wrap;",
        )
        return {"text/plain": repr(self), "text/html": m.card(m.GREY, columns)}

    def _facts(self, evidence: Evidence, voice: Voice = Voice.API) -> dict[str, str]:
        """What is compared, by label. A fact that the episode lacks is empty."""
        by_topic = {line.topic: line.text for line in computed(evidence)}
        record = evidence.record
        rivalry = self.rivalries.get(record.id, Rivalry())
        facts = {"state": state_of(record), "blockers": _blockers(record), "next": _next_step(record, voice)}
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
