"""coverage.py."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from sol_kernel.checks.runners.runner import CommandLine, PythonTool, Runner, Tracer

_TAKE_A_VALUE = {"--concurrency", "--context", "--data-file", "--debug", "--include", "--omit", "--rcfile", "--source"}


def _follow(tracer: Tracer, arguments: Sequence[str], folders: Sequence[str]) -> None:
    """After its own options, `coverage run` takes what Python does."""
    if "run" not in arguments[:1]:
        return
    at = 1
    while at < len(arguments) and arguments[at].startswith("-") and arguments[at] != "-m":
        at += 2 if arguments[at] in _TAKE_A_VALUE else 1
    command = shlex.join(["python", *arguments[at:]])
    if tracer.first_visit(command, *folders):
        tracer.shell(command, folders)


RUNNER = Runner(
    name="coverage",
    programs=("coverage",),
    files=(".coveragerc",),
    sections=("coverage",),
    command=CommandLine(loading_flags=("--rcfile",), follow=_follow),
    python=PythonTool(modules=("coverage",), program_prefix="coverage"),
)
