"""This process's services: one set for each checkout, of which only a few hold a process and open files."""

from __future__ import annotations

import os
import threading
import weakref
from pathlib import Path

from sol_kernel.base.places import Places
from sol_kernel.lifecycle.services import Services

_KEPT_READY = 4

_guard = threading.RLock()
_living: weakref.WeakValueDictionary[tuple[Path, Places], Services] = weakref.WeakValueDictionary()
_ready: list[Services] = []  # the most recently used, latest last
_paused: list[Services] = []  # during a fork
_inherited: list[Services] = []  # from the parent process: never used, and never cleaned up


def services_for(checkout: Path, places: Places) -> Services:
    with _guard:
        services = _living.get((checkout, places))
        if services is None:
            services = _living[checkout, places] = Services(checkout, places)
        if services in _ready:
            _ready.remove(services)
        _ready.append(services)
        surplus = _ready[:-_KEPT_READY]
    for other in surplus:
        let_go(other)
    return services


def living_services() -> list[Services]:
    with _guard:
        return list(_living.values())


def ready_services() -> list[Services]:
    """Those that may hold files open, which leaves out any that were let go."""
    with _guard:
        return list(_ready)


def let_go(services: Services) -> None:
    with _guard:
        if services in _ready:
            _ready.remove(services)
    services.rest()


def _before_fork() -> None:
    """A SQLite connection must not cross a fork: the child would believe that it held the parent's locks."""
    _guard.acquire()
    _paused.extend(_living.values())
    for services in _paused:
        services.ledger.guard.acquire()
        services.ledger.close()


def _after_fork() -> None:
    while _paused:
        _paused.pop().ledger.guard.release()
    _guard.release()


def _after_fork_in_child() -> None:
    global _guard
    _guard = threading.RLock()
    _inherited.extend(_paused)
    _paused.clear()
    _living.clear()
    _ready.clear()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
