"""The reply to a verdict, a cancellation or an undo."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from sol_kernel.base.advice import Voice
from sol_kernel.base.fence import Fence, listed, one_line
from sol_kernel.base.masking import Masker
from sol_kernel.base.wording import counted
from sol_kernel.display.advising import IN_A_KERNEL
from sol_kernel.domain.record import Record
from sol_kernel.domain.trees import EMPTY
from sol_kernel.judge.build_sources import BuildSources
from sol_kernel.live.trees import changes_the_cell
from sol_kernel.workspace.store import Store

_MOST_NAMED = 20
_MOST_RELOADS = 10
_CELL_SHIPPED = "The new code has not been run here. It is in episode.source, and a notebook gets it as a new cell."
_CELL_UNDONE = "Delete its cell yourself, and run the old code again."


@dataclass(frozen=True, repr=False, kw_only=True)
class Decided:
    """What a verdict or an undo did, and to which work."""

    summary: str
    stale_modules: tuple[str, ...] = ()  # already imported in this kernel, and changed on disk
    tasks: tuple[str, ...] = ()
    files: tuple[str, ...] = ()  # model text

    def __repr__(self) -> str:
        return self.render()

    def render(self, *, voice: Voice = Voice.API) -> str:
        """Text for a model, with its advice in that voice."""
        lines = [self.summary, *(f"task: {one_line(task)}" for task in self.tasks[:_MOST_NAMED])]
        if len(self.tasks) > _MOST_NAMED:
            lines.append(f"[... {len(self.tasks) - _MOST_NAMED} more tasks]")
        if self.stale_modules and voice in IN_A_KERNEL:
            reloads = "; ".join(
                f"importlib.reload(sys.modules[{name!a}])" for name in self.stale_modules[:_MOST_RELOADS]
            )
            lines += [
                f"This kernel still runs the old {', '.join(self.stale_modules)}. Restart it, or run:",
                f"  import importlib, sys; {reloads}",
                "and repeat any `from ... import` of them.",
            ]
        if self.files:
            lines.append(Fence().around(listed("files", self.files, _MOST_NAMED)))
        return "\n".join(lines)


def decided(summary: str, records: Sequence[Record]) -> Decided:
    """A reply that names the tasks and the files of these episodes."""
    tasks = dict.fromkeys(record.spec.task.strip() for record in records)
    files = {path for record in records if record.judgement for path in record.judgement.files}
    return Decided(summary=summary, tasks=tuple(tasks), files=tuple(sorted(files)))


def written(checkout: Path, store: Store, what: str, records: Sequence[Record]) -> Decided:
    """The reply to a ship or an undo, which also names the modules that this kernel must reload."""
    ships = [record.shipped for record in records if record.shipped]
    names = {change.path for ship in ships for change in store.changes(ship.before, ship.after)}
    paths = {str(checkout / name) for name in names}
    summary = f"{what}: {counted(len(paths), 'file')} written"
    if any(record.shipped and record.shipped.rechecked and record.landed for record in records):
        summary += ", merged with newer edits and checked again"
    summary += ". Nothing is staged or committed."
    if kept := sum(_dropped_but_in_place(record, store) for record in records):
        summary += f" Your checkout already had the changes to {counted(kept, 'dropped file')}, and keeps them."
    if any(_changes_source_of_a_build(record, store) for record in records):
        summary += " Your build output is from before this, so build again."
    if any(changes_the_cell(store, record) for record in records):
        of_the_cell = _CELL_SHIPPED if records[0].landed else _CELL_UNDONE
        summary = f"{summary} {of_the_cell}" if paths else f"{what}: no file written. {of_the_cell}"
    reply = decided(summary, records)
    files = {*reply.files, *map(Masker().mask, names)}  # with acceptance tests that were saved
    files -= {record.spec.cell_file for record in records}
    return dataclasses.replace(reply, files=tuple(sorted(files)), stale_modules=_modules_loaded_from(paths))


def _dropped_but_in_place(record: Record, store: Store) -> int:
    """How many dropped files the checkout has as the work had them, which happens when working files are judged."""
    if not record.shipped or record.undone or record.shipped.after == EMPTY:
        return 0
    drops = [revision for revision in record.own_revisions if revision.dropped]
    changes = [change for drop in drops for change in store.changes(drop.before, drop.tree)]
    after = record.shipped.after
    still_dropped = [change for change in changes if store.lookup(record.tree, change.path) == change.new]
    return len([change for change in still_dropped if store.lookup(after, change.path) == change.old])


def _changes_source_of_a_build(record: Record, store: Store) -> bool:
    built = record.environment.built
    if not built or not record.shipped:
        return False
    before = record.shipped.before
    after = record.shipped.after

    def text(path: str) -> str:
        return store.text(after, path)

    sources = BuildSources(built.outputs, set(store.paths(before)), text)
    return any(list(sources.made_from(change.path)) for change in store.changes(before, after))


def _modules_loaded_from(paths: Collection[str]) -> tuple[str, ...]:
    file_names = tuple({os.path.basename(path) for path in paths})
    stale = []
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType):  # a cffi library passes `isinstance`, and has no dictionary
            # Not getattr: a lazy module would load itself.
            file = object.__getattribute__(module, "__dict__").get("__file__")
            if isinstance(file, str) and file.endswith(file_names) and os.path.realpath(file) in paths:
                stale.append(name)
    return tuple(sorted(stale))
