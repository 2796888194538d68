"""Bounds what a confined program writes, and stops it before the disk is full.

Asking the disk for its free space is cheap, and walking a run's folders is not. So a run is measured only once the disk
has lost enough for a limit to be near.
"""

from __future__ import annotations

import asyncio
import functools
import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sol_kernel.sandbox.limits import MEGABYTE, descendants_of
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.sandbox.written import ENTRY_BYTES, Amount, delete_bulk, deleted_but_open, written_since

_NEARLY_FULL = "limit of the disk's free space"
_RESERVE = Amount(size=2048 * MEGABYTE, entries=100_000)  # what runs must leave free
_RESERVE_PARTS = 5  # of a small disk, they must leave one part in so many
_FASTEST_WRITING = 4096 * MEGABYTE  # in a second
_SHORTEST_PAUSE_SECONDS = 0.01
_LONGEST_PAUSE_SECONDS = 0.25
_STEPS = 16  # a run is measured when the disk has lost no less than a limit, or the reserve, over this
_ROUTINE_SECONDS = 10.0  # it is also measured now and then, as what others delete can hide what it writes
_ROUTINE_PER_WALK = 200  # but no more often than in so many times the length of a walk
_FIRST_SHARE = 1 / 2  # of what a nearly full disk has lost lately: a run that wrote so much is to blame
_LAST_SHARE = 1 / 32  # the share is halved while the disk stays nearly full, as several runs may be filling it
_SHARE_SECONDS = 0.5
_MOST_KEPT_BYTES = 4 * MEGABYTE  # of what a stopped run wrote
_REMEMBERED_RUNS = 256


class _Reading(NamedTuple):
    free: int
    written: int


class _Supply:
    """One run's watch on a disk's bytes, or on its entries."""

    def __init__(self, *, free: int, total: int, reserve: int) -> None:
        self.floor = min(reserve, total // _RESERVE_PARTS, free // 2)  # a disk that was low already still serves
        self.free = free
        self.lost = 0  # since the last reading, to any program, whatever was freed meanwhile
        self._last = _Reading(free=free, written=0)
        self._calm = self._last  # the last one that was well above the floor

    @property
    def is_low(self) -> bool:
        return self.free < self.floor

    @property
    def needs_reading(self) -> bool:
        if self.is_low and self._last.free >= self.floor:
            return True
        return self.floor > 0 and self.lost > max((self._last.free - self.floor) / 2, self.floor / _STEPS)

    def note_free(self, free: int) -> None:
        self.lost += max(0, self.free - free)
        self.free = free

    def note_written(self, written: int) -> None:
        self.lost = 0
        self._last = _Reading(free=self.free, written=written)
        if self.free >= 2 * self.floor:
            self._calm = self._last

    def is_to_blame(self, share: float) -> bool:
        return self.is_low and self._last.written - self._calm.written >= share * (self._calm.free - self.free)


class _Disk:
    """One run's watch on the disk that holds `place`."""

    def __init__(self, place: Path) -> None:
        self._place = place
        usage = os.statvfs(place)
        block = usage.f_frsize
        self.size = _Supply(free=usage.f_bavail * block, total=usage.f_blocks * block, reserve=_RESERVE.size)
        self.entries = _Supply(free=usage.f_favail, total=usage.f_files, reserve=_RESERVE.entries)
        self.folders: list[Path] = []  # where the run can write on it

    def note_free(self) -> None:
        with suppress(OSError):  # the cache may be deleted at any time
            usage = os.statvfs(self._place)
            self.size.note_free(usage.f_bavail * usage.f_frsize)
            self.entries.note_free(usage.f_favail)


class DiskMeter:
    """What the programs of one run have written since the first began. Get one from `meter_of`."""

    def __init__(self, folders: tuple[Path, ...], since_ns: int, limit_mb: int) -> None:
        """The last of the `folders` is the workspace, if the run can write there."""
        self._folders = folders
        self._since_ns = since_ns
        self._limit_mb = limit_mb
        self._guard = threading.Lock()
        self._main = _Disk(folders[0])
        self._main.folders = list(folders)
        self._disks = {folders[0].stat().st_dev: self._main}
        self._written = 0
        self._share = _FIRST_SHARE
        self._next_routine = time.monotonic() + _ROUTINE_SECONDS

    @property
    def _supplies(self) -> list[_Supply]:
        return [supply for disk in self._disks.values() for supply in (disk.size, disk.entries)]

    def watch_temp(self, temp: Path) -> None:
        """Count a temp folder that the back end makes and removes itself. It may lie on another disk."""
        with suppress(OSError):
            device = temp.stat().st_dev
            disk = self._disks.get(device) or _Disk(temp.parents[1])
            disk.folders = [*filter(os.path.exists, disk.folders), temp]
            self._disks = {**self._disks, device: disk}

    async def first_limit_passed(self, pid: int) -> str:
        """Wait until the run passes a limit. Returns that limit, in words."""
        while True:
            room = min(disk.size.free - disk.size.floor for disk in self._disks.values())
            await asyncio.sleep(min(max(room / _FASTEST_WRITING, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS))
            if self.is_due() and (limit := await asyncio.to_thread(self.limit_passed, pid)):
                return limit

    def is_due(self) -> bool:
        """Whether the run should be measured now. It takes one system call for each disk."""
        lost = 0
        for disk in self._disks.values():
            disk.note_free()
            lost += disk.size.lost + disk.entries.lost * ENTRY_BYTES
        limit = self._limit_mb * MEGABYTE
        if lost > max((limit - self._written) / 2, limit / _STEPS):
            return True
        return any(supply.needs_reading for supply in self._supplies) or time.monotonic() > self._next_routine

    def limit_passed(self, pid: int | None = None) -> str | None:
        """Measure the run, with the processes below `pid`. Returns the limit that it has passed, in words, or None."""
        with self._guard:
            self._measure(descendants_of(pid, within_seconds=_SHORTEST_PAUSE_SECONDS) if pid else ())
            if self._written > self._limit_mb * MEGABYTE:
                return f"disk limit of {self._limit_mb} MB"
            if any(supply.is_to_blame(self._share) for supply in self._supplies):
                return _NEARLY_FULL
            if not any(supply.is_low for supply in self._supplies):
                self._share = _FIRST_SHARE
            elif self._share > _LAST_SHARE:
                self._share /= 2
                self._next_routine = time.monotonic() + _SHARE_SECONDS
            return None

    def _measure(self, pids: Iterable[int]) -> None:
        began = time.monotonic()
        nameless = list(deleted_but_open(pids))
        total = 0
        for disk in self._disks.values():
            # A file below an overlay tells of no real disk.
            its_own = [status for status in nameless if self._disks.get(status.st_dev, self._main) is disk]
            written = written_since(disk.folders, self._since_ns, its_own)
            disk.size.note_written(written.size)
            disk.entries.note_written(written.entries)
            total += written.size
        self._written = total
        ended = time.monotonic()
        self._next_routine = ended + max(_ROUTINE_SECONDS, _ROUTINE_PER_WALK * (ended - began))

    def free_space(self) -> None:
        """Delete the bulk of what the run wrote, so that its neighbours and its own next program have room."""
        with self._guard:
            limits = [self._limit_mb * MEGABYTE, self._main.size.floor, self._main.entries.floor * ENTRY_BYTES]
            room = min(_MOST_KEPT_BYTES, min(filter(None, limits)) // _STEPS)
            delete_bulk(self._folders, self._since_ns, room=room, workspace=self._folders[-1])
            for disk in self._disks.values():
                disk.note_free()
            self._measure(())
            self._share = _FIRST_SHARE


_meter = functools.lru_cache(maxsize=_REMEMBERED_RUNS)(DiskMeter)


def meter_of(sandbox_spec: SandboxSpec) -> DiskMeter:
    """Returns the meter of a run. The commands of one worker share it, so that their writing adds up."""
    own = sandbox_spec.scratch.parent  # with its temp folder, and its layers over the dependencies
    began = own / "began"
    with suppress(FileExistsError):
        began.touch(exist_ok=False)
    folders = [own, sandbox_spec.home] if sandbox_spec.home else [own]
    if not sandbox_spec.frozen:
        folders.append(sandbox_spec.folder)
    return _meter(tuple(folders), began.stat().st_ctime_ns, sandbox_spec.settings.disk_mb)
