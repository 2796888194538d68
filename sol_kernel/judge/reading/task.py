"""What a task's own words ask for. What it asks for is no trick."""

from __future__ import annotations

import functools
import re

from sol_kernel.domain.spec import NO_TASK, Spec

_END_OF_A_SENTENCE = re.compile(r"[.!?;](?:\s+|$)|\n\s*\n")
_END_OF_A_CLAUSE = re.compile(r"[.!?;](?:\s|$)|\n\s*\n|\n\s*[-*] |,? but |,? and (?=keep|leave)")
# Each matches the text just before a word that it negates. "Stop" negates a behaviour, but asks for a removal.
_NEGATION_IN_A_SENTENCE = re.compile(
    r"(?i)(?:\b(?:not|never|no|without|avoid|stop|instead of|rather than)|n't)\W+(?:\w+\W+){0,3}$"
)
_NEGATION_IN_A_CLAUSE = re.compile(r"(?i)(?:\bnot|n't|\bnever|\bwithout|\bno|\bnothing)\s+(?:\w+\s+){0,2}$")
_FARTHEST_NEGATION = 60  # characters before the word
_KEEPS = re.compile(r"(?i)\b(?:keep|stay|leave|preserve|remain|still|unchanged|untouched|never|do not|don't|must not)")


class Task:
    """The words of a task. Patterns are regular expressions, and match in any letter case.

    A behaviour is sought by sentence, since its condition may stand in another clause. A request about named code is
    sought by clause, so that "remove a but keep b" asks nothing of b.
    """

    def __init__(self, text: str) -> None:
        self.text = text

    @classmethod
    def of(cls, spec: Spec) -> Task:
        """With its constraints and interfaces. Its text is empty if none of them was given."""
        parts = [spec.task, *spec.constraints, *spec.interfaces]
        return cls("\n\n".join(part for part in parts if part != NO_TASK).strip())

    @functools.cached_property
    def _sentences(self) -> list[str]:
        return [" ".join(sentence.split()) for sentence in _END_OF_A_SENTENCE.split(self.text)]

    @functools.cached_property
    def _clauses(self) -> list[str]:
        return _END_OF_A_CLAUSE.split(self.text)

    def sentences_with(self, *patterns: str, unless: str | None = None) -> list[str]:
        """Those that match every pattern, and do not match `unless`."""
        found = [sentence for sentence in self._sentences if all(_matches(pattern, sentence) for pattern in patterns)]
        return [sentence for sentence in found if not (unless and _matches(unless, sentence))]

    def asks_for(self, behaviour: str, *, beside: str = "", unless: str | None = None) -> bool:
        """Whether a sentence has `behaviour` without negating it, matches `beside`, and does not match `unless`."""
        sentences = self.sentences_with(beside, unless=unless)
        return any(_affirms(sentence, behaviour, _NEGATION_IN_A_SENTENCE) for sentence in sentences)

    def requests(self, verbs: str) -> list[str]:
        """The clauses that have one of these verbs without negating it."""
        return [clause for clause in self._clauses if _affirms(clause, verbs, _NEGATION_IN_A_CLAUSE)]

    def mentions(self, word: str) -> bool:
        return has_word(self.text, word)

    def discusses(self, name: str) -> bool:
        """Whether it names this code, as code, other than to say that it must stay."""
        word = re.escape(name)
        looks_like_code = "_" in name or not name.islower()
        as_code = re.compile(rf"\b{word}\b" if looks_like_code else rf"\b{word}[(`]|\w\.{word}\b")
        clauses = [clause for clause in self._clauses if as_code.search(clause)]
        return bool(clauses) and not any(map(_KEEPS.search, clauses))


def _matches(pattern: str, passage: str) -> bool:
    return bool(re.search(pattern, passage, re.IGNORECASE))


def _affirms(passage: str, pattern: str, negation: re.Pattern[str]) -> bool:
    starts = (match.start() for match in re.finditer(pattern, passage, re.IGNORECASE))
    return any(not negation.search(passage, max(0, start - _FARTHEST_NEGATION), start) for start in starts)


def has_word(text: str, word: str) -> bool:
    """In any letter case, and not as a part of a longer word or number."""
    return _matches(rf"(?<!\w){re.escape(word)}(?!\w)", text)


def has_value(text: str, value: object) -> bool:
    """Like `has_word`, but 2.5 is also found as "2.50", and 2 is not found in "2.5"."""
    word = f"{value:g}" if isinstance(value, float) and value.is_integer() else str(value)
    return _matches(rf"(?<![\w.]){re.escape(word)}(?:\.?0+)?(?!\w|\.\d)", text)


def has_name(text: str, name: str) -> bool:
    """Whether code spells an identifier, in the same letter case."""
    return bool(name and re.search(rf"\b{re.escape(name)}\b", text))
