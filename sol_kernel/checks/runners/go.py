"""The go command. With `-v` it names every test."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from sol_kernel.checks.formats import go_test
from sol_kernel.checks.runners import shims
from sol_kernel.checks.runners.runner import (
    Command,
    Listening,
    Reporting,
    ReportRequest,
    Runner,
    Suggestion,
    as_check,
    starts_with,
)

_FLAGS = "GOFLAGS"
_EVERY_PACKAGE = "./..."
_VERBOSE = "-test.v=true"  # unlike -v, it means nothing to `go build` and `go vet`
_PUT_FLAG_BACK = f'case "$GOFLAGS" in *{_VERBOSE}*) ;; *) export GOFLAGS="$GOFLAGS {_VERBOSE}" ;; esac'
_OWN_VERBOSE = re.compile(r"--?(?:test\.)?v(?:=true)?")


def _may_run(request: ReportRequest) -> bool:
    return request.may_run(RUNNER, "go.mod")


def _ask(command: Command, request: ReportRequest) -> Command:
    if not _may_run(request):
        return command
    if request.may_replace(_FLAGS):
        command = shims.with_shim(command, request, "go", _PUT_FLAG_BACK)
    return command.setting(_FLAGS, f"{request.value_of(_FLAGS, command)} {_VERBOSE}".strip())


def _tidy(output: str, request: ReportRequest) -> str:
    if "=== RUN" not in output or not _may_run(request):
        return output
    words = [word for arguments in request.trace.calls_of(RUNNER) for word in arguments]
    words += request.variables.get(_FLAGS, "").split()
    return output if any(map(_OWN_VERBOSE.fullmatch, words)) else go_test.without_passes(output)


def _narrow(argv: Sequence[str], files: Sequence[str]) -> Sequence[str]:
    """Name the files' packages in place of all."""
    has_only_flags = all(word.startswith("-") and not word.startswith(("-C", "-args")) for word in argv[2:-1])
    if tuple(argv[1:2]) != ("test",) or argv[-1] != _EVERY_PACKAGE or not has_only_flags:
        return ()
    return (*argv[:-1], *sorted({f"./{posixpath.dirname(file)}" for file in files}))


def usual_check(checkout: Path) -> list[str] | None:
    if (checkout / "go.mod").is_file():
        return ["go", "test", "./..."]
    workspace = checkout / "go.work"
    if not workspace.is_file():
        return None
    # `./...` matches nothing in a folder that is no module.
    used = re.findall(r"(?m)^\s*(?:use\s+)?(\./[\w./-]+)", workspace.read_text(errors="replace"))
    return ["go", "test", *(f"{folder.rstrip('/')}/..." for folder in used)] if used else None


RUNNER: Runner = Runner(
    name="go",
    programs=("go",),
    linting_commands=("vet",),
    files=("go.work", "go.env"),
    sections=("go.mod",),
    manifests=(r"go\.(?:mod|sum)",),
    offline={"GOPROXY": "off"},
    mentions=(r"testing\.Testing\(",),
    reporting=Reporting(ask=_ask, is_direct=starts_with("go", "test"), is_certain=False, narrow=_narrow),
    listening=Listening(applies=lambda request, _: _may_run(request), read=go_test.read, tidy=_tidy),
    suggestion=Suggestion(name="go", check=as_check(usual_check)),
)
