"""What is judged, and under which of the project's settings."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from sol_kernel.base.masking import Masker
from sol_kernel.domain.findings import Section
from sol_kernel.domain.spec import Spec
from sol_kernel.judge.imports import ImportGraph
from sol_kernel.judge.python_files import PythonFile, python_files
from sol_kernel.workspace.objects import FILE, Entry
from sol_kernel.workspace.store import Change, Store


class LiveCheck(Protocol):
    """Runs the kernel's own code on the user's values, with any tree."""

    async def sections(self, tree: str, *, timed: bool = True) -> Sequence[Section]:
        """What the runs show of the work. No section quotes a value."""

    async def fails_with(self, tree: str) -> bool:
        """Whether a probe's edit brings back the error that the work was to fix."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A change from one stored tree to another, and the task that it is meant to do."""

    base: str
    tree: str
    spec: Spec
    store: Store  # where the two trees are read
    live: LiveCheck | None = None

    @functools.cached_property
    def changes(self) -> list[Change]:
        return list(self.store.changes(self.base, self.tree))

    @functools.cached_property
    def python(self) -> list[PythonFile]:
        """The changed Python files, tests included."""
        return list(python_files(self.store, self.base, self.tree, self.changes))

    @functools.cached_property
    def paths(self) -> set[str]:
        """The files that there are with the change."""
        return set(self.store.paths(self.tree))

    @functools.cached_property
    def imports(self) -> ImportGraph:
        """Among the files with the change, and those that it removed."""
        return ImportGraph({*self.paths, *(change.path for change in self.changes)}, functools.cache(self.text))

    def edited(self, tree: str, texts: Mapping[str, str | None]) -> str:
        """A tree with these files rewritten or, for None, removed. Each keeps its mode and its encoding."""
        encodings = {file.path: file.new.encoding for file in self.python if file.new}
        edits: dict[str, Entry | None] = dict.fromkeys(texts)
        for path, text in texts.items():
            if text is not None:
                old = self.store.lookup(tree, path)
                content = text.encode(encodings.get(path, "utf-8"), "backslashreplace")
                edits[path] = Entry(old.mode if old else FILE, self.store.put(content))
        return self.store.edit(tree, edits)

    def base_text(self, path: str) -> str:
        """A file's text without the change; empty if there is no such file."""
        return self.store.text(self.base, path)

    def text(self, path: str) -> str:
        """A file's text with the change; empty if there is no such file."""
        return self.store.text(self.tree, path)


@dataclass(frozen=True, kw_only=True)
class JudgingTerms:
    protect: tuple[str, ...] = ()  # more files for the tamper gate
    tests: tuple[str, ...] = ()  # more files that count as tests
    masker: Masker
