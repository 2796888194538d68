"""What every way of choosing a model is asked, and what it answers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from sol_kernel.domain.config import Config
from sol_kernel.domain.decision import Decision
from sol_kernel.domain.spec import Spec


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """Where this attempt stands among the attempts on its task."""

    failed: tuple[str, ...] = ()  # the models that have already failed the task
    spent: tuple[float | None, ...] = ()  # what each of those cost
    may_escalate: bool = False  # another model can follow, so this one may be given a cost limit
    tested: bool = True  # the task has a test of the user's to satisfy


ONLY_ATTEMPT = Attempt()


class Routing(Protocol):
    def route(
        self, config: Config, spec: Spec, candidates: Sequence[str], attempt: Attempt = ONLY_ATTEMPT
    ) -> Decision | None:
        """Returns a decision for one of the candidates, or None if it has none to propose. Spends nothing.

        There is at least one candidate. They are in the allowlist's order, and none of them has failed the task.
        """
