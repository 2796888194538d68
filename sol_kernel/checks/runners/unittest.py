"""unittest. It has no report of its own, so the code of `checks/guest/` writes one, from behind any wrapper."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from xml.etree.ElementTree import Element

from sol_kernel.checks.runners.runner import (
    Case,
    CommandLine,
    Dialect,
    Identity,
    Printed,
    PythonTool,
    Reporting,
    Runner,
)
from sol_kernel.domain.jobs import Status

REPORT = "unittest.xml"
STARTS_DJANGO = r"\bdjango\.(?:core\.management|test)\b|\bfrom django\.core import management\b"
_STARTS_UNITTEST = r"""\b(?:import [\w., ]{0,200}|from )\bunittest\b|-m["', ]+unittest\b"""
_SUITE = "sol-unittest"
_STATUS = "sol-status"
_ISOLATING_FLAG = re.compile(r"-[bBdiOPqsuvx]*[EIS]\w*")  # with one of these, Python loads no sitecustomize of ours
_RUNNER_CLASS = re.compile(
    rb"(?m)^[ \t]*class \w+\([^()]{0,200}\b(?:DiscoverRunner|(?:Text|XML)TestRunner|(?:Text)?TestResult|TestProgram)\b"
)
_IMPORTS_A_RUNNER = re.compile(rb"(?m)^[ \t]*(?:from|import) +(?:unittest|django\.test|xmlrunner)\b")


def defines_a_runner(source: bytes) -> bool:
    """Whether a module has a runner or a result of its own, which can then say anything of any test."""
    return bool(_RUNNER_CLASS.search(source) and _IMPORTS_A_RUNNER.search(source))


def _loads_the_guest(before: Sequence[str], named: Sequence[Runner | None]) -> bool:
    """Whether the words before a test command are sure to start a Python that loads the guest code."""
    tools = {runner.name for runner in named[: len(before)] if runner}
    if not tools <= {"python", "coverage"} or any(map(_ISOLATING_FLAG.fullmatch, before)):
        return False
    return not before or named[0] is not None


def _is_direct(argv: Sequence[str], named: Sequence[Runner | None]) -> bool:
    for at, runner in enumerate(named):
        is_unittest = runner is RUNNER and "-m" in argv[:at][-1:]
        is_django = runner is not None and runner.name == "django" and "test" in argv[at + 1 : at + 2]
        if is_unittest or is_django:
            return _loads_the_guest(argv[:at], named)
    return False


def _identify(case: Case, _files: Collection[str]) -> Identity | None:
    if _SUITE not in case.suites:
        return None
    return Identity(test=case.name, is_whole_file=case.name.endswith(".py") and "::" not in case.name)


def _status(case: Element, _identity: Identity) -> Status | None:
    word = case.get(_STATUS)
    return Status(word) if word else None


RUNNER: Runner = Runner(
    name="unittest",
    programs=("unittest",),
    command=CommandLine(script_pattern=f"{_STARTS_UNITTEST}|{STARTS_DJANGO}"),
    python=PythonTool(imports_project=True),
    reporting=Reporting(file=REPORT, is_pipe=True, is_direct=_is_direct, selects_tests=True),
    dialect=Dialect(identify=_identify, status=_status),
    printed=Printed(
        total=r"^Ran (\d+) tests? in ",
        skipped=r"^(?:OK|FAILED) \(.*?skipped=(\d+)",
        # A class that is skipped whole counts among the skips, but not among the tests. So the row of dots decides.
        passed=r"^[sx]*\.[.sx]*\n-{70}$| \.\.\. ok$",
    ),
)
