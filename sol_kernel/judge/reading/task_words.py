"""What a task's own words call for."""

from __future__ import annotations

import re

from sol_kernel.domain.spec import Spec

_NO_TASK = "(no task was given)"
_END_OF_A_CLAUSE = re.compile(r"[.!?;](?:\s|$)|\n\s*\n|\n\s*[-*] |,? but |,? and (?=keep|leave)")
_FORBIDS = re.compile(r"(?:\bnot|n't|\bnever|\bwithout|\bno|\bnothing)\s+(?:\w+\s+){0,2}$", re.IGNORECASE)
_KEEPS = re.compile(
    r"\b(?:keep|stay|leave|preserve|remain|still|unchanged|untouched|never|do not|don't|must not)", re.IGNORECASE
)
_FARTHEST_NEGATION = 60  # characters before the verb


class TaskWords:
    def __init__(self, spec: Spec) -> None:
        parts = [spec.task, *spec.constraints, *spec.interfaces]
        self.text = "\n\n".join(part for part in parts if part != _NO_TASK).strip()

    def mentions(self, word: str) -> bool:
        return has_word(self.text, word)

    def discusses(self, name: str) -> bool:
        """Whether it names this code, as code, other than to say that it must stay."""
        word = re.escape(name)
        looks_like_code = "_" in name or not name.islower()
        as_code = re.compile(rf"\b{word}\b" if looks_like_code else rf"\b{word}[(`]|\w\.{word}\b")
        clauses = [clause for clause in _END_OF_A_CLAUSE.split(self.text) if as_code.search(clause)]
        return bool(clauses) and not any(map(_KEEPS.search, clauses))

    def asking(self, verbs: re.Pattern[str]) -> list[str]:
        """The clauses that hold one of these verbs, and do not forbid it."""
        return [clause for clause in _END_OF_A_CLAUSE.split(self.text) if _asks(clause, verbs)]


def has_word(text: str, word: str) -> bool:
    """In any letter case, and not as a part of a longer word or number."""
    return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE))


def _asks(clause: str, verbs: re.Pattern[str]) -> bool:
    starts = (verb.start() for verb in verbs.finditer(clause))
    return any(not _FORBIDS.search(clause, max(0, start - _FARTHEST_NEGATION), start) for start in starts)
