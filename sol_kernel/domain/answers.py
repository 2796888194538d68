"""The places that an answer cites, and what the kernel found there."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sol_kernel.base.codes import Word
from sol_kernel.base.value import Value

LONGEST_ANSWER = 200_000  # bytes


class AnswerState(Word):
    ANSWERED = "answered"
    UNFINISHED = "unfinished"  # the model failed or was stopped, so its text may be part of an answer, or an error
    EMPTY = "empty"  # it finished, and said nothing
    UNCHECKED = "unchecked"  # it answered, and the kernel failed while it checked the citations
    FORGOTTEN = "forgotten"


class Found(Word):
    """What stood at a cited place when the question was asked."""

    EXISTS = "exists"
    NO_FILE = "no-such-file"
    NO_LINE = "no-such-line"
    AMBIGUOUS = "ambiguous"  # several files have that name
    OUTSIDE = "outside-snapshot"  # beyond the project, ignored by git, or left out


class Citation(Value, frozen=True, kw_only=True):
    """One cited place. Its path and its excerpt are model text."""

    path: str  # from the project's root if the file was found, and otherwise as the model wrote it
    line: int | None = None  # None if only the file is cited
    last_line: int | None = None
    status: Found
    lines_in_file: int | None = None
    excerpt: str = ""  # the cited lines, numbered and masked

    @property
    def exists(self) -> bool:
        return self.status is Found.EXISTS

    def __str__(self) -> str:
        if self.line is None:
            return self.path
        if self.last_line == self.line:
            return f"{self.path}:{self.line}"
        return f"{self.path}:{self.line}-{self.last_line}"


@dataclass(frozen=True, kw_only=True)
class CitationCounts:
    total: int
    exist: int
    missing: int
    unchecked: int

    @classmethod
    def of(cls, citations: Sequence[Citation]) -> CitationCounts:
        found = Counter(citation.status for citation in citations)
        return cls(
            total=len(citations),
            exist=found[Found.EXISTS],
            missing=found[Found.NO_FILE] + found[Found.NO_LINE],
            unchecked=found[Found.AMBIGUOUS] + found[Found.OUTSIDE],
        )
