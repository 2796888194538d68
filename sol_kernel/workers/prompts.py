"""What workers are told."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from sol_kernel.base import globs
from sol_kernel.domain.config import Check
from sol_kernel.domain.spec import Spec

_EARLIER_WORK = "Earlier work on this task is already in the workspace; `git status` shows it."
_GROUND_RULES = (
    "You may add tests. Do not weaken or skip existing ones, or change how they are run. "
    "Nothing can be installed, and ignored files are not kept."
)


def task_prompt(spec: Spec, check: Check | None, *, brief: bool = False, continuing: bool = False) -> str:
    """`brief` leaves out what only a worker with tools can use. `continuing` says that work has been done already."""
    parts = [spec.task, _section("Interfaces", spec.interfaces), _section("Constraints", spec.constraints)]
    if brief:
        return _paragraphs(parts)
    visible_tests = [test for test in spec.must_pass if not globs.covered(test.partition("::")[0], spec.holdout)]
    parts.append(_section("Change only these paths", spec.owns))
    parts.append(_section("These tests must pass", visible_tests))
    parts.append(_section("Protected files that this task may change", spec.allow))
    if continuing:
        parts.append(_EARLIER_WORK)
    if check:
        parts.append(f"Your work is judged by a fresh run of: {shlex.join(check.argv)}")
    parts.append(_GROUND_RULES)
    return _paragraphs(parts)


def correction_prompt(correction: str, feedback: str, spec: Spec) -> str:
    parts = [correction]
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
