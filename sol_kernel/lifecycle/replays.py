"""Finds the episode that a task already has, so that running it again pays nothing."""

from __future__ import annotations

from collections.abc import Sequence

from sol_kernel import disk
from sol_kernel.evidence.replay import Replay
from sol_kernel.ledger.record import Record
from sol_kernel.lifecycle.moving import former_paths
from sol_kernel.lifecycle.station import Station
from sol_kernel.vocabulary import Refusal


def keys_for(station: Station, *what: object) -> list[str]:
    """A task's key, and then those that it had before the checkout moved.

    A key comes from the task's content and the checkout's place. The tree would not do: a ship changes it.
    """
    return [disk.digest((path, *what)) for path in (str(station.checkout), *former_paths(station))]


def notice(station: Station, episodes: Sequence[str]) -> Replay:
    """When these episodes were opened, and how far the checkout has moved from where their tasks left it."""
    ledger = station.ledger
    records = [ledger.record(episode) for episode in episodes]
    whole_tasks = [ledger.record(other) for record in records for other in ledger.line(record.opened.lineage.line)]
    recorded_at = min(record.opened_at for record in records)
    return Replay(recorded_at=recorded_at, files_changed=_files_changed(station, whole_tasks))


def _files_changed(station: Station, records: Sequence[Record]) -> int | None:
    if any(record.forgotten for record in records):
        return None
    shipped = {record.shipped.after for record in records if record.shipped and record.landed}
    expected = shipped or {record.base for record in records}
    try:
        now = station.scanner.snapshot(records[0].opened.terms.limits.untracked_file_mb).tree
        return min(len(list(station.store.changes(tree, now))) for tree in expected)
    except Refusal:  # the record can still be shown
        return None
