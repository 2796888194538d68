"""The closing counts that runners print. Where there is no report, they can add a blocker, but never clear one."""

from __future__ import annotations

import re

from sol_kernel.checks.runners import RUNNERS, any_of


def _totals(output: str) -> list[int]:
    """Each closing count of tests in the output, whichever runner printed it."""
    totals: list[int] = []
    for runner in RUNNERS:
        printed = runner.printed
        if printed.total:
            totals += map(printed.count, re.findall(printed.total, output, re.MULTILINE))
    return totals


def were_printed(output: str) -> bool:
    return bool(_totals(output))


def skipped(output: str) -> int:
    # One pattern, so that words which two runners share count once. Only one of its groups takes part in a match.
    pattern = any_of(runner.printed.skipped for runner in RUNNERS)
    return sum(int("".join(match.groups(default=""))) for match in pattern.finditer(output))


def ran(output: str) -> int:
    """How many tests were really run; none where the runner never came to its end."""
    return max(0, sum(_totals(output)) - skipped(output))


def none_ran(output: str) -> bool:
    """Whether the runner came to its end, and says that it ran no test."""
    if not were_printed(output) or ran(output):
        return False
    return not any_of(runner.printed.passed for runner in RUNNERS).search(output)
