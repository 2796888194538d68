"""What a batch's runner shows to other processes: that it runs, and its tasks. They can ask it to stop."""

from __future__ import annotations

from pathlib import Path

import msgspec

from sol_kernel.base import disk
from sol_kernel.base.advice import Advice
from sol_kernel.base.places import Places

_TASKS_SUFFIX = ".json"


class PostedTask(msgspec.Struct, frozen=True, kw_only=True):
    """It lacks the task's text, which only the ledger may hold, since that can be forgotten."""

    owns: tuple[str, ...]
    after: tuple[int, ...]
    keys: tuple[str, ...]
    first: str | None = None
    skipped: str | None = None
    advice: Advice | None = None


def posted_batches(places: Places, checkout: Path) -> list[str]:
    """The ids of those whose tasks can be read."""
    names = [path.stem for path in disk.children(_folder(places, checkout)) if path.suffix == _TASKS_SUFFIX]
    return [name for name in names if Board(places, checkout, name).tasks()]


def _folder(places: Places, checkout: Path) -> Path:
    return places.data_of(checkout) / "batches"


class Board:
    def __init__(self, places: Places, checkout: Path, batch: str) -> None:
        self._tasks = _folder(places, checkout) / f"{batch}{_TASKS_SUFFIX}"
        self._cancellation = self._tasks.with_suffix(".cancelled")
        self._lock_path = places.lock(f"running-{batch}").path

    def begin_to_run(self) -> disk.Lock:
        """Return a lock, to be held until the run ends. Several runners may hold one."""
        if not self.is_running():
            self._cancellation.unlink(missing_ok=True)  # it was meant for an earlier run
        lock = disk.Lock(self._lock_path, shared=True)
        lock.acquire()
        return lock

    def is_running(self) -> bool:
        # Lookers take turns, or each could take the other for a runner.
        with disk.Lock(self._lock_path.with_suffix(".looking")), disk.Lock(self._lock_path).if_free() as is_free:
            return not is_free

    def cancel(self) -> None:
        disk.make_folder(self._cancellation.parent)
        self._cancellation.touch()

    def is_cancelled(self) -> bool:
        return self._cancellation.exists()

    def post(self, tasks: list[PostedTask]) -> None:
        disk.make_folder(self._tasks.parent)
        disk.save(self._tasks, tasks)

    def tasks(self) -> list[PostedTask]:
        """Empty if none were posted, or they cannot be read."""
        return disk.load(self._tasks, list[PostedTask]) or []
