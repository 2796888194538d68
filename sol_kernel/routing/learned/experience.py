"""Routing by experience: feeds the learned router with the episodes in the ledger."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sol_kernel.domain.config import Config
from sol_kernel.domain.decision import Decision, Estimate
from sol_kernel.domain.spec import Spec
from sol_kernel.domain.summary import Summary, accepted
from sol_kernel.routing.learned.router import Choice, Router
from sol_kernel.routing.protocol import ONLY_ATTEMPT, Attempt, Routing
from sol_kernel.routing.rules import by_default

if TYPE_CHECKING:
    from sol_kernel.ledger.episodes import Ledger

WINDOW = 1000  # episodes; older evidence has faded
ENOUGH = 5  # attempts, before which the operator's default stands


@dataclass(frozen=True, kw_only=True)
class _Lesson:
    choice: Choice
    accepted: bool
    cost: float | None


class Experience(Routing):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._read_up_to = 0  # a position in the ledger
        self._lessons: dict[str, _Lesson] = {}  # by episode
        self._unlearned: list[_Lesson] = []
        self._router: Router | None = None  # None when it has to be built from all the lessons

    def route(
        self, config: Config, spec: Spec, candidates: Sequence[str], attempt: Attempt = ONLY_ATTEMPT
    ) -> Decision | None:
        """Returns the operator's default while there is little evidence, and None if no try is worth its cost."""
        router = self._current_router(config)
        evidence = [lesson for lesson in self._lessons.values() if lesson.choice.model in config.allowlist]
        if len(evidence) < ENOUGH:
            default = by_default(config.routing_prior, candidates)
            return replace(default, estimates=_estimates(router, spec, candidates, attempt))
        choice = router.choose(
            domain=spec.domain, difficulty=spec.difficulty, failed=attempt.failed, spent=attempt.spent, among=candidates
        )
        if not choice:
            return None
        return Decision(
            model=choice.model,
            reason="learned",
            candidates=tuple(candidates),
            estimates=choice.estimates,
            probability=choice.probability,
            cost_limit=choice.cost_limit if attempt.may_escalate else None,
        )

    def estimates(
        self, config: Config, spec: Spec, candidates: Sequence[str], attempt: Attempt
    ) -> tuple[Estimate, ...]:
        """Returns each candidate's chance and expected cost."""
        return _estimates(self._current_router(config), spec, candidates, attempt)

    def _current_router(self, config: Config) -> Router:
        self._read_ledger()
        router = self._router
        if not router or router.allowlist != tuple(config.allowlist) or router.value != config.value_per_task:
            router = Router(config.allowlist, value=config.value_per_task)
            self._unlearned = list(self._lessons.values())
        for lesson in self._unlearned:
            router.observe(lesson.choice, accepted=lesson.accepted, cost=lesson.cost)
        self._unlearned = []
        self._router = router
        return router

    def _read_ledger(self) -> None:
        head, _ = self._ledger.head()
        for episode in self._ledger.delegations_changed_after(self._read_up_to, limit=WINDOW):
            self._take_in(episode)
        self._read_up_to = head
        for faded in list(self._lessons)[:-WINDOW]:
            del self._lessons[faded]

    def _take_in(self, episode: Summary) -> None:
        """Note a new or changed episode. A router cannot unlearn, so one that learned a wrong lesson is dropped."""
        old = self._lessons.get(episode.id)
        new = _lesson_of(episode)
        if new:
            self._lessons[episode.id] = new
            if not old:
                self._unlearned.append(new)
            elif new != old:
                self._router = None
        elif old and episode.blockers is not None:  # else a round is under way, and the last one's lesson stands
            del self._lessons[episode.id]
            self._router = None


def _lesson_of(episode: Summary) -> _Lesson | None:
    """Returns None for an episode that says nothing about its model."""
    success = accepted(episode)
    if success is None:
        return None
    choice = Choice(
        model=episode.model,
        cost_limit=episode.cost_limit,
        domain=episode.domain,
        difficulty=episode.difficulty,
        failed=episode.failed_before,
        spent=episode.spent_before,
    )
    return _Lesson(choice=choice, accepted=success, cost=episode.cost)


def _estimates(router: Router, spec: Spec, candidates: Sequence[str], attempt: Attempt) -> tuple[Estimate, ...]:
    every = router.estimates(domain=spec.domain, difficulty=spec.difficulty, failed=attempt.failed, spent=attempt.spent)
    return tuple(estimate for estimate in every if estimate.model in candidates)
