"""Gives the reader of a change what its judgement does not hold: whole files, earlier rounds, and steps."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.base.masking import text_of
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import bad_input
from sol_kernel.display.diff_files import FileDiff
from sol_kernel.domain.record import Record
from sol_kernel.domain.steps import Step
from sol_kernel.domain.trees import EMPTY
from sol_kernel.judge.description import patch_text
from sol_kernel.ledger.transcripts import read_steps
from sol_kernel.lifecycle.maskers import masker_of
from sol_kernel.lifecycle.registry import services_for
from sol_kernel.lifecycle.services import Services
from sol_kernel.workspace.objects import file_or_none
from sol_kernel.workspace.store import MAX_PATCH, StoreDamaged

_VERSION = re.compile(r"(?P<episode>.+)-\d+-(?P<tree>[0-9a-f]{40,64})")


@dataclass(frozen=True, kw_only=True)
class StoredSources:
    record: Record
    places: Places

    @property
    def _services(self) -> Services:
        return services_for(Path(self.record.checkout), self.places)

    def new_text(self, path: str) -> str | None:
        try:
            data = self._services.store.contents(self.record.tree, path)
        except StoreDamaged:
            return None
        if data is None or b"\0" in data or len(data) > MAX_PATCH:
            return None
        return masker_of(self.record).mask(text_of(data))

    def patch_since(self, version: str | None) -> str | None:
        try:
            earlier = self.record.previous_tree if version is None else self._tree_of(version)
            return self._patch(earlier, self.record.tree) if earlier else None
        except StoreDamaged:
            return None

    def stored_files(self) -> Sequence[FileDiff]:
        try:
            patch = self._services.store.patch(self.record.base, self.record.tree)
        except StoreDamaged:
            return []
        mask = masker_of(self.record).mask
        files = []
        for path, counts in patch.lines.items():
            added, removed = counts or (0, 0)
            old_path = patch.renames.get(path, path)
            files.append(
                FileDiff(path=mask(path), old_path=mask(old_path), added=added, removed=removed, is_stored=False)
            )
        return files

    def patch_of(self, file: FileDiff) -> str:
        store = self._services.store
        try:
            old = store.edit(EMPTY, {file.old_path: file_or_none(store.lookup(self.record.base, file.old_path))})
            new = store.edit(EMPTY, {file.path: file_or_none(store.lookup(self.record.tree, file.path))})
            return self._patch(old, new)
        except StoreDamaged:
            return ""

    def _patch(self, old: str, new: str) -> str:
        return patch_text(self._services.store.patch(old, new), masker_of(self.record))

    def _tree_of(self, version: str) -> str | None:
        """None for an episode that was forgotten."""
        named = _VERSION.fullmatch(version)
        task = {record.id: record for record in self._services.ledger.task_of(self.record.id)}
        if not named or named["episode"] not in task:
            raise bad_input("That is no version of this task.", "Pass an earlier `record.version`.")
        earlier = task[named["episode"]]
        return None if earlier.forgotten else self._on_this_base(earlier, named["tree"])

    def _on_this_base(self, earlier: Record, tree: str) -> str:
        """The earlier work, without what the user has changed in other files between the two episodes."""
        if any(carried.tree == tree for carried in self.record.opened.carried):
            return self.record.opened.start
        if earlier.base == self.record.base:
            return tree
        store = self._services.store
        return store.edit(self.record.base, {change.path: change.new for change in store.changes(earlier.base, tree)})

    def steps(self) -> Sequence[Step]:
        return [] if self.record.forgotten else read_steps(self.places, self.record.id)
