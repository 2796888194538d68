"""Changes that the orchestrator makes to a candidate itself: dropping files, and editing a line."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sol_kernel.base import disk, globs
from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.fence import Fence, listed
from sol_kernel.base.refusal import Refusal, bad_input, nearest
from sol_kernel.base.secret_rules.hit import MASK
from sol_kernel.domain import events as ev
from sol_kernel.domain.filekinds import is_notebook
from sol_kernel.domain.record import Record
from sol_kernel.lifecycle.hidden_files import hidden_files
from sol_kernel.lifecycle.maskers import masker_of
from sol_kernel.lifecycle.rebase import require_files
from sol_kernel.workspace.objects import FOLDER, LINK, Entry
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.text_file import TextFile

_MOST_TOLD = 40


@dataclass(frozen=True, kw_only=True)
class LineEdit:
    path: str
    line: int  # of the candidate, from 1
    text: str | None  # None deletes the line

    @property
    def digest(self) -> str:
        return disk.digest((self.path, self.line, self.text))


def was_dropped(record: Record, pattern: str) -> bool:
    return any(globs.matches(path, pattern) for revision in record.revisions for path in revision.dropped)


def was_edited(record: Record, edit: LineEdit) -> bool:
    return any(revision.edit == edit.digest for revision in record.revisions)


def dropping(store: Store, record: Record, patterns: Sequence[str], *, replay: bool) -> ev.Revised | None:
    """The event that takes these files back to the base. Raises a Refusal if a pattern covers no changed file.

    With `replay`, one that was dropped before is passed over. Returns None if that leaves nothing to drop.
    """
    in_the_base = {change.path: change.old for change in store.changes(record.base, record.tree)}
    chosen: set[str] = set()
    for pattern in patterns:
        is_a_name = pattern in in_the_base and globs.is_glob(pattern)  # a file's name may hold a `*`
        covered = [pattern] if is_a_name else [path for path in in_the_base if globs.matches(path, pattern)]
        chosen.update(covered)
        if covered or (replay and was_dropped(record, pattern)):
            continue
        if was_dropped(record, pattern):
            raise bad_input(f"{pattern!r} was already dropped.", "Leave it out.")
        raise _not_among(record, f"The change does not touch {pattern!r}.", pattern, in_the_base)
    if not chosen:
        return None
    for new_path, old_path in store.renames(record.base, record.tree).items():
        if new_path in chosen or old_path in chosen:
            chosen.update((new_path, old_path))
    tree = store.edit(record.tree, {path: in_the_base[path] for path in chosen})
    store.flush(record.tree, tree)
    mask = masker_of(record).mask
    dropped = tuple(mask(change.path) for change in store.changes(record.tree, tree))
    return ev.Revised(episode=record.id, round=len(record.rounds), before=record.tree, tree=tree, dropped=dropped)


def editing(store: Store, record: Record, edit: LineEdit) -> ev.Revised | None:
    """The event that makes this edit, or None if the line already reads so. Raises a Refusal if it cannot be made."""
    entry, file = _editable(store, record, edit.path)
    if edit.text and MASK in edit.text and MASK not in file.text:
        raise bad_input(f"The text holds {MASK}, which only stands for a secret.", "Write the line without it.")
    edited = Entry(entry.mode, store.put(file.with_line(edit.line, edit.text)))
    if edited == entry:
        return None
    tree = store.edit(record.tree, {edit.path: edited})
    store.flush(record.tree, tree)
    return ev.Revised(
        episode=record.id,
        round=len(record.rounds),
        before=record.tree,
        tree=tree,
        edited=masker_of(record).mask(edit.path),
        line=edit.line,
        edit=edit.digest,
    )


def line_of(store: Store, record: Record, path: str, number: int) -> str:
    """A line of the candidate, without its end. Raises a Refusal if it cannot be edited, or holds a secret."""
    _, file = _editable(store, record, path)
    line = file.line(number)
    start = file.offset_of(number)
    if masker_of(record).mask_part(file.text, start, start + len(line)) != line:
        raise bad_input(f"Line {number} holds a secret, so it is not shown.", Advice("Replace all of it, with {edit}."))
    return line


def _editable(store: Store, record: Record, path: str) -> tuple[Entry, TextFile]:
    # These refusals do not name the file: a model may have chosen its name.
    require_files(record)
    entry = store.lookup(record.tree, path)
    is_changed = entry != store.lookup(record.base, path)
    if not entry or entry.mode == FOLDER:
        changed = [change.path for change in store.changes(record.base, record.tree) if change.new]
        raise _not_among(record, "The candidate has no such file.", path, changed)
    if not is_changed and (not globs.covered(path, record.spec.owns) or path in hidden_files(store, record)):
        raise bad_input("That file is not part of the change, nor the task's to change.", "Edit it in your checkout.")
    if entry.mode == LINK:
        raise bad_input("That file is a symbolic link, and has no lines.", "Drop it, or send a correction.")
    if is_notebook(path):
        raise bad_input("That file is a notebook, whose lines are JSON.", "Drop it, or send a correction.")
    return entry, TextFile(path, store.read(entry.oid))


def _not_among(record: Record, problem: str, typed: str, paths: Iterable[str]) -> Refusal:
    hint = masker_of(record).mask(nearest(typed, paths))
    return Refusal(RefusalCode.BAD_INPUT, problem, "Name a file that it changes.", Fence().around(hint))


def told_to_the_worker(store: Store, record: Record) -> str:
    """What the orchestrator did to the files that this round starts from. Empty if it did nothing."""
    revisions = record.rounds[-2].revisions if len(record.rounds) > 1 else record.opened.revisions
    if not revisions:
        return ""
    hidden = hidden_files(store, record)
    dropped = [path for revision in revisions for path in revision.dropped if path not in hidden]
    edited = [revision.place for revision in revisions if revision.edited and revision.edited not in hidden]
    parts = []
    if dropped:
        title = "The reviewer took back the earlier changes to these files. Do not make them again unless asked"
        parts.append(listed(title, dropped, _MOST_TOLD))
    if edited:
        title = "The reviewer edited these lines by hand. Read them again, and keep those edits unless asked"
        parts.append(listed(title, edited, _MOST_TOLD))
    return "\n\n".join(parts)
