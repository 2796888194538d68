"""This process's stations: one for each checkout, of which only a few hold a process and open files."""

from __future__ import annotations

import os
import threading
import weakref
from pathlib import Path

from sol_kernel.lifecycle.station import Station
from sol_kernel.places import Places

_KEPT_READY = 4

_guard = threading.RLock()
_living: weakref.WeakValueDictionary[tuple[Path, Places], Station] = weakref.WeakValueDictionary()
_ready: list[Station] = []  # the most recently used, latest last
_paused: list[Station] = []  # during a fork
_inherited: list[Station] = []  # from the parent process: never used, and never cleaned up


def station_for(checkout: Path, places: Places) -> Station:
    with _guard:
        station = _living.get((checkout, places))
        if station is None:
            station = _living[checkout, places] = Station(checkout, places)
        if station in _ready:
            _ready.remove(station)
        _ready.append(station)
        surplus = _ready[:-_KEPT_READY]
    for other in surplus:
        let_go(other)
    return station


def living_stations() -> list[Station]:
    with _guard:
        return list(_living.values())


def let_go(station: Station) -> None:
    with _guard:
        if station in _ready:
            _ready.remove(station)
    station.rest()


def _before_fork() -> None:
    """A SQLite connection must not cross a fork: the child would believe that it held the parent's locks."""
    _guard.acquire()
    _paused.extend(_living.values())
    for station in _paused:
        station.ledger.guard.acquire()
        station.ledger.close()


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
