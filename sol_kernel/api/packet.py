"""The evidence for one round, as callers get it."""

from __future__ import annotations

import sys
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sol_kernel.base.advice import Voice
from sol_kernel.base.codes import Blocker, Degradation, Grade, Outcome
from sol_kernel.base.fence import Fence
from sol_kernel.display import cards
from sol_kernel.display.facts import facts_of
from sol_kernel.display.long_packet import long_packet
from sol_kernel.display.parts import part_text
from sol_kernel.display.short_packet import short_packet
from sol_kernel.domain.evidence import Evidence

if TYPE_CHECKING:
    from sol_kernel.display.reading import Reader, Sources

_ROOM_FOR_DETAILS = 4000  # bytes


class Packet:
    def __init__(self, evidence: Evidence, sources: Sources) -> None:
        self.record = evidence.record
        self.judgement = evidence.judgement
        self._evidence = evidence
        self._sources = sources
        self._fence = Fence()

    @property
    def evidence(self) -> Evidence:
        """For a front end that draws the packet in its own way."""
        return self._evidence

    @property
    def grade(self) -> Grade | None:
        """How far the change can be believed. None only for an episode that judged no change here."""
        return self.record.grade

    @property
    def blockers(self) -> list[Blocker]:
        """Empty, or why this cannot ship. Each is a word, with a `.message` and a `.remedy`."""
        return [finding.code for finding in self.judgement.findings]

    @property
    def degradations(self) -> list[Degradation]:
        return list(self.record.degradations)

    @property
    def verdict(self) -> Outcome | None:
        return self._evidence.verdict

    @property
    def fence(self) -> str:
        """The line that opens the model text in `render()`."""
        return self._fence.opening

    @property
    def diff(self) -> str:
        """Model text, not fenced."""
        return self.judgement.patch

    @cached_property
    def reader(self) -> Reader | None:
        """Draws parts of the diff as HTML. None if there is no diff."""
        if not self.judgement.patch:
            return None
        from sol_kernel.display.reading import Reader  # it loads pygments

        return Reader(self._evidence, self._sources)

    @property
    def output(self) -> str:
        """The check's output: model text, not fenced."""
        return self.judgement.output

    @property
    def facts(self) -> dict[str, Any]:
        """The computed fields, ready for JSON. None of them holds model text."""
        return facts_of(self._evidence)

    def facts_for(self, voice: Voice) -> dict[str, Any]:
        """The same, with its advice in that voice."""
        return facts_of(self._evidence, voice)

    def render(self, limit: int | None = None, *, voice: Voice = Voice.API) -> str:
        """Text for a model: the decision, and what bears on it. `part` gives what it leaves out.

        With a `limit`, it has about that many bytes at most. From 4,000 on, it has the details too.
        """
        if limit is not None and limit >= _ROOM_FOR_DETAILS:
            return long_packet(self._evidence, self._fence, limit, voice)
        return short_packet(self._evidence, self._fence, limit, voice)

    def part(self, name: str, *, page: int = 1, voice: Voice = Voice.API) -> str:
        """A page of "diff", "output", "reply", "details" or "transcript", with its model text inside the fence.

        Raises a Refusal if there is no such part or page.
        """
        return part_text(self._evidence, self._sources.steps, self._fence, name=name, page=page, voice=voice)

    def __str__(self) -> str:
        return self.render()

    __repr__ = __str__

    def card(self, *, whole: bool = False) -> str:
        """The card, as HTML. Unless it is `whole`, it is bounded, and says what it leaves out."""
        return cards.evidence_card(self._evidence, self.reader, self._sources.steps(), whole=whole)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": self.render(), "text/html": self.card()}


class WholePacket:
    """Displays a packet without a limit on its size."""

    def __init__(self, packet: Packet) -> None:
        self._packet = packet

    def __repr__(self) -> str:
        return self._packet.render(limit=sys.maxsize)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._packet.card(whole=True)}
