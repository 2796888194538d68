"""Tells whether a check would mean the same in parts."""

from __future__ import annotations

import itertools
import posixpath
import re
from collections.abc import Callable

from sol_kernel.checks.runners import coverage, django, jest, node, pytest, python, unittest, vitest
from sol_kernel.checks.runners.runner import Trace
from sol_kernel.domain.config import Check, Confinement

CANNOT_SELECT = "only pytest, unittest, Django, jest and vitest can be split by file, and only one of them in a check"
NOT_REACHED = "its test tool did not load the code that selects the files"
NEED_EACH_OTHER = "some of its tests pass only when they run with those of other files"
_CAN_BE_SPLIT = ({pytest.RUNNER}, {unittest.RUNNER, django.RUNNER}, {jest.RUNNER}, {vitest.RUNNER})
_SETTINGS = (
    "pyproject.toml", "setup.cfg", "tox.ini", ".coveragerc", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml",
    "package.json", "jest.config.json",
    *map(".config.".join, itertools.product(("jest", "vitest", "vite"), ("js", "cjs", "mjs", "ts", "mts"))),
)  # fmt: skip
_THRESHOLD_IN_JAVASCRIPT = re.compile(r"coverageThreshold|\bthresholds\b|check-coverage")
_THRESHOLD = re.compile(r"(?m)^[^#\n]*(?:fail[-_]under|covdefaults)")
_MEASURES = re.compile(r"(?m)^[^#\n]*--cov\b")


def why_not_split(check: Check, trace: Trace, sandbox: Confinement, text_of: Callable[[str], str]) -> str | None:
    """Why the check must run whole, or None. `text_of` reads a file of the base."""
    others = {runner for runner in trace.runners if runner.is_wrapper or runner.is_linter}
    tools = trace.runners - others - {python.RUNNER, node.RUNNER, coverage.RUNNER}
    if not tools or "--test" in trace.words or not any(tools <= family for family in _CAN_BE_SPLIT):
        return CANNOT_SELECT
    if sandbox.reaches_servers:
        return "it may reach servers, in which its parts would meet"
    folders = [check.cwd, *posixpath.normpath(check.cwd).split("/")[:1], "."]
    files = {*trace.scripts, *(posixpath.normpath(f"{folder}/{name}") for folder in folders for name in _SETTINGS)}
    text = "\n".join([*check.argv, *check.env.values(), *trace.words, *map(text_of, files)])
    if trace.can_select_tests:
        runs_coverage = coverage.RUNNER in trace.runners and not trace.direct
        has_a_threshold = has_a_coverage_threshold(text, runs_coverage=runs_coverage)
    else:
        has_a_threshold = bool(_THRESHOLD_IN_JAVASCRIPT.search(text))
    if has_a_threshold:
        return "its coverage threshold needs all the tests in one run"
    return None


def has_a_coverage_threshold(text: str, *, runs_coverage: bool = False) -> bool:
    """Going by the text of a command and of its settings."""
    return bool(_THRESHOLD.search(text)) and (runs_coverage or bool(_MEASURES.search(text)))
