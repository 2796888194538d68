"""Watches what an unconfined worker could reach. Changes are reported, and never reverted."""

from __future__ import annotations

import dataclasses
from contextlib import suppress

from sol_kernel import disk, globs
from sol_kernel.ledger import events as ev
from sol_kernel.ledger.record import Record
from sol_kernel.lifecycle.carrying import conflict_refusal
from sol_kernel.lifecycle.station import Station
from sol_kernel.workspace import Conflict, git_fingerprint, merge

_OURS = ("sol-kernel's config", "sol-kernel's ledger")  # not part of the checkout, so not the orchestrator's to claim


def _marks(station: Station) -> dict[str, str]:
    config = ""
    with suppress(OSError):
        config = station.places.config.read_bytes().hex()
    ours = zip(_OURS, (config, station.ledger.verify()), strict=True)
    return git_fingerprint(station.checkout) | {name: disk.digest(value) for name, value in ours}


def watch(station: Station, tree: str) -> ev.Watched:
    return ev.Watched(tree, _marks(station), station.ledger.head()[0])


def current_tree(station: Station, record: Record) -> str:
    return station.scanner.snapshot(record.opened.terms.limits.untracked_file_mb).tree


def _expected_and_found(station: Station, record: Record, watched: ev.Watched) -> tuple[str, str]:
    """The checkout as sol-kernel's own ships and undos would have left it, and as it is."""
    store, expected = station.store, watched.tree
    with station.journal.lock:
        for write in station.ledger.writes_since(watched.seq, station.checkout):
            changes = store.changes(write.before, write.after)
            expected = store.edit(expected, {p: new for p, old, new in changes if store.lookup(expected, p) == old})
        return expected, current_tree(station, record)


def strays(station: Station, record: Record) -> tuple[str, ...]:
    if not (watched := record.watched):
        return ()
    files = [change.path for change in station.store.changes(*_expected_and_found(station, record, watched))]
    marks = _marks(station)
    return (*(name for name in sorted({*marks, *watched.marks}) if marks.get(name) != watched.marks.get(name)), *files)


def acknowledge(station: Station, record: Record, as_work: bool) -> tuple[ev.Watched, ev.Acknowledged]:
    """Take the checkout's changes for the orchestrator's; or, with `as_work`, its owned files for the worker's."""
    assert record.watched
    store, watched = station.store, record.watched
    expected, found = _expected_and_found(station, record, watched)
    tree, marks = record.tree, watched.marks
    if as_work:
        owned = {p: new for p, _, new in store.changes(expected, found) if globs.covered(p, record.spec.owns)}
        found = store.edit(expected, owned)
        try:
            tree = merge(store, expected, tree, found)
        except Conflict as conflict:
            remedy = "Take the edit in the checkout back, or acknowledge() it as your own."
            raise conflict_refusal("The worker edited a file in both places, differently.", remedy, conflict) from None
    else:
        marks = git_fingerprint(station.checkout) | {name: marks[name] for name in _OURS}
    renewed = ev.Watched(found, marks, station.ledger.head()[0])
    return renewed, ev.Acknowledged(tree, strays(station, dataclasses.replace(record, watched=renewed)))
