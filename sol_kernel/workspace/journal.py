"""Writes a change into the checkout, all or nothing.

New files are staged beside their targets, and old ones are renamed aside. So going back takes only renames,
which work on a full disk. If those files were cleaned away after a crash, the store has their bytes.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.disk import folders_above
from sol_kernel.domain.trees import Attributes, Standing
from sol_kernel.workspace.attributes import apply_attributes
from sol_kernel.workspace.merge import Conflict
from sol_kernel.workspace.objects import LINK, Entry
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.write_plan import (
    Plan,
    Step,
    attributes_for,
    carried_by_renames,
    entry_on_disk,
    is_folder,
    is_own_folder,
    plan_write,
    undoing,
)


def concerning(standing: Standing, paths: Iterable[str]) -> Standing:
    """Return the part of `standing` that a write of these paths touches: they, and what lies above or below them."""
    changed = set(paths)
    above = {folder for path in changed for folder in folders_above(path)}

    def is_touched(path: str) -> bool:
        return path in changed or path in above or not changed.isdisjoint(folders_above(path))

    return {path: attributes for path, attributes in standing.items() if is_touched(path)}


class Journal:
    """The caller holds `lock` around `apply` and `recover`."""

    def __init__(self, checkout: Path, store: Store) -> None:
        self._root = checkout
        self._store = store
        self._path = store.path.parent / "journal.json"

    @property
    def lock(self) -> disk.Lock:
        return disk.Lock(self._path.with_suffix(".lock"))

    @property
    def pending(self) -> bool:
        return self._path.exists()

    def take_over(self, other: Journal) -> None:
        """Make a write that was cut short in another place this journal's to recover."""
        if other.pending and not self.pending:
            other._path.rename(self._path)

    def apply(
        self, before: str, after: str, commit: Callable[[str, Standing], None], restore: Standing | None = None
    ) -> None:
        """Turn the files of `before` into those of `after`, then call `commit` with a token and how things stood.

        An undo passes that back as `restore`. Raises Conflict if the disk does not hold what the change expects.
        """
        plan = plan_write(self._root, self._store, before=before, after=after)
        earlier = restore or {}
        inherited = carried_by_renames(self._store, plan, before=before, after=after) | earlier
        self._store.flush(before, after)
        disk.save(self._path, plan, durable=True)
        try:
            for step in plan.steps:
                self._stage(step, attributes_for(step.change, standing=plan.standing, inherited=inherited))
            for step in plan.steps:
                self._swap(step, known=inherited, keep=earlier)
            self._bring_back_folders(earlier)
            self._flush(plan)
            commit(plan.token, plan.standing)
        except BaseException:
            self._roll_back(plan)
            raise
        self._tidy(plan)

    def trees_to_undo(self, *, before: str, after: str) -> tuple[str, str]:
        """Return what to `apply` in order to take back a write. See `undoing`."""
        return undoing(self._root, self._store, before=before, after=after)

    def recover(self, committed: Callable[[str], bool]) -> list[str]:
        """Finish a write that was recorded, or take back one that was not. Returns the files edited since."""
        if not self._root.is_dir():
            return []
        plan = disk.load(self._path, Plan)
        if not plan:
            return []
        if committed(plan.token):
            self._tidy(plan)
            return []
        return self._roll_back(plan)

    def _stage(self, step: Step, attributes: Attributes | None) -> None:
        if step.change.new:
            self._create(self._root / step.staged, step.change.new, attributes)

    def _create(self, path: Path, entry: Entry, attributes: Attributes | None) -> None:
        self._store.write(entry, path, private=attributes is not None)
        if entry.mode != LINK:
            disk.flush(path)
            if attributes:
                apply_attributes(path, attributes)

    def _swap(self, step: Step, *, known: Standing, keep: Standing) -> None:
        """Move the old file aside and the staged one in. Raises Conflict if the path was written since the plan."""
        path, old, new = step.change
        target = self._root / path
        if old:
            aside = self._root / step.aside
            target.rename(aside)
            if entry_on_disk(self._store, aside) != old:
                raise Conflict([path])  # saved in the last moment
        if not new:
            self._prune(path, keep)
            return
        if is_folder(target):
            for folder, _, _ in os.walk(target, topdown=False):
                os.rmdir(folder)
        elif os.path.lexists(target):
            raise Conflict([path])
        self._make_folders(reversed(folders_above(path)), known)
        (self._root / step.staged).rename(target)

    def _make_folders(self, folders: Iterable[str], known: Standing) -> None:
        """Make those that are missing, in this order, each as it stood if that is known."""
        for folder in folders:
            if not os.path.lexists(self._root / folder):
                (self._root / folder).mkdir()
                if folder in known and known[folder].is_folder:
                    apply_attributes(self._root / folder, known[folder])

    def _bring_back_folders(self, standing: Standing) -> None:
        """Make each missing folder of `standing` again. No tree records an empty one."""
        for path in sorted(standing):
            parent = os.path.dirname(path)
            if standing[path].is_folder and (not parent or is_own_folder(self._root, parent)):
                self._make_folders([path], standing)

    def _prune(self, path: str, keep: Standing) -> None:
        """Remove the folders that a deleted file leaves empty, up to the first that `keep` holds or that we are in."""
        with suppress(OSError):  # the first folder that is not empty ends it
            for folder in folders_above(path):
                is_kept = folder in keep and keep[folder].is_folder
                if is_kept or Path.cwd().is_relative_to(self._root / folder):
                    return
                with suppress(FileNotFoundError):
                    (self._root / folder).rmdir()

    def _flush(self, plan: Plan) -> None:
        """Put the renames on disk, which must come before the ledger says that they are there."""
        folders = {"."}
        for step in plan.steps:
            folders.update(folders_above(step.change.path))
        for folder in folders:
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                disk.flush(self._root / folder)

    def _roll_back(self, plan: Plan) -> list[str]:
        """Take back every step. Returns the files that were edited since, which stay as they are."""
        edited = []
        for step in reversed(plan.steps):
            if not self._take_back(step, plan.standing):
                edited.append(step.change.path)
        self._bring_back_folders(plan.standing)
        self._tidy(plan)
        return edited

    def _take_back(self, step: Step, standing: Standing) -> bool:
        """Take back one step, however far it got. Returns False if its file was edited since.

        It goes by what is at the path, since the staged and the old file may have been cleaned away.
        """
        path, old, new = step.change
        target = self._root / path
        had_not_begun = os.path.lexists(self._root / step.staged) and not os.path.lexists(self._root / step.aside)
        if had_not_begun:
            if not old:
                self._prune(path, standing)
            return True
        if disk.through_link(self._root, path):
            return not old
        if found := entry_on_disk(self._store, target):
            if found != new:
                return found == old
            target.unlink()
        if not old:
            self._prune(path, standing)
            return True
        return self._put_back(step, old, standing)

    def _put_back(self, step: Step, old: Entry, standing: Standing) -> bool:
        """Put the old file at its path again. Returns False if something else is in the way."""
        path = step.change.path
        target = self._root / path
        aside = self._root / step.aside
        if os.path.lexists(target):
            return False
        try:
            self._make_folders(reversed(folders_above(path)), standing)
        except NotADirectoryError:
            return False
        if not os.path.lexists(aside):
            draft = self._root / f"{step.stem}-again.old"
            disk.remove(draft)
            self._create(draft, old, standing.get(path))
            draft.rename(aside)  # only once it is whole
        aside.rename(target)
        return True

    def _tidy(self, plan: Plan) -> None:
        """Remove the staged and the old files, and then the journal."""
        for step in plan.steps:
            for leftover in (self._root / step.staged, self._root / step.aside):
                if os.path.lexists(leftover):
                    leftover.unlink()
        self._path.unlink()
