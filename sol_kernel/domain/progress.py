"""How a running episode stands."""

from __future__ import annotations

from dataclasses import dataclass, field

from sol_kernel.base.money import dollars
from sol_kernel.domain.record import Record
from sol_kernel.domain.replay import Replay

FAILURE_NOTE = ", a test has failed"


@dataclass(frozen=True, kw_only=True)
class Progress:
    episode: str
    stage: str
    model: str
    reason: str
    seconds: float
    spent: float | None  # on the whole task, as far as is known
    files: list[str]  # model text
    activity: str  # model text
    first_failure: str = ""  # model text: a test that failed while the check runs. A hint, and no verdict
    replay: Replay | None = None
    saving: str = ""  # what a test would have saved
    rivals: tuple[Record, ...] = field(default=(), repr=False)

    @property
    def failure_note(self) -> str:
        """For the end of a line of progress. It holds no model text."""
        return FAILURE_NOTE if self.first_failure else ""

    def __str__(self) -> str:
        so_far = f"{self.seconds:.0f} s, spent {dollars(self.spent)}{self.failure_note}"
        return f"{self.episode}: {self.stage}, {self.model} ({self.reason}), {so_far}"
