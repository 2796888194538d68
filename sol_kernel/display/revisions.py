"""Says which parts of a candidate are the orchestrator's own doing."""

from __future__ import annotations

from sol_kernel.base.wording import counted
from sol_kernel.domain import events as ev
from sol_kernel.domain.record import Record


def revisions_line(record: Record, rounds_before: int = 0) -> str:
    """Such as "1 file dropped and 2 lines edited, after round 1". It names no file. Empty if there are none."""
    by_time: dict[str, list[ev.Revised]] = {}
    for revision in record.revisions:
        is_own = revision.episode == record.id
        when = f"after round {rounds_before + revision.round}" if is_own else f"in {revision.episode}"
        by_time.setdefault(when, []).append(revision)
    return "; ".join(f"{_counts(revisions)}, {when}" for when, revisions in by_time.items())


def _counts(revisions: list[ev.Revised]) -> str:
    parts = []
    if dropped := ev.dropped_files(revisions):
        parts.append(f"{counted(len(dropped), 'file')} dropped")
    if edited := ev.edited_lines(revisions):
        parts.append(f"{counted(len(edited), 'line')} edited")
    return " and ".join(parts)
