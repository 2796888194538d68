"""Frees disk space."""

from __future__ import annotations

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.workbench import Workbench
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.lifecycle.recover import sweep
from sol_kernel.live.inputs import delete_strays
from sol_kernel.workspace.views import Views

_KILOBYTE = 1024


def size_of(folder: Path) -> int:
    """The bytes that a folder takes on the disk. A file with several names counts once."""
    # In a process of its own, so that a large cache does not hold up the kernel's threads.
    printed = subprocess.run(["du", "-sk", folder], capture_output=True, check=False).stdout.split()
    return int(printed[0]) * _KILOBYTE if printed else 0


def shrink_cache(places: Places, ledger: Ledger, workbench: Workbench, keep_bytes: int) -> int:
    """Shrink the cache toward a size, sparing what is in use or undecided. Returns the bytes freed."""
    cache = places.cache
    before = size_of(cache)
    for folder in sorted(disk.children(cache / "checkouts"), key=os.path.getmtime):
        views = Views(workbench.store, folder)
        sweep(views, ledger)
        if size_of(cache) > keep_bytes:
            views.clear()
    with suppress(Refusal):  # an episode that this release cannot read may need any of them
        open_records = map(ledger.record, [*ledger.open_ids("running"), *ledger.open_ids("undecided")])
        needed = {digest for record in open_records for digest in record.environment.copies}
        workbench.dependencies.evict(size_of(cache) - keep_bytes, needed)
    delete_strays(places, ledger)
    for memory in disk.children(places.memory("")):
        summary = ledger.summary(memory.name)
        if summary and summary.stage == "closed":
            disk.remove(memory)
    return max(0, before - size_of(cache))
