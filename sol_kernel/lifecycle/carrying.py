"""Lays an episode's work over a checkout that has moved on."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from sol_kernel.evidence.fence import Fence
from sol_kernel.evidence.packet import listed
from sol_kernel.ledger.record import Record
from sol_kernel.lifecycle.station import Station
from sol_kernel.vocabulary import Cause, Refusal
from sol_kernel.workspace import Conflict, merge


def carry(station: Station, record: Record, onto: str, present: Collection[str] = ()) -> str:
    """`onto` with the episode's work. `present` names episodes whose work is in it though they have not shipped."""
    require_files(record)
    base = record.base
    # Earlier work that has landed since is no longer part of this episode's change.
    for earlier in reversed(record.opened.carried):
        if earlier.episode in present or station.ledger.record(earlier.episode).landed:
            with suppress(Conflict):  # a later one of them already covers it
                base = merge(station.store, earlier.base, base, earlier.tree)
    try:
        return merge(station.store, base, onto, record.tree)
    except Conflict as conflict:
        remedy = "Nothing was written. Take the other edit back, or delegate the task again."
        raise conflict_refusal(f"The work of {record.id} conflicts with other edits.", remedy, conflict) from None


def require_files(record: Record) -> None:
    if record.forgotten:
        raise Refusal(Cause.FORGOTTEN, f"{record.id} was forgotten, with its files.", "Delegate the task again.")


def conflict_refusal(problem: str, remedy: str, conflict: Conflict) -> Refusal:
    return Refusal(Cause.CONFLICT, problem, remedy, Fence().around(listed("files", conflict.paths)))
