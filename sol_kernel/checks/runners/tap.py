"""The programs that print the Test Anything Protocol. Any other may print it too."""

from __future__ import annotations

from sol_kernel.checks.formats import tap
from sol_kernel.checks.runners.runner import CommandLine, Listening, ReportRequest, Runner

# These print what their tests print, which is not their own result even if they fail to report.
_NEVER_TAP = {"pytest", "unittest", "jest", "vitest", "cargo", "go"}


def _applies(request: ReportRequest, has_report: bool) -> bool:
    trace = request.trace
    if RUNNER in trace.runners and not trace.direct:
        return True
    if has_report or trace.direct:
        return False
    return trace.hides_its_tools or not any(runner.name in _NEVER_TAP for runner in trace.runners)


RUNNER: Runner = Runner(
    name="tap",
    programs=("tap", "tape", "bats", "prove"),
    files=(".taprc", ".proverc", "setup_suite.bash"),
    sections=("tap",),
    is_wrapper=True,  # the tests that they run are programs, which may start any tool
    command=CommandLine(is_common_word=True),
    listening=Listening(applies=_applies, read=tap.read),
)
