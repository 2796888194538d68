"""Writes a change into the checkout, all or nothing.

New files are staged beside their targets, and old ones are renamed aside. So going back takes only renames,
which work on a full disk and keep each file's permissions.
"""

from __future__ import annotations

import os
import secrets
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sol_kernel import disk
from sol_kernel.config import Value
from sol_kernel.workspace.merge import Conflict
from sol_kernel.workspace.store import LINK, RUNNABLE, Change, Entry, Store


class _Step(Value, frozen=True):
    change: Change
    stem: str  # of the staged and the old file, in a folder that exists both before and after


class _Plan(Value, frozen=True):
    token: str
    steps: tuple[_Step, ...]


class Journal:
    """The caller holds `lock` around `apply` and `recover`."""

    def __init__(self, checkout: Path, store: Store) -> None:
        self._root, self._store = checkout, store
        self._path = store.path.parent / "journal.json"

    @property
    def lock(self) -> disk.Lock:
        return disk.Lock(self._path.with_suffix(".lock"))

    @property
    def pending(self) -> bool:
        return self._path.exists()

    def apply(
        self, before: str, after: str, commit: Callable[[str, dict[str, int]], None], modes: dict[str, int]
    ) -> None:
        """Turn the files of `before` into those of `after`, then call `commit` with a token and the old modes.

        `modes` gives the permissions of files that are being brought back.
        """
        changes = sorted(self._store.changes(before, after), key=lambda change: change.new is not None)
        deleted = {change.path for change in changes if not change.new}
        if clashes := [change.path for change in changes if not self._fits(change, deleted)]:
            raise Conflict(clashes)
        token = secrets.token_hex(6)
        steps = (_Step(c, self._stem(c.path, before, after, f".sol-{token}-{n}")) for n, c in enumerate(changes))
        plan = _Plan(token, tuple(steps))
        old_modes = {c.path: stat.S_IMODE(os.lstat(self._root / c.path).st_mode) for c in changes if c.old}
        disk.save(self._path, plan, durable=True)
        try:
            for step in plan.steps:
                self._stage(step, old_modes.get(step.change.path, modes.get(step.change.path)))
            for step in plan.steps:
                self._swap(step)
            commit(token, old_modes)
        except BaseException:
            self._roll_back(plan)
            raise
        self._tidy(plan)

    def recover(self, committed: Callable[[str], bool]) -> list[str]:
        """Finish a write that was recorded, or take back one that was not. Returns the files edited since."""
        if not self._root.is_dir() or not (plan := disk.load(self._path, _Plan)):
            return []
        if committed(plan.token):
            self._tidy(plan)
            return []
        return self._roll_back(plan)

    def _stem(self, path: str, before: str, after: str, name: str) -> str:
        for folder in map(str, Path(path).parents[:-1]):
            if all((e := self._store.lookup(tree, folder)) and stat.S_ISDIR(e.mode) for tree in (before, after)):
                return f"{folder}/{name}"
        return name

    def _entry(self, path: str) -> Entry | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            mode = os.lstat(self._root / path).st_mode
            if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                return self._store.put_file(self._root / path)
        return None

    def _fits(self, change: Change, deleted: set[str]) -> bool:
        """Whether the disk holds what the change expects. Ignored files are not in any tree, yet must survive."""
        target = self._root / change.path
        for folder in map(str, reversed(Path(change.path).parents[:-1])):
            if folder in deleted:
                return True
            if os.path.lexists(above := self._root / folder) and (above.is_symlink() or not above.is_dir()):
                return False
        if change.old:
            return self._entry(change.path) == change.old
        if target.is_dir() and not target.is_symlink():
            inside = (p for p in target.rglob("*") if p.is_symlink() or not p.is_dir())
            return all(p.relative_to(self._root).as_posix() in deleted for p in inside)
        # On a file system that ignores case, a rename of `a` to `A` finds `a` here.
        return not os.path.lexists(target) or any(
            gone.casefold() == change.path.casefold() and os.path.samefile(self._root / gone, target)
            for gone in deleted
        )

    def _stage(self, step: _Step, old_mode: int | None) -> None:
        path, old, new = step.change
        if not new:
            return
        self._store.write(new, staged := self._root / f"{step.stem}.new")
        if new.mode == LINK:
            return
        if old_mode is not None and not (old and old.mode == LINK):
            if old and old.mode != new.mode:
                old_mode = old_mode | (old_mode & 0o444) >> 2 if new.mode == RUNNABLE else old_mode & ~0o111
            if old:
                status = os.lstat(self._root / path)
                with suppress(PermissionError):
                    os.chown(staged, status.st_uid, status.st_gid)
            staged.chmod(old_mode)
        with staged.open("rb") as file:
            os.fsync(file.fileno())

    def _swap(self, step: _Step) -> None:
        path, old, new = step.change
        target = self._root / path
        if old:
            target.rename(self._root / f"{step.stem}.old")
            if self._entry(f"{step.stem}.old") != old:
                raise Conflict([path])  # saved in the last moment
        if not new:
            self._prune(path)
            return
        if target.is_dir() and not target.is_symlink():
            for folder, _, _ in os.walk(target, topdown=False):
                os.rmdir(folder)
        elif os.path.lexists(target):
            raise Conflict([path])
        target.parent.mkdir(parents=True, exist_ok=True)
        (self._root / f"{step.stem}.new").rename(target)

    def _prune(self, path: str) -> None:
        with suppress(OSError):
            for folder in Path(path).parents[:-1]:
                if not Path.cwd().is_relative_to(self._root / folder):
                    (self._root / folder).rmdir()

    def _roll_back(self, plan: _Plan) -> list[str]:
        edited = []
        for step in reversed(plan.steps):
            path, old, new = step.change
            target, staged, aside = (self._root / name for name in (path, f"{step.stem}.new", f"{step.stem}.old"))
            displaced = os.path.lexists(aside)
            placed = new and not os.path.lexists(staged) and (displaced or not old)
            if placed and not disk.through_link(self._root, path) and self._entry(path) == new:
                target.unlink()
            if not old:
                self._prune(path)
            if os.path.lexists(target):
                if displaced or (placed and self._entry(path)):
                    edited.append(path)
            elif displaced:
                target.parent.mkdir(parents=True, exist_ok=True)
                aside.rename(target)
        self._tidy(plan)
        return edited

    def _tidy(self, plan: _Plan) -> None:
        for step in plan.steps:
            for suffix in ("new", "old"):
                if os.path.lexists(leftover := self._root / f"{step.stem}.{suffix}"):
                    leftover.unlink()
        self._path.unlink()
