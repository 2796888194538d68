"""The routing that a kernel uses: the rules first, and then what the ledger has taught."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sol_kernel.domain.config import Config
from sol_kernel.domain.decision import Decision
from sol_kernel.domain.spec import Spec
from sol_kernel.routing.learned.experience import Experience
from sol_kernel.routing.protocol import ONLY_ATTEMPT, Attempt, Routing
from sol_kernel.routing.rules import Rules

if TYPE_CHECKING:
    from sol_kernel.ledger.episodes import Ledger


class LiveRouter(Routing):
    def __init__(self, ledger: Ledger) -> None:
        self._rules = Rules()
        self._experience = Experience(ledger)

    def route(
        self, config: Config, spec: Spec, candidates: Sequence[str], attempt: Attempt = ONLY_ATTEMPT
    ) -> Decision | None:
        """Returns the next model, or None where another try is not worth its cost."""
        decision = self._rules.route(config, spec, candidates, attempt)
        if decision:
            decision = replace(decision, estimates=self._experience.estimates(config, spec, candidates, attempt))
        else:
            decision = self._experience.route(config, spec, candidates, attempt)
        if not decision:
            return None
        return replace(decision, failed=attempt.failed, spent=attempt.spent, tested=attempt.tested)
