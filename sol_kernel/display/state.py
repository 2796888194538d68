"""How an episode stands, apart from its grade, in a word."""

from __future__ import annotations

from sol_kernel.base.codes import Outcome
from sol_kernel.domain.record import Record


def state_of(record: Record) -> str:
    if not record.closed:
        return record.stage
    if record.undone:
        return "undone"
    return "shipped" if record.outcome is Outcome.SHIP else record.closed.outcome
