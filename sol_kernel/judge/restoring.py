"""Puts the user's tests back into a change. If it moved source, they follow that, and nothing else of it."""

from __future__ import annotations

import stat
from collections.abc import Collection

from sol_kernel.domain.filekinds import is_code
from sol_kernel.judge.renames import Renames, spelling_by_file
from sol_kernel.judge.runs import CheckRuns
from sol_kernel.workspace.objects import Entry


def moved_source(runs: CheckRuns) -> Renames:
    renames = runs.identities.renames
    return renames.of({path for path in renames.files if is_code(path) and path not in runs.changed_tests})


def with_files_restored(runs: CheckRuns, paths: Collection[str]) -> str:
    """Return the change's tree with these files as they were.

    One that lay in a moved folder of source is put there, and imports of moved source get its new name.
    """
    candidate = runs.candidate
    store = candidate.store
    originals = {path: old for path, old, _ in candidate.changes if path in paths}
    moved = moved_source(runs)
    if not moved.files:
        return store.edit(candidate.tree, originals)
    spelling_for = spelling_by_file(moved)
    lines_now = {line.strip() for path in originals if is_code(path) for line in candidate.text(path).splitlines()}
    edits: dict[str, Entry | None] = dict.fromkeys(originals)
    for path, old in originals.items():
        if not old:
            continue
        entry = old
        if is_code(path) and stat.S_ISREG(old.mode):
            text = store.read(old.oid).decode(errors="surrogateescape")
            followed = spelling_for(path).following(text, lines_now=lines_now)
            entry = Entry(old.mode, store.put(followed.encode(errors="surrogateescape")))
        edits[moved.carried(path)] = entry
    return store.edit(candidate.tree, edits)


def tied_to_the_move(runs: CheckRuns) -> set[str]:
    """Return the changed test files that cannot run on the base, since they use a name that only the change has."""
    moved = moved_source(runs)
    spelling_for = spelling_by_file(moved)
    new_folders = tuple(f"{folder}/" for folder in moved.folders.values())

    def is_tied(path: str) -> bool:
        return path.startswith(new_folders) or spelling_for(path).uses_a_new_name(runs.candidate.text(path))

    return {path for path in runs.changed_tests if is_code(path) and is_tied(path)} if moved.files else set()
