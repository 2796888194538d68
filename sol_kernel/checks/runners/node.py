"""Node, and its own test runner: `node --test`."""

from __future__ import annotations

from collections.abc import Sequence

from sol_kernel.checks.runners import npm
from sol_kernel.checks.runners.runner import Command, CommandLine, Printed, Reporting, ReportRequest, Runner

_REPORT = "node.xml"
_REPORTER_FLAGS = ("--test-reporter", "--test-reporter-destination")


def _is_direct(argv: Sequence[str], named: Sequence[Runner | None]) -> bool:
    return named[0] is RUNNER and "--test" in argv


def _ask(command: Command, request: ReportRequest) -> Command:
    trace = request.trace
    may_run_node = not trace.runners or RUNNER in trace.runners or npm.RUNNER in trace.runners
    if may_run_node and "--test-reporter" not in trace.words:
        argv = command.argv
    elif trace.direct and command.argv[0].endswith("node"):
        argv = _without_reporters(command.argv)
    else:
        return command  # a reporter that a wrapper names cannot be taken out, and would clash with ours
    destination = str(request.folder / _REPORT).replace("\\", "\\\\").replace('"', '\\"')
    options = (
        "--test-reporter=spec --test-reporter-destination=stdout"
        f' --test-reporter=junit --test-reporter-destination="{destination}"'
    )
    return Command(argv=argv, variables={**command.variables, "NODE_OPTIONS": options})


def _without_reporters(argv: Sequence[str]) -> tuple[str, ...]:
    kept = []
    before = ""
    for word in argv:
        is_flag = word.partition("=")[0] in _REPORTER_FLAGS
        is_value = before in _REPORTER_FLAGS
        if not is_flag and not is_value:
            kept.append(word)
        before = word
    return tuple(kept)


RUNNER: Runner = Runner(
    name="node",
    programs=("node", "nodejs"),
    files=("node.config.json", ".c8rc*", ".nycrc*"),
    sections=("c8", "nyc"),
    mentions=("NODE_TEST",),
    command=CommandLine(
        runs_scripts=True,
        test_flags=("--test",),
        loading_flags=("--require", "--import", "--loader", "--test-reporter", "--env-file"),
    ),
    reporting=Reporting(file=_REPORT, ask=_ask, is_direct=_is_direct),
    printed=Printed(total=r"^\S+ tests (\d+)$", skipped=r"^\S+ skipped (\d+)$"),
)
