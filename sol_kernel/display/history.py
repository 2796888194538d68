"""How an episode came about, for an audit."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from dataclasses import dataclass

from sol_kernel.base.fence import harmless
from sol_kernel.base.money import dollars
from sol_kernel.base.wording import counted
from sol_kernel.display import markup as m
from sol_kernel.display.revisions import revisions_line
from sol_kernel.display.rounds import round_rows, rounds_table
from sol_kernel.display.state import state_of
from sol_kernel.domain.decision import Decision
from sol_kernel.domain.live import Live
from sol_kernel.domain.record import Record
from sol_kernel.domain.task_view import view_from

_DIGEST_LENGTH = 12

Fields = list[tuple[str, str]]  # a label and its text


@dataclass(frozen=True, repr=False, kw_only=True)
class History:
    record: Record
    line: list[Record]

    @property
    def _so_far(self) -> list[Record]:
        return [*view_from(self.record, self.line).earlier, self.record]

    def _sections(self) -> dict[str, Fields]:
        return {
            "Spec": _spec(self.record),
            "Setting": _setting(self.record),
            "Routing": _routing(self.record.opened.decision),
            "Lineage": _lineage(self.record, self.line),
        }

    def __repr__(self) -> str:
        lines = []
        for title, fields in self._sections().items():
            lines.append(title)
            lines += [f"  {label}: {text}" for label, text in fields]
        lines.append("Rounds")
        lines += ["  " + " | ".join(row) for row in round_rows(*self._so_far)]
        return harmless("\n".join(lines))

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        bodies = {title: m.fields(fields) for title, fields in self._sections().items()}
        bodies["Rounds"] = rounds_table(*self._so_far)
        parts = [m.div(m.tag("b", title), body, style="margin-bottom:8px;") for title, body in bodies.items()]
        return {"text/plain": repr(self), "text/html": m.card(m.GREY, *parts)}


def _spec(record: Record) -> Fields:
    fields = []
    for name, value in record.spec.given.items():
        text = ", ".join(value) if isinstance(value, tuple) else str(value)
        if name in ("accept", "draft"):  # a model may have written them, and a history has no fence
            text = counted(len(text.splitlines()), "line")
        if isinstance(value, Live):
            text = f"{value.kind} of {value.name}, in {value.file}"
        fields.append((name, text))
    if record.amendments:
        fields.append(("amended", counted(len(record.amendments), "time")))
    if by_hand := revisions_line(record):
        fields.append(("by hand", by_hand))
    return fields


def _setting(record: Record) -> Fields:
    opened_at = datetime.datetime.fromtimestamp(record.opened_at).astimezone()
    fields = [
        ("opened", opened_at.isoformat(" ", "seconds")),
        ("commit", record.opened.commit or "none"),
        ("check", "; ".join(check.command for check in record.checks.values()) or "none"),
        ("dependencies", record.environment.id),
    ]
    fields += [("rule", f"{mark.name}, on_{mark.kind} ({mark.source_hash})") for mark in record.rules]
    if record.excused_rules:
        fields.append(("missing and waived", ", ".join(record.excused_rules)))
    if pin := record.opened.pin:
        fields.append(("agent", f"{pin.package}/{pin.agent} {pin.digest[:_DIGEST_LENGTH]}"))
    return fields


def _routing(decision: Decision) -> Fields:
    fields = [("chosen", f"{decision.model} ({decision.reason}), with probability {decision.probability:.2f}")]
    for estimate in decision.estimates:
        fields.append(("candidate", f"{estimate.model}: chance {estimate.chance:.0%}, cost {dollars(estimate.cost)}"))
    return fields


def _lineage(record: Record, line: Sequence[Record]) -> Fields:
    fields = []
    for relative in line:
        link = relative.opened.lineage.link or "first"
        standing = ", ".join(filter(None, [relative.grade, state_of(relative)]))
        fields.append((relative.id, f"{link}, on {relative.model}: {standing}"))
    if record.redone:
        fields.append(("applied again", counted(record.redone, "time")))
    fields += [("built on", earlier.episode) for earlier in record.opened.carried]
    return fields
