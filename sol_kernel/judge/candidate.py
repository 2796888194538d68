"""What is judged, and under which of the project's settings."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from sol_kernel.base.masking import Masker, text_of
from sol_kernel.domain.spec import Spec
from sol_kernel.workspace.store import Change, Store


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A change from one stored tree to another, and the task that it is meant to do."""

    base: str
    tree: str
    spec: Spec
    store: Store  # where the two trees are read

    @functools.cached_property
    def changes(self) -> list[Change]:
        return list(self.store.changes(self.base, self.tree))

    def base_text(self, path: str) -> str:
        """A file's text without the change; empty if there is no such file."""
        return text_of(self.store.contents(self.base, path) or b"")

    def text(self, path: str) -> str:
        """A file's text with the change; empty if there is no such file."""
        return text_of(self.store.contents(self.tree, path) or b"")


@dataclass(frozen=True, kw_only=True)
class JudgingTerms:
    protect: tuple[str, ...] = ()  # more files for the tamper gate
    tests: tuple[str, ...] = ()  # more files that count as tests
    masker: Masker
