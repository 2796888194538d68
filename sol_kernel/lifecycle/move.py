"""Lets a project's episodes follow it when its folder is renamed or moved."""

from __future__ import annotations

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import Refusal
from sol_kernel.base.value import Value
from sol_kernel.domain import events as ev
from sol_kernel.domain.record import Record
from sol_kernel.lifecycle.registry import let_go, services_for
from sol_kernel.lifecycle.services import Services
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.upkeep import take_objects
from sol_kernel.workspace.usergit import has_commit

_SAMPLE = 50  # files by which a project without a commit is recognised
_PLACE = "place.json"
_FORMER = "former.json"


class _Place(Value, frozen=True, kw_only=True):
    path: str
    inode: int  # of the folder, which a rename keeps


def paths_of(places: Places, checkout: Path) -> list[str]:
    """The checkout's path, and then those that it had before."""
    former = disk.load(places.data_of(checkout) / _FORMER, list[str]) or []
    return [str(checkout), *former]


def follow_rename(services: Services) -> None:
    """Take over the episodes that this very folder had under another name."""
    own_folder = services.places.data_of(services.checkout)
    here = _Place(path=str(services.checkout), inode=services.checkout.stat().st_ino)
    if disk.load(own_folder / _PLACE, _Place) == here:
        return
    for folder in disk.children(own_folder.parent):
        place = disk.load(folder / _PLACE, _Place)
        if place and place.inode == here.inode:
            try:
                take_over(services, Path(place.path))
            except Refusal:  # a worker is still running there, so the next call looks again
                return
    disk.save(own_folder / _PLACE, here)


def follow_episode(services: Services, episode: str) -> None:
    """Take over an episode that the user named, with the others of its checkout, if that was moved here."""
    summary = services.ledger.summary(episode)
    if summary and summary.checkout:
        with suppress(Refusal):
            take_over(services, Path(summary.checkout))


def take_over(services: Services, old_path: Path) -> None:
    """Does nothing unless the old folder is gone and this one holds the same project. Refuses while it is in use."""
    if os.path.lexists(old_path) or not services.checkout.is_dir():
        return
    places = services.places
    old = services_for(old_path, places)
    with places.lock("moving"), ExitStack() as stack:
        stack.callback(let_go, old)
        records = services.ledger.records_of(old_path)
        if not _is_same_project(services.checkout, old.store, records):
            return
        for record in records:
            if not record.closed and not stack.enter_context(places.lock(record.id).if_free()):
                raise Refusal(RefusalCode.BUSY, f"{record.id} is still running.", "Wait for it.")
        # Each step can be repeated, and the old folder goes last, so a crash loses nothing.
        take_objects(services.store, old.store)
        services.journal.take_over(old.journal)
        services.views.take_over(old.views)
        former = {*paths_of(places, services.checkout), *paths_of(places, old_path)} - {str(services.checkout)}
        disk.save(places.data_of(services.checkout) / _FORMER, sorted(former), durable=True)
        with services.ledger.transaction(durable=True):
            for record in records:
                services.ledger.append(record.id, ev.Moved(checkout=str(services.checkout)))
        disk.remove(places.data_of(old_path))


def _is_same_project(checkout: Path, old: Store, records: list[Record]) -> bool:
    """Whether the checkout has the commit that the latest episode began on, or most of its files."""
    latest = next((record for record in reversed(records) if not record.forgotten), None)
    if not latest:
        return False
    if latest.opened.commit and has_commit(checkout, latest.opened.commit):
        return True
    sample = old.paths(latest.base)[:_SAMPLE]
    files = [path for path in sample if (checkout / path).is_file()]
    same = [path for path in files if (checkout / path).read_bytes() == old.contents(latest.base, path)]
    return 2 * len(same) > len(sample)
