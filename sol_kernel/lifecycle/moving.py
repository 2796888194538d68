"""Lets a project's episodes follow it when its folder is renamed or moved."""

from __future__ import annotations

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from sol_kernel import disk
from sol_kernel.config import Value
from sol_kernel.ledger import events as ev
from sol_kernel.ledger.record import Record
from sol_kernel.lifecycle.station import Station
from sol_kernel.lifecycle.stations import let_go, station_for
from sol_kernel.vocabulary import Cause, Refusal
from sol_kernel.workspace import has_commit, take_objects

_SAMPLE = 50  # files by which a project without a commit is recognised
_PLACE, _FORMER = "place.json", "former.json"


class _Place(Value, frozen=True):
    path: str
    inode: int  # of the folder, which a rename keeps


def former_paths(station: Station) -> list[str]:
    return disk.load(station.folder / _FORMER, list[str]) or []


def follow_rename(station: Station) -> None:
    """Take over the episodes that this very folder had under another name."""
    here = _Place(str(station.checkout), station.checkout.stat().st_ino)
    if disk.load(station.folder / _PLACE, _Place) == here:
        return
    for folder in disk.children(station.folder.parent):
        place = disk.load(folder / _PLACE, _Place)
        if place and place.inode == here.inode:
            try:
                take_over(station, Path(place.path))
            except Refusal:  # a worker is still running there, so the next call looks again
                return
    disk.save(station.folder / _PLACE, here)


def follow_episode(station: Station, episode: str) -> None:
    """Take over an episode that the user named, with the others of its checkout, if that was moved here."""
    summary = station.ledger.summary(episode)
    if summary and summary.checkout:
        with suppress(Refusal):
            take_over(station, Path(summary.checkout))


def take_over(station: Station, old_path: Path) -> None:
    """Does nothing unless the old folder is gone and this one holds the same project. Refuses while it is in use."""
    if os.path.lexists(old_path) or not station.checkout.is_dir():
        return
    old = station_for(old_path, station.places)
    with station.lock("moving"), ExitStack() as stack:
        stack.callback(let_go, old)
        records = station.ledger.records_of(old_path)
        if not _is_same_project(station.checkout, old, records):
            return
        for record in records:
            if not record.closed and not stack.enter_context(station.lock(record.id).if_free()):
                raise Refusal(Cause.BUSY, f"{record.id} is still running.", "Wait for it.")
        # Each step can be repeated, and the old folder goes last, so a crash loses nothing.
        take_objects(station.store, old.store)
        station.journal.take_over(old.journal)
        station.views.take_over(old.views)
        former = {*former_paths(station), *former_paths(old), str(old_path)}
        disk.save(station.folder / _FORMER, sorted(former), durable=True)
        with station.ledger.transaction(durable=True):
            for record in records:
                station.ledger.append(record.id, ev.Moved(str(station.checkout)))
        disk.remove(old.folder)


def _is_same_project(checkout: Path, old: Station, records: list[Record]) -> bool:
    """Whether the checkout has the commit that the latest episode began on, or most of its files."""
    latest = next((record for record in reversed(records) if not record.forgotten), None)
    if not latest:
        return False
    if latest.opened.commit and has_commit(checkout, latest.opened.commit):
        return True
    sample = old.store.paths(latest.base)[:_SAMPLE]
    files = [path for path in sample if (checkout / path).is_file()]
    same = [path for path in files if (checkout / path).read_bytes() == old.store.contents(latest.base, path)]
    return 2 * len(same) > len(sample)
