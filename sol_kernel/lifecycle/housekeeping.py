"""Frees disk space, and examines the installation."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from sol_kernel import disk
from sol_kernel.lifecycle import recovery
from sol_kernel.lifecycle.station import Station
from sol_kernel.vocabulary import Refusal
from sol_kernel.workspace import Views


def size_of(folder: Path) -> int:
    total = 0
    for parent, _, files in os.walk(folder):
        for name in files:
            with suppress(OSError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total


def collect(station: Station, keep_bytes: int) -> int:
    """Shrink the cache toward a size, sparing what is in use or undecided. Returns the bytes freed."""
    cache, ledger = station.places.cache, station.ledger
    before = size_of(cache)
    open_ids = {*ledger.open_ids("running"), *ledger.open_ids("undecided")}
    for folder in sorted(disk.children(cache / "checkouts"), key=os.path.getmtime):
        views = Views(station.store, folder)
        recovery.sweep(station, views)
        if size_of(cache) > keep_bytes:
            views.clear()
    with suppress(Refusal):  # an episode that this release cannot read may need any of them
        needed = {digest for episode in open_ids for digest in ledger.record(episode).environment.snapshots.values()}
        station.copies.evict(keep_bytes - size_of(cache / "checkouts"), needed)
    for memory in disk.children(station.memory("")):
        if (summary := ledger.summary(memory.name)) and summary.stage == "closed":
            disk.remove(memory)
    return max(0, before - size_of(cache))
