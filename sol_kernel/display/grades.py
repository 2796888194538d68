"""What each grade looks like, what it means, and the step that would raise it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import Grade
from sol_kernel.display import markup as m
from sol_kernel.domain.live import LiveKind


@dataclass(frozen=True, kw_only=True)
class Look:
    colour: str
    meaning: str
    next_step: Advice
    brief: Advice  # the next step, for a table

    @property
    def in_brief(self) -> str:
        return str(self.brief)


LOOKS = {
    Grade.CONFIRMED: Look(
        colour=m.GREEN,
        meaning="A test of your own fails without the change, and passes with it.",
        next_step=Advice("Read the diff for what that test does not cover, and decide."),
        brief=Advice("read the diff"),
    ),
    Grade.MODEL_TESTED: Look(
        colour=m.BLUE,
        meaning="Only tests that you did not write or approve fail without the change. They may share its mistake.",
        next_step=Advice("Confirm it with an assert of your own, in {amend_accept}."),
        brief=Advice("confirm it with {amend_accept}"),
    ),
    Grade.NOTHING_BROKE: Look(
        colour=m.AMBER,
        meaning="No test tells this change from the old code. That suits a refactor, and is no evidence of a fix.",
        next_step=Advice("For a fix, give {amend_accept} an assert that fails on the old code."),
        brief=Advice("if it is a fix, test it with {amend_accept}"),
    ),
    Grade.UNVERIFIED: Look(
        colour=m.PURPLE,
        meaning="No check was asked for, so nothing shows that the change works, or that the rest still does.",
        next_step=Advice("Give {amend_accept} an assert that fails on the old code, or name a check next time."),
        brief=Advice("test it with {amend_accept}"),
    ),
    Grade.BLOCKED: Look(
        colour=m.RED,
        meaning="It cannot ship.",
        next_step=Advice("Clear each blocker."),
        brief=Advice("clear its blockers"),
    ),
}
CONFIRMED_ON_VALUES = {
    LiveKind.REWRITE: replace(
        LOOKS[Grade.CONFIRMED],
        meaning="The new code gives the old code's results on your inputs.",
        next_step=Advice("Read the diff for what those inputs do not reach, and decide."),
    ),
    LiveKind.FIX: replace(
        LOOKS[Grade.CONFIRMED],
        meaning="Your cell fails without the change, and runs to its end with it. Nothing checked what it computes.",
        next_step=Advice("Read the diff, and decide."),
    ),
}


def grade_badge(grade: Grade | None) -> m.Html:
    return m.badge(grade, LOOKS[grade].colour) if grade else m.NOTHING
