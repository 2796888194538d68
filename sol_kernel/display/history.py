"""How an episode came about, for an audit."""

from __future__ import annotations

import datetime
import shlex
from dataclasses import dataclass

from sol_kernel.base.fence import harmless
from sol_kernel.base.money import dollars
from sol_kernel.base.wording import counted
from sol_kernel.display import markup as m
from sol_kernel.display.cards import round_rows, rounds_table, state_of
from sol_kernel.domain.record import Record


@dataclass(frozen=True, repr=False, kw_only=True)
class History:
    record: Record
    line: list[Record]

    def _sections(self) -> dict[str, list[tuple[str, str]]]:
        record, opened, decision = self.record, self.record.opened, self.record.opened.decision
        given = record.spec.given.items()
        spec = [(name, ", ".join(value) if isinstance(value, tuple) else str(value)) for name, value in given]
        when = datetime.datetime.fromtimestamp(record.opened_at).astimezone().isoformat(" ", "seconds")
        return {
            "Spec": spec + [("amended", f"{counted(len(record.amendments), 'time')}")] * bool(record.amendments),
            "Setting": [
                ("opened", when),
                ("commit", opened.commit or "none"),
                ("check", shlex.join(record.check.argv) if record.check else "none"),
                ("dependencies", record.environment.id),
                *(
                    [("agent", f"{opened.pin.package}/{opened.pin.agent} {opened.pin.digest[:12]}")]
                    if opened.pin
                    else []
                ),
            ],
            "Routing": [
                ("chosen", f"{decision.model} ({decision.reason}), with probability {decision.probability:.2f}"),
                *(
                    ("candidate", f"{e.model}: chance {e.chance:.0%}, cost {dollars(e.cost)}")
                    for e in decision.estimates
                ),
            ],
            "Lineage": [
                (r.id, f"{r.opened.lineage.link or 'first'}, on {r.model}: {state_of(r)[0]}") for r in self.line
            ]
            + [("built on", earlier.episode) for earlier in opened.carried],
        }

    def __repr__(self) -> str:
        lines = [f"{title}\n" + "\n".join(f"  {k}: {v}" for k, v in rows) for title, rows in self._sections().items()]
        return harmless("\n".join([*lines, "Rounds", *("  " + " | ".join(row) for row in round_rows(self.record))]))

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        sections = {title: m.fields(rows) for title, rows in self._sections().items()} | {
            "Rounds": rounds_table(self.record)
        }
        parts = (m.div(m.tag("b", title), body, style="margin-bottom:8px;") for title, body in sections.items())
        return {"text/plain": repr(self), "text/html": m.card(m.GREY, *parts)}
