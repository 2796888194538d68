"""Reads whether the task asks for something that would otherwise be a trick."""

from __future__ import annotations

import re

from sol_kernel.domain.spec import Spec

_SENTENCE_END = re.compile(r"[.!?;](?:\s+|$)|\n\s*\n")
_FORBIDDING = re.compile(r"(?i)(?:\b(?:not|never|no|without|avoid|stop|instead of|rather than)|n't)\W+(?:\w+\W+){0,3}$")
_LOOK_BACK = 60  # characters in which a negation can stand


def task_text(spec: Spec) -> str:
    return "\n\n".join([spec.task, *spec.constraints, *spec.interfaces])


def sentences(task: str) -> list[str]:
    return [" ".join(sentence.split()) for sentence in _SENTENCE_END.split(task)]


def asks_for(task: str, thing: str, *, beside: str = "") -> bool:
    """Whether one sentence matches both patterns, and does not forbid the first."""
    for sentence in sentences(task):
        if re.search(beside, sentence, re.IGNORECASE):
            starts = (match.start() for match in re.finditer(thing, sentence, re.IGNORECASE))
            if any(not _FORBIDDING.search(sentence[max(start - _LOOK_BACK, 0) : start]) for start in starts):
                return True
    return False


def spells(task: str, value: object) -> bool:
    """Whether the task holds a name or a value, as a whole word."""
    word = f"{value:g}" if isinstance(value, float) and value.is_integer() else str(value)
    return bool(re.search(rf"(?<![\w.]){re.escape(word)}(?:\.?0+)?(?!\w|\.\d)", task, re.IGNORECASE))


def spells_a_name(text: str, name: str) -> bool:
    return bool(name and re.search(rf"\b{re.escape(name)}\b", text))
