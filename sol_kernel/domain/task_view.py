"""A task is one thing to the user, however many episodes it takes. This says how those stand to each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sol_kernel.domain.record import Record

_CONTINUING_LINKS = ("correction", "escalation")


@dataclass(frozen=True, kw_only=True)
class TaskView:
    """The rest of a task, as one of its episodes sees it."""

    earlier: tuple[Record, ...] = ()  # those that it took over from, oldest first
    rivals: tuple[Record, ...] = ()  # the other racers, each as it now stands

    @property
    def rounds_before(self) -> int:
        return sum(len(record.rounds) for record in self.earlier)


def view_from(record: Record, task: Sequence[Record]) -> TaskView:
    """`task` holds the episodes of the record's task, oldest first, with or without the record itself."""
    by_id = {other.id: other for other in (*task, record)}
    earlier: list[Record] = []
    first = record
    while first.opened.lineage.link in _CONTINUING_LINKS and first.opened.lineage.parent in by_id:
        first = by_id[first.opened.lineage.parent]
        earlier.insert(0, first)
    racers = [other for other in by_id.values() if other.opened.lineage.link == "race"]
    if racers and record.opened.lineage.line in by_id:
        racers.insert(0, by_id[record.opened.lineage.line])
    rivals = [_latest_of(racer, by_id) for racer in racers if racer.id != first.id]
    return TaskView(earlier=tuple(earlier), rivals=tuple(rivals))


def current_of(task: Sequence[Record]) -> Record:
    """Where the work stands: at the episode that shipped, or else the one that `solve` ended on, or else the latest.

    An open racer comes before one that the user has turned down.
    """
    if landed := [record for record in task if record.landed]:
        return landed[-1]
    ended_on = next((record for record in task if record.stopped), task[-1])
    latest = _latest_of(ended_on, {record.id: record for record in task})
    if not latest.closed:
        return latest
    still_open = [record for record in task if not record.closed]
    undone = [record for record in task if record.undone]
    return (still_open or undone or [latest])[-1]


def _latest_of(record: Record, by_id: dict[str, Record]) -> Record:
    while record.closed and record.closed.successor in by_id:
        record = by_id[record.closed.successor]
    return record
