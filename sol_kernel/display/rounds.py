"""The rounds of an episode, as rows of a table."""

from __future__ import annotations

from sol_kernel.base.fence import clip
from sol_kernel.display import markup as m
from sol_kernel.domain.record import Record, Round

_CORRECTION_BYTES = 300


def rounds_table(*records: Record) -> m.Html:
    return m.table(("round", "correction", "worker", "time", "blockers"), round_rows(*records))


def round_rows(*records: Record) -> list[list[str]]:
    """`records` are episodes that followed one another, whose rounds count on."""
    rounds = [round_ for record in records for round_ in record.rounds]
    rows = []
    for number, round_ in enumerate(rounds, 1):
        correction = clip(round_.began.correction or "", _CORRECTION_BYTES)
        ending = round_.worked.reply.ending if round_.worked else "running"
        rows.append([str(number), correction, ending, _time(round_), _blockers(round_)])
    return rows


def _time(round_: Round) -> str:
    if not round_.worked or round_.worked.seconds is None:
        return "unknown"
    return f"{round_.worked.seconds:.1f} s"


def _blockers(round_: Round) -> str:
    if not round_.judgement:
        return "not judged"
    if round_.judgement.is_clean:
        return "none"
    return ", ".join(finding.code for finding in round_.judgement.findings)
