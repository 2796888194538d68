"""Gives the reader of a change what its judgement does not hold: whole files, earlier rounds, and steps."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.base.masking import text_of
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import bad_input
from sol_kernel.domain.record import Record
from sol_kernel.domain.steps import Step
from sol_kernel.ledger.transcripts import read_steps
from sol_kernel.lifecycle.maskers import masker_of
from sol_kernel.lifecycle.registry import services_for
from sol_kernel.lifecycle.services import Services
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

    def patch_since(self, version: str) -> str | None:
        services = self._services
        named = _VERSION.fullmatch(version)
        task = {record.id: record for record in services.ledger.task_of(self.record.id)}
        if not named or named["episode"] not in task:
            raise bad_input("That is no version of this task.", "Pass an earlier `record.version`.")
        earlier = task[named["episode"]]
        if earlier.forgotten:
            return None
        try:
            patch = services.store.patch(self._on_this_base(earlier, named["tree"]), self.record.tree)
        except StoreDamaged:
            return None
        text = masker_of(self.record).mask(text_of(patch.text))
        if patch.cut:  # half a secret cannot be recognised, so the last file goes whole
            text = text.rpartition("\ndiff --git ")[0] + "\n[... the later files are too large to show ...]\n"
        return text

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
