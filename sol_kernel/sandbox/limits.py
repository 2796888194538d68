"""Watches the memory and the number of processes of a confined program."""

from __future__ import annotations

import asyncio
import functools
import os
import time
from contextlib import suppress

import psutil

from sol_kernel.domain.config import Confinement

MEGABYTE = 1 << 20
_WATCH_SECONDS = 0.5


async def first_limit_passed(pid: int, settings: Confinement) -> str:
    """Wait until the descendants of a process pass a limit together. Returns that limit, in words."""
    while True:
        await asyncio.sleep(_WATCH_SECONDS)
        if limit := await asyncio.to_thread(_limit_passed, pid, settings):
            return limit


def _limit_passed(pid: int, settings: Confinement) -> str | None:
    descendants = descendants_of(pid)
    if len(descendants) > settings.processes:
        return f"limit of {settings.processes} processes"
    memory = 0
    for member in descendants:
        with suppress(psutil.Error):
            memory += psutil.Process(member).memory_info().rss
    if memory > settings.memory_mb * MEGABYTE:
        return f"memory limit of {settings.memory_mb} MB"
    if descendants and _shared_memory_of(descendants[-1]) > settings.memory_mb * MEGABYTE // 2:
        return f"limit of {settings.memory_mb // 2} MB of shared memory"
    return None


def _shared_memory_of(pid: int) -> int:
    """Returns the bytes in a process's /dev/shm, if it has one of its own. Older bubblewraps cannot bound that."""
    folder = f"/proc/{pid}/root/dev/shm"
    with suppress(OSError):
        if os.stat(folder).st_dev != os.stat("/dev/shm").st_dev:
            usage = os.statvfs(folder)
            return (usage.f_blocks - usage.f_bfree) * usage.f_frsize
    return 0


def descendants_of(pid: int, *, within_seconds: float = _WATCH_SECONDS) -> list[int]:
    """Returns them as they were at most so long ago."""
    children = _children_by_parent(time.monotonic() // within_seconds * within_seconds)
    found = list(children.get(pid, ()))
    for member in found:  # the list grows as it is walked
        found += children.get(member, ())
    return found


@functools.lru_cache(maxsize=1)
def _children_by_parent(_tick: float) -> dict[int, list[int]]:
    """Cached by tick, so that one reading of the process table serves every sandbox."""
    children: dict[int, list[int]] = {}
    for pid in psutil.pids():
        with suppress(psutil.Error):
            children.setdefault(psutil.Process(pid).ppid(), []).append(pid)
    return children
