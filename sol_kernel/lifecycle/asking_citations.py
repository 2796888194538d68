"""Checks each place that an answer cites against the snapshot that the model read."""

from __future__ import annotations

import functools
import os
import posixpath
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from sol_kernel.base.masking import Masker
from sol_kernel.domain.answers import Citation, Found
from sol_kernel.lifecycle.asking_mentions import Mention, mentions_in
from sol_kernel.lifecycle.asking_names import FileNames
from sol_kernel.workers.builtin.files import TextFile
from sol_kernel.workers.builtin.reading import numbered
from sol_kernel.workspace.objects import LINK
from sol_kernel.workspace.store import Store

_MOST_EXCERPTS = 50
_EXCERPT_CHARACTERS = 2000
_MOST_LINKS_FOLLOWED = 8


class CitationChecker:
    """Reads only the store, so a cited path never opens a file of the machine."""

    def __init__(self, store: Store, tree: str, *, checkout: Path, workspace: Path, masker: Masker) -> None:
        self._store = store
        self._tree = tree
        self._checkout = checkout
        self._masker = masker
        self._names = FileNames(store.paths(tree), roots=(str(checkout), str(workspace)))
        self._lines_in = functools.cache(self._count_lines)

    def citations_in(self, text: str) -> tuple[Citation, ...]:
        """Each distinct place, in order. A file is not counted by itself if lines of it are cited too."""
        mentions = mentions_in(text, self._names)
        meant = self._files_meant({mention.path for mention in mentions})
        citations = list(dict.fromkeys(self._checked(mention, meant[mention.path]) for mention in mentions))
        with_lines = {citation.path for citation in citations if citation.line is not None}
        distinct = [citation for citation in citations if citation.line is not None or citation.path not in with_lines]
        shown = [citation for citation in distinct if citation.exists and citation.line][:_MOST_EXCERPTS]
        excerpts = {citation: self._excerpt(citation) for citation in shown}
        return tuple(replace(citation, excerpt=excerpts.get(citation, "")) for citation in distinct)

    def _files_meant(self, written: Iterable[str]) -> dict[str, Sequence[str]]:
        """Of several files with one name, the answer means the one that it spells out elsewhere, if only one."""
        matches = {path: self._names.matching(path) for path in written}
        spelled_out = {files[0] for files in matches.values() if len(files) == 1}
        return {path: [file for file in files if file in spelled_out] or files for path, files in matches.items()}

    def _checked(self, mention: Mention, files: Sequence[str]) -> Citation:
        cited = Citation(path=mention.path, line=mention.line, last_line=mention.last_line, status=Found.EXISTS)
        if len(files) > 1:
            return cited if mention.line is None else replace(cited, status=Found.AMBIGUOUS)
        path = files[0] if files else self._names.from_the_root(mention.path)
        target = path and self._behind_links(path)
        if not path or not target:
            return replace(cited, status=Found.OUTSIDE)
        if target not in self._names.paths:
            is_left_out = os.path.isfile(self._checkout / target)
            return replace(cited, status=Found.OUTSIDE if is_left_out else Found.NO_FILE)
        if mention.line is None or mention.last_line is None:
            return replace(cited, path=path)
        lines = self._lines_in(target)
        status = Found.EXISTS if 1 <= mention.line <= mention.last_line <= lines else Found.NO_LINE
        return replace(cited, path=path, status=status, lines_in_file=lines)

    def _behind_links(self, path: str) -> str | None:
        """The path with no link in it. None if a link leads out of the project, or round in a circle."""
        for _ in range(_MOST_LINKS_FOLLOWED):
            followed = self._past_the_first_link(path)
            if followed == path:
                return path
            inside = self._names.from_the_root(followed)
            if inside is None:
                return None
            path = inside
        return None

    def _past_the_first_link(self, path: str) -> str:
        parts = path.split("/")
        for length in range(1, len(parts) + 1):
            entry = self._store.lookup(self._tree, "/".join(parts[:length]))
            if not entry:
                break
            if entry.mode == LINK:
                target = os.fsdecode(self._store.read(entry.oid))
                return posixpath.join(".", *parts[: length - 1], target, *parts[length:])
        return path

    def _text_of(self, path: str) -> str:
        return TextFile.of(self._store.contents(self._tree, path) or b"").text

    def _count_lines(self, path: str) -> int:
        text = self._text_of(path)
        return text.removesuffix("\n").count("\n") + 1 if text else 0

    def _excerpt(self, citation: Citation) -> str:
        """Empty for a binary file."""
        assert citation.line and citation.last_line
        text = self._text_of(self._behind_links(citation.path) or citation.path)
        if "\0" in text:
            return ""
        wanted = range(citation.line, citation.last_line + 1)
        lines = numbered(text, wanted, self._masker, room=_EXCERPT_CHARACTERS)
        if len(lines) < len(wanted):
            lines.append(f"[... {len(wanted) - len(lines):,} more]")
        return "\n".join(lines)
