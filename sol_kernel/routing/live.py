"""Feeds the router from the ledger, and puts it in its place behind the operator's rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from sol_kernel.domain.config import Config
from sol_kernel.domain.decision import Decision
from sol_kernel.domain.spec import Spec
from sol_kernel.domain.summary import accepted
from sol_kernel.routing.learned.router import Choice, Router
from sol_kernel.routing.rules import by_default, by_rule

if TYPE_CHECKING:
    from sol_kernel.ledger.episodes import Ledger

WINDOW = 1000  # episodes; older evidence has faded
ENOUGH = 5  # attempts, before which the operator's default stands


class Lesson(NamedTuple):
    choice: Choice
    accepted: bool
    cost: float | None


class LiveRouter:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._lessons: dict[str, Lesson] = {}
        self._seen = 0
        self._router: Router | None = None
        self._settings: object = None

    def _current(self, config: Config) -> Router:
        head, _ = self._ledger.head()
        fresh, revised = [], False
        for episode in self._ledger.summaries(limit=WINDOW, changed_after=self._seen):
            old, success = self._lessons.get(episode.id), accepted(episode)
            if success is None:
                # A round under way says nothing yet; the last one's lesson stands until it is judged.
                revised |= episode.blockers is not None and self._lessons.pop(episode.id, None) is not None
                continue
            choice = Choice(
                episode.model,
                episode.cost_limit,
                episode.domain,
                episode.difficulty,
                episode.failed_before,
                spent=episode.spent_before,
            )
            self._lessons[episode.id] = lesson = Lesson(choice, success, episode.cost)
            revised |= old not in (None, lesson)
            fresh += [] if old else [lesson]
        self._seen = head
        for faded in list(self._lessons)[:-WINDOW]:
            del self._lessons[faded]
        settings = config.allowlist, config.value_per_task
        if revised or not self._router or settings != self._settings:  # a router cannot unlearn
            self._router, self._settings = Router(config.allowlist, value=config.value_per_task), settings
            fresh = list(self._lessons.values())
        for lesson in fresh:
            self._router.observe(lesson.choice, accepted=lesson.accepted, cost=lesson.cost)
        return self._router

    def route(
        self,
        config: Config,
        spec: Spec,
        usable: Sequence[str],
        failed: tuple[str, ...] = (),
        spent: tuple[float | None, ...] = (),
        *,
        may_escalate: bool = False,
    ) -> Decision | None:
        """The next model, or None where another try is not worth its cost."""
        if not (candidates := tuple(model for model in usable if model not in failed)):
            return None
        router = self._current(config)
        decision = by_rule(config.routing_prior, candidates, spec.domain, spec.difficulty)
        if spec.model in candidates and spec.model:
            decision = Decision(model=spec.model, reason="asked for", candidates=candidates)
        if not decision and sum(lesson.choice.model in config.allowlist for lesson in self._lessons.values()) < ENOUGH:
            decision = by_default(config.routing_prior, candidates)
        if decision:
            estimates = router.estimates(domain=spec.domain, difficulty=spec.difficulty, failed=failed, spent=spent)
            return replace(
                decision, estimates=tuple(e for e in estimates if e.model in candidates), failed=failed, spent=spent
            )
        choice = router.choose(
            domain=spec.domain, difficulty=spec.difficulty, failed=failed, among=candidates, spent=spent
        )
        if not choice:
            return None
        limit = choice.cost_limit if may_escalate else None
        return Decision(
            model=choice.model,
            reason="learned",
            candidates=candidates,
            estimates=choice.estimates,
            probability=choice.probability,
            cost_limit=limit,
            failed=failed,
            spent=spent,
        )
