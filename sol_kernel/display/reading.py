"""Reads one round's change: the part of its card that shows it, and the fragments that are loaded on demand."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol

from sol_kernel.base.fence import harmless
from sol_kernel.base.refusal import bad_input
from sol_kernel.display import markup as m
from sol_kernel.display.attention import Attention
from sol_kernel.display.diff_files import USUAL_CONTEXT, FileDiff, Line, files_of, with_context
from sol_kernel.display.diff_marks import marks_of
from sol_kernel.display.diff_rows import Rows
from sol_kernel.display.diffs import WHOLE, Drawing, changed_among, diff_html, not_shown, page_of
from sol_kernel.display.transcript import steps_html
from sol_kernel.domain.evidence import Evidence
from sol_kernel.domain.steps import Step

PAGE_LINES = 2000
_PAGE_ROOM = 2_000_000  # bytes
_TOO_SHORT_TO_BE_CUT = 1_000_000  # characters of a patch
_SHARE_FOR_THE_LEAD = 0.4


class Sources(Protocol):
    """What the ledger and the store know beyond the judgement. All text comes masked."""

    def new_text(self, path: str) -> str | None:
        """The file as the change leaves it. None if it is not a file there, or is no longer stored."""

    def patch_since(self, version: str | None) -> str | None:
        """From that version, or the round before. None if that work is no longer stored.

        Raises a Refusal if it is no version of this task.
        """

    def stored_files(self) -> Sequence[FileDiff]:
        """Each file of the change with its size, and no body. Empty if the work is no longer stored."""

    def patch_of(self, file: FileDiff) -> str:
        """The patch of that file alone. Empty if the work is no longer stored."""

    def steps(self) -> Sequence[Step]: ...


class Reader:
    """Its HTML is model text, escaped, and belongs inside the card's frame."""

    def __init__(self, evidence: Evidence, sources: Sources) -> None:
        judgement = evidence.judgement
        self.files: Sequence[FileDiff] = files_of(judgement.patch, judgement.cells)
        self._evidence = evidence
        self._sources = sources
        if len(judgement.patch) > _TOO_SHORT_TO_BE_CUT:
            self.files = self._with_files_beyond_the_cut()
        # A title in the page has its invisible characters spelled out.
        self._by_path = {harmless(file.path): file for file in self.files} | {file.path: file for file in self.files}
        # Marks count lines of the file, which are not those of a notebook's cells.
        self._marks = marks_of(judgement, {file.path for file in self.files if not file.by_cells})

    def _with_files_beyond_the_cut(self) -> list[FileDiff]:
        """A judgement keeps only the start of a very long patch."""
        files = {file.path: file for file in self.files}
        signals = self._evidence.judgement.signals
        changed = signals.source_added + signals.source_removed + signals.test_added + signals.test_removed
        if sum(file.changed for file in self.files) != changed:
            for file in self._sources.stored_files():
                kept = files.get(file.path)
                if not kept or (kept.changed < file.changed and not kept.by_cells):
                    files[file.path] = file
        return list(files.values())

    def _loaded(self, file: FileDiff) -> FileDiff:
        if file.is_stored:
            return file
        loaded = files_of(self._sources.patch_of(file))
        return replace(loaded[0], added=file.added, removed=file.removed) if loaded else file

    @cached_property
    def _attention(self) -> Attention:
        return Attention(self._evidence, self.files, self._marks)

    @property
    def changed_assertions(self) -> list[str]:
        """The test files in which an old assertion changed or went, or whose other edits make old tests pass."""
        excerpts = [*self._attention.assertions, *self._attention.test_edits]
        return list(dict.fromkeys(excerpt.path for excerpt in excerpts))

    def change_html(self, room: float) -> m.Html:
        """What needs the eye, and then the files, in about `room` bytes of a saved notebook."""
        lead = self._attention.html(room * _SHARE_FOR_THE_LEAD)
        files = list(map(self._loaded, self.files)) if room == WHOLE else self.files
        return m.join([lead, Drawing(files, self._marks).html(room - m.saved_size(lead))])

    def file_html(
        self, path: str, *, split: bool = False, context: int | None = USUAL_CONTEXT, start: int = 0
    ) -> m.Html:
        """A page of one file's rows. If more follow, it ends in a `sol-more` whose title is the next `start`.

        A `context` of None gives the whole file. Raises a Refusal if the change has no such file.
        """
        file = self._by_path.get(path)
        if not file:
            raise bad_input("The change has no such file.", "Take a path from reader.files.")
        if start < 0 or (context or 0) < 0:
            raise bad_input("start and context cannot be negative.", "Count from 0.")
        lines = self._lines(self._loaded(file), context)[start:]
        rows = Rows(file.path, lines[:PAGE_LINES], self._marks.get(file.path))
        page = page_of(rows.split() if split else rows.unified(), room=_PAGE_ROOM, at_least_one=True)
        rest = lines[page.lines :]
        return m.join([page.html, m.more(not_shown(changed_among(rest)), start + page.lines) if rest else ""])

    def _lines(self, file: FileDiff, context: int | None) -> list[Line]:
        is_all_there = file.by_cells or file.status in ("new", "deleted", "replaced")
        if context == USUAL_CONTEXT or is_all_there:
            return file.lines
        text = self._sources.new_text(file.path)
        return file.lines if text is None else with_context(file, text, context)

    def since_html(self, version: str) -> m.Html:
        """The diff from an earlier `record.version` of this task. Raises a Refusal for any other version."""
        patch = self._sources.patch_since(version)
        if patch is None:
            return m.div("That round's work is no longer stored.", style=m.FAINT)
        return diff_html(patch, room=_PAGE_ROOM) if patch else m.div("No file differs.", style=m.FAINT)

    def patch_since_last(self) -> str | None:
        """The patch from the round before, not escaped. None if there was none, or it is no longer stored."""
        return self._sources.patch_since(None)

    def steps_html(self) -> m.Html:
        """All that the worker said and did."""
        return steps_html(self._sources.steps(), room=WHOLE)
