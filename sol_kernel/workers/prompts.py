"""What workers are told."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from sol_kernel.base import globs
from sol_kernel.domain.config import Check
from sol_kernel.domain.spec import Spec


def _section(title: str, items: Sequence[str]) -> str:
    return "\n".join([f"{title}:", *(f"- {item}" for item in items)]) if items else ""


def task_prompt(spec: Spec, check: Check | None, *, brief: bool = False, continuing: bool = False) -> str:
    """`brief` leaves out what only a worker with tools can use."""
    parts = [spec.task, _section("Interfaces", spec.interfaces), _section("Constraints", spec.constraints)]
    if not brief:
        visible = [test for test in spec.must_pass if not globs.covered(test.partition("::")[0], spec.holdout)]
        parts += [
            _section("Change only these paths", spec.owns),
            _section("These tests must pass", visible),
            _section("Protected files that this task may change", spec.allow),
            "Earlier work on this task is already in the workspace; `git status` shows it." * continuing,
            f"Your work is judged by a fresh run of: {shlex.join(check.argv)}" if check else "",
            "You may add tests. Do not weaken or skip existing ones, or change how they are run. "
            "Nothing can be installed, and ignored files are not kept.",
        ]
    return "\n\n".join(filter(None, parts))


def correction_prompt(correction: str, feedback: str, spec: Spec) -> str:
    parts = [correction, feedback and f"What was found in your last attempt:\n{feedback}"]
    return "\n\n".join(filter(None, [*parts, _section("Change only these paths", spec.owns)]))
