"""Frees disk space, when asked and by itself."""

from __future__ import annotations

import os
import shutil
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sol_kernel.base import disk, runtime
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.jobs import Environment
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.lifecycle.recover import sweep
from sol_kernel.live.inputs import delete_strays
from sol_kernel.workspace.views import Views

CACHE_BOUND_BYTES = 5_000_000_000
_ROOM_BYTES = 5_000_000_000  # the cache gives way so that the disk keeps this much free
_ROOM_PARTS = 4  # or, of a small disk, one part in so many
_LOSS_WORTH_A_LOOK = 500_000_000  # bytes of free space, since the cache was last measured
_SECONDS_BETWEEN_LOOKS = 3600


class _LastLook(NamedTuple):
    at: float
    free: int  # bytes


def _clear_checkouts(places: Places, ledger: Ledger, workbench: Workbench, excess: int, spared: Path | None) -> int:
    """Free what checkouts keep for speed, the longest unused first, until `excess` bytes are. Returns how many are."""
    freed = 0
    for folder in sorted(disk.children(places.cache / "checkouts"), key=_last_use):
        if folder == spared:
            continue
        views = Views(workbench.store, folder)
        sweep(views, ledger)
        if freed < excess:
            before = disk.size_of(folder)
            views.clear()
            freed += before - disk.size_of(folder)
    return freed


def _last_use(checkout_cache: Path) -> float:
    with suppress(OSError):
        return os.path.getmtime(checkout_cache / "runs")
    return 0


def _evict_copies(ledger: Ledger, workbench: Workbench, excess: int, spared: Collection[str] = ()) -> int:
    with suppress(Refusal):  # an episode that this release cannot read may need any of them
        open_records = map(ledger.record, [*ledger.open_ids("running"), *ledger.open_ids("undecided")])
        needed = {digest for record in open_records for digest in record.environment.copies}
        return workbench.dependencies.evict(excess, {*needed, *spared})
    return 0


def _shrink(
    places: Places, ledger: Ledger, workbench: Workbench, excess: int, in_use: Environment | None = None
) -> None:
    """With `in_use`, those copies and this checkout's own part stay, since the next task would only make them again."""
    copies = in_use.copies if in_use else []
    own_part = places.cache_of(workbench.checkout) if in_use else None
    excess -= _evict_copies(ledger, workbench, 0, copies)
    excess -= _clear_checkouts(places, ledger, workbench, excess, own_part)
    if excess > 0:
        _evict_copies(ledger, workbench, excess, copies)


def keep_within_bounds(places: Places, ledger: Ledger, workbench: Workbench, in_use: Environment) -> None:
    """If the cache may have grown too large, start to shrink it in the background."""

    def shrink() -> None:
        with disk.Lock(places.cache / "upkeep.lock").if_free() as free:  # else another kernel is at it
            if free:
                usage = shutil.disk_usage(places.cache)
                shortage = min(_ROOM_BYTES, usage.total // _ROOM_PARTS) - usage.free
                size = disk.size_of(places.cache) - disk.size_of(places.node_caches)  # those have their own bound
                _shrink(places, ledger, workbench, max(size - CACHE_BOUND_BYTES, shortage), in_use)
                _note_look(places)

    with suppress(OSError):  # the cache may be deleted at any time
        if _is_worth_a_look(places, workbench):
            runtime.spawn(runtime.offload(shrink))


def _is_worth_a_look(places: Places, workbench: Workbench) -> bool:
    """Measuring the cache takes a walk of it, so the disk's free space stands in for its size."""
    if workbench.dependencies.has_superseded:
        return True
    last = disk.load(places.cache / "upkeep.json", _LastLook)
    if not last:
        _note_look(places)
        return len(disk.children(places.cache / "checkouts")) > 1
    lost = last.free - shutil.disk_usage(places.cache).free
    return lost > min(_LOSS_WORTH_A_LOOK, last.free // _ROOM_PARTS) or time.time() - last.at > _SECONDS_BETWEEN_LOOKS


def _note_look(places: Places) -> None:
    disk.save(places.cache / "upkeep.json", _LastLook(at=time.time(), free=shutil.disk_usage(places.cache).free))


def shrink_cache(places: Places, ledger: Ledger, workbench: Workbench, keep_bytes: int) -> int:
    """Shrink the cache toward a size, sparing what is in use or undecided. Returns the bytes freed."""
    cache = places.cache
    with disk.Lock(cache / "upkeep.lock"):
        before = disk.size_of(cache)
        _shrink(places, ledger, workbench, before - keep_bytes if keep_bytes else sys.maxsize)
    delete_strays(places, ledger)
    for memory in disk.children(places.memory("")):
        summary = ledger.summary(memory.name)
        if summary and summary.stage == "closed":
            disk.remove(memory)
    return max(0, before - disk.size_of(cache))
