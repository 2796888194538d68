"""Places in the work that a probe should question, and the edits that do so."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from sol_kernel.base.fence import one_line

_LONGEST_QUOTE = 100


class Edit(NamedTuple):
    """Replaces the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


@dataclass(frozen=True, kw_only=True)
class Suspect:
    """A line that may be why the tests pass, with the edits that would show it."""

    path: str
    text: str  # of the whole file
    line: int
    quote: str  # the text of that line
    edits: tuple[Edit, ...]

    @property
    def place(self) -> str:
        return place(self.path, self.line, self.quote)


def place(path: str, line: int, quote: str) -> str:
    """A finding's subject, `path:line: quote`. Model text."""
    quote = quote.strip()
    return f"{path}:{line}: {one_line(quote, _LONGEST_QUOTE)}" if quote else f"{path}:{line}"


def place_in(path: str, text: str, line: int) -> str:
    """The place of a line, quoted from its file's text."""
    return place(path, line, "".join(text.split("\n", line)[line - 1 : line]))


def places(suspects: Iterable[Suspect]) -> tuple[str, ...]:
    """One for each line that has a suspect."""
    by_line = {(suspect.path, suspect.line): suspect for suspect in suspects}
    return tuple(suspect.place for suspect in by_line.values())


def rewritten(suspects: Iterable[Suspect]) -> dict[str, str]:
    """Each file's text with the suspects' edits. An edit inside another one is left out."""
    edits: dict[tuple[str, str], set[Edit]] = {}
    for suspect in suspects:
        edits.setdefault((suspect.path, suspect.text), set()).update(suspect.edits)
    return {path: _applied(text, in_file) for (path, text), in_file in edits.items()}


def _applied(text: str, edits: Iterable[Edit]) -> str:
    pieces = []
    done = 0
    # Of edits that start together, an insertion comes first, and then the longest.
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end != edit.start, -edit.end)):
        if edit.start >= done:
            pieces += [text[done : edit.start], edit.text]
            done = edit.end
    return "".join([*pieces, text[done:]])
