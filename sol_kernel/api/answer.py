"""A model's answer to a question about the project, as callers get it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec

from sol_kernel.base import disk
from sol_kernel.base.advice import Voice
from sol_kernel.base.codes import Ending
from sol_kernel.display.answers import answer_card
from sol_kernel.domain.answers import AnswerState, Citation, CitationCounts
from sol_kernel.domain.evidence import Evidence

Handle = TypeVar("Handle")  # an `Episode`, which cannot be imported from here


@dataclass(frozen=True, repr=False, kw_only=True)
class Answer(Generic[Handle]):
    """Print it to get the whole answer inside the fence, below what the kernel found of its citations."""

    evidence: Evidence
    episode: Handle  # the one that paid for it

    @property
    def id(self) -> str:
        """Of its episode."""
        return self.evidence.record.id

    @property
    def text(self) -> str:
        """Model text, masked and not fenced. Unless `state` is "answered", it may be part of an answer, or an error."""
        worked = self.evidence.record.worked
        return worked.reply.text if worked else ""

    @property
    def state(self) -> AnswerState:
        """One of "answered", "unfinished", "empty", "unchecked" and "forgotten"."""
        record = self.evidence.record
        if record.forgotten:
            return AnswerState.FORGOTTEN
        if record.ending is not Ending.FINISHED:
            return AnswerState.UNFINISHED
        if not self.text.strip():
            return AnswerState.EMPTY
        return AnswerState.ANSWERED if record.answered else AnswerState.UNCHECKED

    @property
    def citations(self) -> list[Citation]:
        """Each cited place, with `path`, `line`, `last_line`, `exists`, `status` and `excerpt`. They are model text."""
        answered = self.evidence.record.answered
        return list(answered.citations) if answered else []

    @property
    def cost(self) -> float | None:
        """In US dollars. None if it is not known."""
        return self.evidence.task_cost.total

    @property
    def facts(self) -> dict[str, Any]:
        """The computed fields, ready for JSON. None of them holds model text."""
        record = self.evidence.record
        worked = record.worked
        facts = {
            "episode": record.id,
            "origin": record.origin,
            "state": self.state,
            "ending": record.ending,
            "cut": bool(worked and worked.reply.is_cut),
            "citations": CitationCounts.of(self.citations),
            "warnings": [finding.code for finding in record.findings],
            "degradations": record.degradations,
            "model": record.model,
            "routing": record.opened.decision,
            "usage": msgspec.structs.asdict(record.usage),
            "cost": self.cost,
            "seconds": worked and worked.seconds,
            "replay": self.evidence.replay,
        }
        return dict(json.loads(disk.encode(facts)))

    def render(self, *, voice: Voice = Voice.API) -> str:
        """Text for a model, with its advice in that voice."""
        return answer_card(self.evidence, self.state, voice)["text/plain"]

    def __repr__(self) -> str:
        return self.render()

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return answer_card(self.evidence, self.state)
