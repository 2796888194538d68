"""Tests that a model drafted for a task, as callers get them."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from sol_kernel.base.advice import Voice
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.fence import Fence
from sol_kernel.base.refusal import Refusal
from sol_kernel.display.drafts import draft_card
from sol_kernel.domain.acceptance import Verdict
from sol_kernel.domain.events import Drafted
from sol_kernel.domain.evidence import Evidence


@dataclass(frozen=True, repr=False, kw_only=True)
class Draft:
    """Pass it as `accept`. It only advises, unless it is the one that `approve` returns."""

    evidence: Evidence
    approved: bool = False
    name: str = "draft"  # of the variable that holds it, for the advice on its card

    @property
    def id(self) -> str:
        """Of the episode that paid for it."""
        return self.evidence.record.id

    @property
    def _drafted(self) -> Drafted:
        return self.evidence.record.drafted or Drafted()

    @property
    def source(self) -> str:
        """Model text, not fenced. Empty if the model wrote no tests."""
        return self._drafted.source

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """How each test ended on the base: "assertion", "error", "passed" or "skipped". The names are model text."""
        return dict(self._drafted.verdicts)

    @property
    def cost(self) -> float | None:
        return self.evidence.task_cost.total

    def approve(self) -> Draft:
        """Return a copy that counts as your own test. Raises a Refusal if the draft cannot be used."""
        self.require_usable()
        return dataclasses.replace(self, approved=True)

    def require_usable(self) -> None:
        """Raises a Refusal if it has no tests, does not compile or checks nothing."""
        drafted = self._drafted
        if drafted.is_usable:
            return
        problem = f"The draft of {self.id} cannot be used." if drafted.flaw else f"The draft of {self.id} has no tests."
        fenced = Fence().around(drafted.flaw) if drafted.flaw else ""
        raise Refusal(RefusalCode.BAD_INPUT, problem, "Draft again, or write the tests yourself.", fenced)

    def render(self, *, voice: Voice = Voice.API) -> str:
        """Text for a model, with its advice in that voice."""
        return draft_card(self.evidence, approved=self.approved, name=self.name, voice=voice)["text/plain"]

    def __repr__(self) -> str:
        return self.render()

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return draft_card(self.evidence, approved=self.approved, name=self.name)
