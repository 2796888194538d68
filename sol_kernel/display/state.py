"""How an episode stands, apart from its grade."""

from __future__ import annotations

from sol_kernel.base.codes import CloseReason, Ending, Outcome
from sol_kernel.base.money import dollars
from sol_kernel.domain.record import Record
from sol_kernel.domain.summary import Summary

_WHY_CLOSED: dict[str, str] = {
    CloseReason.RACE: "it lost the race",
    CloseReason.REPORTED: "it was judged only for a report, in CI or a hook",
    CloseReason.CANCELLED: "it was cancelled, and its work so far is kept",
    Ending.TIMEOUT: "its worker ran out of time, and its work so far is kept",
    Ending.SPAWN_FAILED: "its worker could not be started",
}


def state_of(record: Record) -> str:
    return _state(record.stage, record.outcome, undone=bool(record.undone))


def state_in_a_listing(summary: Summary) -> str:
    """With the grade, where there is one."""
    return ", ".join(filter(None, [_state(summary.stage, summary.outcome, undone=summary.undone), summary.grade]))


def _state(stage: str, outcome: str | None, *, undone: bool) -> str:
    if not outcome:
        return stage
    if undone:
        return "undone"
    return "shipped" if outcome == Outcome.SHIP else outcome


def why_closed(record: Record) -> str:
    """Empty for an episode that is open, or that a verdict closed."""
    if not record.closed:
        return ""
    if record.closed.successor:
        return f"the task went on in {record.closed.successor}"
    return _WHY_CLOSED.get(record.closed.reason, "")


def rival_line(record: Record) -> str:
    lost = record.closed is not None and record.closed.reason == CloseReason.RACE
    was_cut_short = lost and record.cancelling is not None  # so its grade says nothing of its work
    grade = "stopped early" if was_cut_short else record.grade
    facts = filter(None, [grade, "lost the race" if lost else state_of(record), f"cost {dollars(record.usage.cost)}"])
    return f"{record.id} on {record.model}: {', '.join(facts)}"
