"""This process's pools: one for each cluster, whichever checkouts use it."""

from __future__ import annotations

import atexit
import concurrent.futures
import os
import threading

from sol_kernel.base import runtime
from sol_kernel.checks.cluster.pool import Pool
from sol_kernel.domain.config import ClusterSettings

_CLOSE_SECONDS = 5

_pools: dict[ClusterSettings, Pool] = {}
_inherited: list[Pool] = []  # from the parent process: never used, and never cleaned up


def pool_for(settings: ClusterSettings) -> Pool:
    """Raises a Refusal for an address that may not be used."""
    if settings not in _pools:
        _pools[settings] = Pool(settings)
    return _pools[settings]


def disconnect(*, busy_too: bool = False) -> None:
    """Close the connections on which no check runs. The next use opens one again."""

    async def close() -> None:
        for pool in list(_pools.values()):
            if busy_too or not pool.is_busy:
                await pool.close()

    closing = runtime.submit(close())
    if threading.current_thread().name != runtime.THREAD_NAME:
        concurrent.futures.wait([closing], timeout=_CLOSE_SECONDS)


def _forget_inherited() -> None:
    _inherited.extend(_pools.values())
    _pools.clear()


os.register_at_fork(after_in_child=_forget_inherited)
atexit.register(disconnect, busy_too=True)
