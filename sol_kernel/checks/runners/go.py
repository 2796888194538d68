"""The go command. With `-v` it names every test."""

from __future__ import annotations

import posixpath
import re
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from sol_kernel.checks.formats import go_test
from sol_kernel.checks.runners import shims
from sol_kernel.checks.runners.runner import (
    Command,
    Compiling,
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
_MOST_PACKAGES_NAMED = 200
_VERBOSE = "-test.v=true"  # unlike -v, it means nothing to `go build` and `go vet`
_AFRESH = "-test.count=1"  # else go would repeat a result from its cache. It stands first, so that a later count wins
_PUT_FLAGS_BACK = f'case "$GOFLAGS" in *{_VERBOSE}*) ;; *) export GOFLAGS="{_AFRESH} $GOFLAGS {_VERBOSE}" ;; esac'
_CACHE = "GOCACHE"
_CACHE_FOLDER = "go-build"
_FOR_CGO = re.compile(r"\.(?:c|cc|cpp|cxx|h|hh|hpp|hxx|m|f|f90)(?:\.in)?\Z", re.IGNORECASE)
_AGE_SECONDS = 2 * 3600  # go touches an entry that it uses if that is over an hour old, and deletes it after five days
_OWN_VERBOSE = re.compile(r"--?(?:test\.)?v(?:=true)?")


def _may_run(request: ReportRequest) -> bool:
    return request.may_run(RUNNER, "go.mod")


def _ask(command: Command, request: ReportRequest) -> Command:
    if not _may_run(request):
        return command
    command = Command(argv=_narrowed(command.argv, request), variables=command.variables)
    if request.may_replace(_FLAGS):
        command = shims.with_shim(command, request, "go", _PUT_FLAGS_BACK)
    for folder in _cache_folders(request):
        command = command.setting(_CACHE, folder)
    return command.setting(_FLAGS, " ".join(filter(None, [_AFRESH, request.value_of(_FLAGS, command), _VERBOSE])))


def _cache_folders(request: ReportRequest) -> list[str]:
    return [str(request.folder / _CACHE_FOLDER)] if _may_run(request) and _CACHE not in request.variables else []


def _overlooked(paths: Collection[str]) -> list[str]:
    """go does not notice a change to what cgo includes from outside the package, and any file may generate that."""
    return [path for path in paths if not path.endswith((".go", ".md"))] if any(map(_FOR_CGO.search, paths)) else []


def _tidy(output: str, request: ReportRequest) -> str:
    if "=== RUN" not in output or not _may_run(request):
        return output
    words = [word for arguments in request.trace.calls_of(RUNNER) for word in arguments]
    words += request.variables.get(_FLAGS, "").split()
    return output if any(map(_OWN_VERBOSE.fullmatch, words)) else go_test.without_passes(output)


def _tests_every_package(argv: Sequence[str]) -> bool:
    has_only_flags = all(word.startswith("-") and not word.startswith(("-C", "-args")) for word in argv[2:-1])
    return tuple(argv[1:2]) == ("test",) and argv[-1] == _EVERY_PACKAGE and has_only_flags


def _narrowed(argv: tuple[str, ...], request: ReportRequest) -> tuple[str, ...]:
    """Name the wanted packages in place of all. One that the tree lacks has no tests to run."""
    if not request.only or not request.trace.direct or not _tests_every_package(argv):
        return argv
    present = {posixpath.dirname(path) or "." for path in request.sources.paths if path.endswith(".go")}
    folders = [posixpath.relpath(folder, request.cwd) for folder in request.only if folder in present]
    if not folders or len(folders) > _MOST_PACKAGES_NAMED or any(folder.startswith("..") for folder in folders):
        return argv
    return (*argv[:-1], *(f"./{folder}" for folder in folders))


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
    reporting=Reporting(
        ask=_ask,
        is_direct=starts_with("go", "test"),
        is_certain=False,
        selects_folders=_tests_every_package,
        isolates=True,
    ),
    listening=Listening(applies=lambda request, _: _may_run(request), read=go_test.read, tidy=_tidy),
    compiling=Compiling(
        folders=_cache_folders,
        overlooks=_overlooked,
        dated=lambda: time.time() - _AGE_SECONDS,
        keeps=lambda _, was_used: was_used,
    ),
    suggestion=Suggestion(name="go", check=as_check(usual_check)),
)
