"""Routing by experience: feeds the learned router with the episodes in the ledger."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sol_kernel.domain.config import Config
from sol_kernel.domain.decision import Decision, Estimate
from sol_kernel.domain.spec import Spec
from sol_kernel.domain.summary import Summary
from sol_kernel.routing.learned.lessons import Lesson, lesson_of
from sol_kernel.routing.learned.router import Router
from sol_kernel.routing.protocol import ONLY_ATTEMPT, Attempt, Routing
from sol_kernel.routing.rules import by_default

if TYPE_CHECKING:
    from sol_kernel.ledger.episodes import Ledger

WINDOW = 1000  # episodes; older evidence has faded
ENOUGH = 5  # attempts, before which a task with a test goes to the default, or else to the cheapest model
LEAST_SAVING = 0.1  # the share of the cost that a test must save to be worth a mention


class Experience(Routing):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._read_up_to = 0  # a position in the ledger
        self._lessons: dict[str, Lesson] = {}  # by episode
        self._unlearned: list[Lesson] = []
        self._router: Router | None = None  # None when it has to be built from all the lessons

    def route(
        self, config: Config, spec: Spec, candidates: Sequence[str], attempt: Attempt = ONLY_ATTEMPT
    ) -> Decision | None:
        """Returns None if no try is worth its cost."""
        router = self._current_router(config)
        decision = self._decide(router, config, spec, candidates, attempt)
        if not decision or attempt.tested or attempt.failed or not decision.expected_cost:
            return decision
        priced = [estimate.model for estimate in decision.estimates if estimate.cost is not None]
        cost = self._cost_with_test(router, config, spec, priced)
        is_worth_saying = cost < (1 - LEAST_SAVING) * decision.expected_cost
        return replace(decision, cost_with_test=cost) if is_worth_saying else decision

    def _decide(
        self, router: Router, config: Config, spec: Spec, candidates: Sequence[str], attempt: Attempt
    ) -> Decision | None:
        evidence = [lesson for lesson in self._lessons.values() if lesson.choice.model in config.allowlist]
        if attempt.tested and len(evidence) < ENOUGH:
            default = by_default(config.routing_prior, candidates)
            return replace(default, estimates=_estimates(router, spec, candidates, attempt))
        choice = router.choose(
            domain=spec.domain,
            difficulty=spec.difficulty,
            failed=attempt.failed,
            spent=attempt.spent,
            among=candidates,
            tested=attempt.tested,
        )
        if not choice:
            return None
        return Decision(
            model=choice.model,
            reason=choice.reason,
            candidates=tuple(candidates),
            estimates=choice.estimates,
            probability=choice.probability,
            cost_limit=choice.cost_limit if attempt.may_escalate else None,
        )

    def _cost_with_test(self, router: Router, config: Config, spec: Spec, priced: Sequence[str]) -> float:
        """Returns what the task is expected to cost on these models if it has a test, with its escalations."""
        cost = 0.0
        still_unsolved = 1.0
        failed: tuple[str, ...] = ()
        while left := [model for model in priced if model not in failed]:
            decision = self._decide(router, config, spec, left, Attempt(failed=failed, tested=True))
            if not decision:
                break
            estimate = next(estimate for estimate in decision.estimates if estimate.model == decision.model)
            cost += still_unsolved * (estimate.cost or 0.0)
            still_unsolved *= 1 - estimate.chance
            failed += (decision.model,)
        return cost

    def estimates(
        self, config: Config, spec: Spec, candidates: Sequence[str], attempt: Attempt
    ) -> tuple[Estimate, ...]:
        """Returns each candidate's chance and expected cost."""
        return _estimates(self._current_router(config), spec, candidates, attempt)

    def _current_router(self, config: Config) -> Router:
        self._read_ledger()
        router = self._router
        default = config.routing_prior.default if config.routing_prior.default in config.allowlist else None
        settings = (tuple(config.allowlist), config.value_per_task, default)
        if not router or (router.allowlist, router.value, router.default) != settings:
            router = Router(config.allowlist, value=config.value_per_task, default=default)
            self._unlearned = list(self._lessons.values())
        for lesson in self._unlearned:
            router.observe(
                lesson.choice, accepted=lesson.accepted, cost=lesson.cost, verdict=lesson.verdict, grade=lesson.grade
            )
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
        new = lesson_of(episode)
        if new:
            self._lessons[episode.id] = new
            if not old:
                self._unlearned.append(new)
            elif new != old:
                self._router = None
        elif old and episode.blockers is not None:  # else a round is under way, and the last one's lesson stands
            del self._lessons[episode.id]
            self._router = None


def _estimates(router: Router, spec: Spec, candidates: Sequence[str], attempt: Attempt) -> tuple[Estimate, ...]:
    every = router.estimates(domain=spec.domain, difficulty=spec.difficulty, failed=attempt.failed, spent=attempt.spent)
    return tuple(estimate for estimate in every if estimate.model in candidates)
