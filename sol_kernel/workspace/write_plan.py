"""Plans a write into the checkout: its steps, whether the disk allows them, and who may use each new file."""

from __future__ import annotations

import os
import secrets
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from sol_kernel.base import disk
from sol_kernel.base.disk import folders_above
from sol_kernel.base.value import Value
from sol_kernel.domain.trees import Attributes, Standing
from sol_kernel.workspace.attributes import read_attributes
from sol_kernel.workspace.merge import Conflict, is_notebook, merge_file
from sol_kernel.workspace.objects import FOLDER, RUNNABLE, Entry
from sol_kernel.workspace.store import Change, Store

_RUN_BITS = 0o111
_READ_BITS = 0o444
_READ_TO_RUN_SHIFT = 2


class Step(Value, frozen=True, kw_only=True):
    change: Change
    stem: str  # of the staged and the old file, in a folder that exists both before and after

    @property
    def staged(self) -> str:
        """Where the new file waits."""
        return f"{self.stem}.new"

    @property
    def aside(self) -> str:
        """Where the old file is kept until the write is recorded."""
        return f"{self.stem}.old"


class Plan(Value, frozen=True, kw_only=True):
    """Stored as journal.json while the write is under way."""

    token: str
    steps: tuple[Step, ...]
    standing: Standing = {}


def plan_write(root: Path, store: Store, *, before: str, after: str) -> Plan:
    """Return the steps from one tree to the other, deletions first. Raises Conflict if the disk does not allow them."""
    changes = sorted(store.changes(before, after), key=lambda change: change.new is not None)
    deleted = {change.path for change in changes if not change.new}
    if clashes := [change.path for change in changes if not _fits(root, store, change, deleted)]:
        raise Conflict(clashes)
    token = secrets.token_hex(6)
    steps = []
    for number, change in enumerate(changes):
        folder = _staging_folder(root, store, path=change.path, after=after)
        steps.append(Step(change=change, stem=os.path.join(folder, f".sol-{token}-{number}")))
    return Plan(token=token, steps=tuple(steps), standing=_standing(root, changes))


def undoing(root: Path, store: Store, *, before: str, after: str) -> tuple[str, str]:
    """Return the trees to write from and to, in order to take back a write from `before` to `after`.

    A notebook that was run or edited since keeps that. Any other edit is left for `plan_write` to find.
    """
    on_disk: dict[str, Entry | None] = {}
    restored: dict[str, Entry | None] = {}
    for path, earlier, written in store.changes(before, after):
        if not is_notebook(path) or disk.through_link(root, path):
            continue
        now = entry_on_disk(store, root / path)
        if merged := merge_file(store, path, old=written, mine=now, new=earlier, restoring=True):
            on_disk[path] = now
            restored[path] = merged
    return store.edit(after, on_disk), store.edit(before, restored)


def entry_on_disk(store: Store, path: Path) -> Entry | None:
    """Store the file or link at the path, and return its entry. None if neither is there."""
    with suppress(FileNotFoundError, NotADirectoryError):
        mode = os.lstat(path).st_mode
        if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
            return store.put_file(path)
    return None


def is_folder(path: Path) -> bool:
    """Return whether a folder is at the path, and not a link to one."""
    return path.is_dir() and not path.is_symlink()


def is_own_folder(root: Path, path: str) -> bool:
    """Return whether a folder is at the path, with no link on the way to it."""
    return is_folder(root / path) and not disk.through_link(root, path)


def _staging_folder(root: Path, store: Store, *, path: str, after: str) -> str:
    """Return the nearest folder that outlasts the write, so that a new file inherits what that folder gives."""
    for folder in folders_above(path):
        entry = store.lookup(after, folder)
        if entry and entry.mode == FOLDER and is_own_folder(root, folder):
            return folder
    return ""


def _fits(root: Path, store: Store, change: Change, deleted: set[str]) -> bool:
    """Return whether the disk holds what the change expects. Ignored files are not in any tree, yet must survive."""
    target = root / change.path
    for folder in reversed(folders_above(change.path)):
        if folder in deleted:
            return True
        if os.path.lexists(root / folder) and not is_folder(root / folder):
            return False
    if change.old:
        return entry_on_disk(store, target) == change.old
    if is_folder(target):
        files = (path for path in target.rglob("*") if not is_folder(path))
        return all(file.relative_to(root).as_posix() in deleted for file in files)
    if not os.path.lexists(target):
        return True
    # On a file system that ignores case, a rename of `a` to `A` finds `a` here.
    namesakes = (gone for gone in deleted if gone.casefold() == change.path.casefold())
    return any(os.path.samefile(root / gone, target) for gone in namesakes)


def _standing(root: Path, changes: Iterable[Change]) -> Standing:
    """Return the attributes of each file and folder that the changes touch."""
    paths = set()
    for change in changes:
        paths.add(change.path)
        paths.update(folders_above(change.path))
        if is_own_folder(root, change.path):  # a file takes its place, and that of the empty folders in it
            paths.update(os.path.relpath(folder, root) for folder, _, _ in os.walk(root / change.path))
    standing = {}
    for path in sorted(paths):
        if disk.through_link(root, path):
            continue
        if attributes := read_attributes(root / path):
            standing[path] = attributes
    return standing


def carried_by_renames(store: Store, plan: Plan, *, before: str, after: str) -> Standing:
    """Return what renamed files, and the folders that were renamed around them, take along to their new paths."""
    adds = any(not step.change.old for step in plan.steps)
    deletes = any(not step.change.new for step in plan.steps)
    if not (adds and deletes):
        return {}
    carried = {}
    for new, old in store.renames(before, after).items():
        new_paths = [new, *folders_above(new)]
        old_paths = [old, *folders_above(old)]
        for new_path, old_path in zip(new_paths, old_paths, strict=False):
            if old_path in plan.standing and not store.lookup(after, old_path):
                carried[new_path] = plan.standing[old_path]
    return carried


def attributes_for(change: Change, *, standing: Standing, inherited: Standing) -> Attributes | None:
    """Return those of the file that is replaced, else those that it had earlier or elsewhere. None for a new file."""
    if not change.new:
        return None
    earlier = inherited.get(change.path)
    if earlier and earlier.is_folder:
        earlier = None
    replaced = standing.get(change.path) if change.old else None
    attributes = replaced or earlier
    if not attributes:
        return None

    runnable = change.new.mode == RUNNABLE
    if _is_runnable(attributes) == runnable:
        return attributes
    if earlier and _is_runnable(earlier) == runnable:
        run_bits = earlier.mode & _RUN_BITS
    elif runnable:  # whoever may read it may run it
        run_bits = stat.S_IXUSR | ((attributes.mode & _READ_BITS) >> _READ_TO_RUN_SHIFT)
    else:
        run_bits = 0
    return replace(attributes, mode=(attributes.mode & ~_RUN_BITS) | run_bits)


def _is_runnable(attributes: Attributes) -> bool:
    return bool(attributes.mode & stat.S_IXUSR)
