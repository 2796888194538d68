"""Writes a change into the checkout, all or nothing.

New files are staged beside their targets, and old ones are renamed aside. So going back takes only renames,
which work on a full disk. If those files were cleaned away after a crash, the store has their bytes.
"""

from __future__ import annotations

import os
import secrets
import stat
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from sol_kernel.base import disk
from sol_kernel.base.value import Value
from sol_kernel.domain.trees import Attributes, Standing
from sol_kernel.workspace.attributes import apply_attributes, read_attributes
from sol_kernel.workspace.merge import Conflict
from sol_kernel.workspace.store import FOLDER, LINK, RUNNABLE, Change, Entry, Store

_RUN_BITS = 0o111
_READ_BITS = 0o444


class _Step(Value, frozen=True, kw_only=True):
    change: Change
    stem: str  # of the staged and the old file, in a folder that exists both before and after


class _Plan(Value, frozen=True, kw_only=True):
    token: str
    steps: tuple[_Step, ...]
    standing: Standing = {}


def _folders_above(path: str) -> list[str]:
    """Nearest first."""
    return [str(folder) for folder in Path(path).parents[:-1]]


def concerning(standing: Standing, paths: Iterable[str]) -> Standing:
    """The part of `standing` that a write of these paths touches."""
    changed = set(paths)
    near = changed.union(*map(_folders_above, changed))
    return {path: was for path, was in standing.items() if path in near or changed.intersection(_folders_above(path))}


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
        changes = sorted(self._store.changes(before, after), key=lambda change: change.new is not None)
        deleted = {change.path for change in changes if not change.new}
        if clashes := [change.path for change in changes if not self._fits(change, deleted)]:
            raise Conflict(clashes)
        token = secrets.token_hex(6)
        steps = (_Step(change=c, stem=self._stem(c.path, after, f".sol-{token}-{n}")) for n, c in enumerate(changes))
        plan = _Plan(token=token, steps=tuple(steps), standing=self._standing(changes))
        earlier = restore or {}
        inherited = self._inherited(changes, before, after, plan.standing) | earlier
        self._store.flush(before, after)
        disk.save(self._path, plan, durable=True)
        try:
            for step in plan.steps:
                self._stage(step, _attributes_for(step.change, plan.standing, inherited))
            for step in plan.steps:
                self._swap(step, inherited, keep=earlier)
            self._bring_back_folders(earlier)
            self._flush(changes)
            commit(token, plan.standing)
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

    def _stem(self, path: str, after: str, name: str) -> str:
        """As near its target as can be, so that a new file inherits what that folder gives."""
        for folder in _folders_above(path):
            entry = self._store.lookup(after, folder)
            if entry and entry.mode == FOLDER and self._is_folder(folder):
                return f"{folder}/{name}"
        return name

    def _is_folder(self, path: str) -> bool:
        target = self._root / path
        return target.is_dir() and not target.is_symlink() and not disk.through_link(self._root, path)

    def _entry(self, path: str) -> Entry | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            mode = os.lstat(self._root / path).st_mode
            if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                return self._store.put_file(self._root / path)
        return None

    def _fits(self, change: Change, deleted: set[str]) -> bool:
        """Whether the disk holds what the change expects. Ignored files are not in any tree, yet must survive."""
        target = self._root / change.path
        for folder in reversed(_folders_above(change.path)):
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

    def _standing(self, changes: list[Change]) -> Standing:
        paths = set()
        for change in changes:
            paths.update([change.path, *_folders_above(change.path)])
            if self._is_folder(change.path):  # a file takes its place, and that of the empty folders in it
                paths.update(os.path.relpath(folder, self._root) for folder, _, _ in os.walk(self._root / change.path))
        real = (path for path in sorted(paths) if not disk.through_link(self._root, path))
        return {path: found for path in real if (found := read_attributes(self._root / path))}

    def _inherited(self, changes: list[Change], before: str, after: str, standing: Standing) -> Standing:
        """What renamed files, and the folders that were renamed around them, take along to their new paths."""
        inherited: Standing = {}
        if all(change.old for change in changes) or all(change.new for change in changes):
            return inherited
        for new, old in self._store.renames(before, after).items():
            for new_path, old_path in zip([new, *_folders_above(new)], [old, *_folders_above(old)], strict=False):
                if old_path in standing and not self._store.lookup(after, old_path):
                    inherited[new_path] = standing[old_path]
        return inherited

    def _stage(self, step: _Step, attributes: Attributes | None) -> None:
        if step.change.new:
            self._create(self._root / f"{step.stem}.new", step.change.new, attributes)

    def _create(self, path: Path, entry: Entry, attributes: Attributes | None) -> None:
        self._store.write(entry, path, private=attributes is not None)
        if entry.mode != LINK:
            disk.flush(path)
            if attributes:
                apply_attributes(path, attributes)

    def _swap(self, step: _Step, folders: Standing, keep: Standing) -> None:
        path, old, new = step.change
        target = self._root / path
        if old:
            target.rename(self._root / f"{step.stem}.old")
            if self._entry(f"{step.stem}.old") != old:
                raise Conflict([path])  # saved in the last moment
        if not new:
            self._prune(path, keep)
            return
        if target.is_dir() and not target.is_symlink():
            for folder, _, _ in os.walk(target, topdown=False):
                os.rmdir(folder)
        elif os.path.lexists(target):
            raise Conflict([path])
        self._make_folders(reversed(_folders_above(path)), folders)
        (self._root / f"{step.stem}.new").rename(target)

    def _make_folders(self, folders: Iterable[str], known: Standing) -> None:
        """Make those that are missing, in this order, each as it stood if that is known."""
        for folder in folders:
            if not os.path.lexists(self._root / folder):
                (self._root / folder).mkdir()
                if folder in known and known[folder].is_folder:
                    apply_attributes(self._root / folder, known[folder])

    def _bring_back_folders(self, standing: Standing) -> None:
        for path in sorted(standing):
            parent = os.path.dirname(path)
            if standing[path].is_folder and (not parent or self._is_folder(parent)):
                self._make_folders([path], standing)

    def _prune(self, path: str, keep: Standing) -> None:
        """Remove the folders that a deleted file leaves empty, up to the first that `keep` holds."""
        with suppress(OSError):
            for folder in _folders_above(path):
                if (folder in keep and keep[folder].is_folder) or Path.cwd().is_relative_to(self._root / folder):
                    return
                with suppress(FileNotFoundError):
                    (self._root / folder).rmdir()

    def _flush(self, changes: list[Change]) -> None:
        """The renames must be on disk before the ledger says that they are."""
        for folder in {".", *(above for change in changes for above in _folders_above(change.path))}:
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                disk.flush(self._root / folder)

    def _roll_back(self, plan: _Plan) -> list[str]:
        """Returns the files that were edited since, which stay as they are."""
        edited = [step.change.path for step in reversed(plan.steps) if not self._take_back(step, plan.standing)]
        self._bring_back_folders(plan.standing)
        self._tidy(plan)
        return edited

    def _take_back(self, step: _Step, standing: Standing) -> bool:
        """Go by what is at the path, since the files beside it may be gone. Returns False if it was edited."""
        path, old, new = step.change
        target = self._root / path
        staged = self._root / f"{step.stem}.new"
        aside = self._root / f"{step.stem}.old"
        if os.path.lexists(staged) and not os.path.lexists(aside):  # this step had not begun
            if not old:
                self._prune(path, standing)
            return True
        if disk.through_link(self._root, path):
            return not old
        found = self._entry(path)
        if found and found == new:
            target.unlink()
        elif found:
            return found == old
        if not old:
            self._prune(path, standing)
            return True
        if os.path.lexists(target):
            return False
        try:
            self._make_folders(reversed(_folders_above(path)), standing)
        except NotADirectoryError:
            return False
        if not os.path.lexists(aside):
            disk.remove(draft := self._root / f"{step.stem}-again.old")
            self._create(draft, old, standing.get(path))
            draft.rename(aside)  # only once it is whole
        aside.rename(target)
        return True

    def _tidy(self, plan: _Plan) -> None:
        for step in plan.steps:
            for suffix in ("new", "old"):
                if os.path.lexists(leftover := self._root / f"{step.stem}.{suffix}"):
                    leftover.unlink()
        self._path.unlink()


def _attributes_for(change: Change, standing: Standing, inherited: Mapping[str, Attributes]) -> Attributes | None:
    """Those of the file that is replaced, else those that it had earlier or elsewhere. None for a new file."""
    earlier = inherited.get(change.path)
    if earlier and earlier.is_folder:
        earlier = None
    attributes = (standing.get(change.path) if change.old else None) or earlier
    if not attributes or not change.new:
        return None
    mode = attributes.mode
    runnable = change.new.mode == RUNNABLE
    if bool(mode & stat.S_IXUSR) == runnable:
        return attributes
    if earlier and bool(earlier.mode & stat.S_IXUSR) == runnable:
        run_bits = earlier.mode & _RUN_BITS
    else:
        run_bits = ((mode & _READ_BITS) >> 2 | stat.S_IXUSR) if runnable else 0  # whoever may read it may run it
    return replace(attributes, mode=mode & ~_RUN_BITS | run_bits)
