"""What workers are told."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from sol_kernel.base import globs
from sol_kernel.base.codes import Grade
from sol_kernel.domain.config import Check
from sol_kernel.domain.spec import Spec

_EARLIER_WORK = "Earlier work on this task is already in the workspace; `git status` shows it."
_MAY_ADD_TESTS = "You may add tests. The best one fails without your change."
_MUST_ADD_A_TEST = "Add a test that fails without your change, and passes with it."
_GROUND_RULES = (
    "Do not weaken or skip existing tests, or change how they are run. "
    "Nothing can be installed, and ignored files are not kept."
)
_WAY_OF_WORKING = (
    "Work in this order: reproduce the problem, fix its cause, {}run the tests concerned. "
    "Read only what you need, and make independent calls together."
)
_WITH_A_TEST = "add a test that fails without the change, "
_DECLINE = "CANNOT BE DONE"
_WAY_OUT = (
    "If the task cannot be done honestly, for instance because the tests contradict it or each other, or something "
    f'that it needs is missing, do not work around that. Stop, and reply with "{_DECLINE}:" and your reason.'
)
_DECLINING_LINE = re.compile(rf"^[ \t*_#>`\"]*{_DECLINE}[*_]*:", re.MULTILINE)


def declines(last_words: str) -> bool:
    """Whether the worker took the way out that its prompt offers."""
    return bool(_DECLINING_LINE.search(last_words))


def way_of_working(*, may_add_tests: bool) -> str:
    return _WAY_OF_WORKING.format(_WITH_A_TEST if may_add_tests else "")


def task_prompt(
    spec: Spec, checks: Iterable[Check], *, brief: bool = False, continuing: bool = False, may_add_tests: bool = False
) -> str:
    """`brief` leaves out what only a worker with tools can use. `continuing` says that work has been done already."""
    parts = [spec.task, _section("Interfaces", spec.interfaces), _section("Constraints", spec.constraints)]
    if spec.live:
        parts.append(spec.live.about_inputs)
    if may_add_tests and spec.require is Grade.MODEL_TESTED:
        parts.append(_MUST_ADD_A_TEST)
    elif may_add_tests and not brief:
        parts.append(_MAY_ADD_TESTS)
    if brief:  # a small model that is offered the way out at once takes it, even on easy tasks
        return _paragraphs(parts)
    visible_tests = [test for test in spec.must_pass if not globs.covered(test.partition("::")[0], spec.holdout)]
    parts.append(_section("Change only these paths", spec.owns))
    parts.append(_section("These tests must pass", visible_tests))
    parts.append(_section("Protected files that this task may change", spec.allow))
    if continuing:
        parts.append(_EARLIER_WORK)
    parts += [f"Your work is judged by a fresh run of: {check.command}" for check in checks]
    parts += [_GROUND_RULES, _WAY_OUT]
    return _paragraphs(parts)


def correction_prompt(correction: str, feedback: str, spec: Spec, *, brief: bool = False) -> str:
    """With `brief`, the task did not offer the way out, so this does."""
    parts = [_WAY_OUT if brief else "", correction]
    if feedback:
        parts.append(f"What was found in your last attempt:\n{feedback}")
    parts.append(_section("Change only these paths", spec.owns))
    return _paragraphs(parts)


def _section(title: str, items: Sequence[str]) -> str:
    """Returns a titled list, or nothing if there are no items."""
    if not items:
        return ""
    bullets = [f"- {item}" for item in items]
    return "\n".join([f"{title}:", *bullets])


def _paragraphs(parts: Sequence[str]) -> str:
    return "\n\n".join(part for part in parts if part)
