"""What one episode teaches the router: the check's result and the orchestrator's verdict, apart."""

from __future__ import annotations

from dataclasses import dataclass

from sol_kernel.base.codes import Blocker, CloseReason, Grade, Outcome
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.summary import Summary, says_something
from sol_kernel.routing.learned.router import Choice

_FAILED_A_TEST_OF_THE_TASK = {Blocker.ACCEPT_FAILED, Blocker.STILL_FAILING, Blocker.MUST_PASS, Blocker.HOLDOUT}


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """The arguments of `Router.observe`."""

    choice: Choice
    accepted: bool
    verdict: bool | None
    grade: str | None
    cost: float | None


def lesson_of(episode: Summary) -> Lesson | None:
    """Returns None for an episode that says nothing about its model."""
    choice = Choice(
        model=episode.model,
        cost_limit=episode.cost_limit,
        domain=episode.domain,
        difficulty=episode.difficulty,
        failed=episode.failed_before,
        spent=episode.spent_before,
        tested=_was_tested(episode),
    )
    if episode.corrected_grade and episode.origin == Origin.DELEGATED:
        # However the correction went, the work that first passed was not right.
        return Lesson(choice=choice, accepted=True, verdict=False, grade=episode.corrected_grade, cost=episode.cost)
    if episode.edited_lines:
        return _before_the_edit(episode, choice)
    if not says_something(episode):
        return None
    verdict = _verdict(episode)
    passed = episode.is_clean or (episode.blockers is None and verdict is True)
    grade = _grade(episode) if passed else None
    return Lesson(choice=choice, accepted=passed, verdict=verdict, grade=grade, cost=episode.cost)


def _before_the_edit(episode: Summary, choice: Choice) -> Lesson | None:
    """What came after an edit by hand is not the model's doing. Its own work failed, or passed and was not right."""
    if not episode.edited_grade or episode.origin != Origin.DELEGATED:
        return None
    if episode.edited_grade == Grade.BLOCKED:
        return Lesson(choice=choice, accepted=False, verdict=None, grade=None, cost=episode.cost)
    return Lesson(choice=choice, accepted=True, verdict=False, grade=episode.edited_grade, cost=episode.cost)


def _verdict(episode: Summary) -> bool | None:
    """Abandoning work, or picking another racer's, does not say that it was wrong."""
    if episode.outcome == Outcome.SHIP:
        return not episode.undone
    if episode.outcome in (Outcome.FIX_FIRST, Outcome.RETHINK) and episode.reason != CloseReason.RACE:
        return False
    return None


def _was_tested(episode: Summary) -> bool:
    """A row that was stored without `tested` is known by how its check came out."""
    if episode.tested is not None:
        return episode.tested
    return episode.proven or not _FAILED_A_TEST_OF_THE_TASK.isdisjoint(episode.blockers or ())


def _grade(episode: Summary) -> str:
    return episode.grade or (Grade.CONFIRMED if episode.proven else Grade.NOTHING_BROKE)
