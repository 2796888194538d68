"""Feeds the router from the ledger, and puts it in its place behind the operator's rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from sol_kernel.config import Config
from sol_kernel.routing.router import Choice, Router
from sol_kernel.routing.rules import Decision, by_default, by_rule
from sol_kernel.spec import Spec
from sol_kernel.vocabulary import SET_UP_BLOCKERS, Block, Ending, Outcome

if TYPE_CHECKING:
    from sol_kernel.ledger.episodes import Ledger
    from sol_kernel.ledger.summary import Summary

WINDOW = 1000  # episodes; older evidence has faded
ENOUGH = 5  # attempts, before which the operator's default stands

_OWN_DOING = {Ending.FINISHED, Ending.FAILED, Ending.TURN_LIMIT, Ending.COST_LIMIT, Ending.TIMEOUT, None}
_NOT_OWN_DOING = {*SET_UP_BLOCKERS, Block.WRONG_MODEL}


class Lesson(NamedTuple):
    choice: Choice
    accepted: bool
    cost: float | None


def accepted(episode: Summary) -> bool | None:
    """What an episode says of its model, if anything. The orchestrator's word outranks the check's."""
    if episode.outcome == Outcome.SHIP:
        return not episode.undone
    if episode.ending not in _OWN_DOING or _NOT_OWN_DOING.intersection(episode.blockers or ()):
        return None
    if episode.reason == "cancelled" or (episode.blockers is None and not episode.outcome):
        return None
    if episode.blockers or (episode.outcome and episode.reason != "race"):
        return False
    return True if episode.proven else None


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
            decision = Decision(spec.model, "asked for", candidates)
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
        return Decision(choice.model, "learned", candidates, choice.estimates, choice.probability, limit, failed, spent)
