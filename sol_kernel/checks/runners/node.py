"""Node, and its own test runner: `node --test`. Asking Node for a report also asks jest, vitest and mocha."""

from __future__ import annotations

import json
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

import msgspec

from sol_kernel.checks.formats import node_events
from sol_kernel.checks.runners import jest, mocha, npm, shims, vitest
from sol_kernel.checks.runners.runner import (
    FAILURES_PIPE,
    Command,
    CommandLine,
    Dialect,
    Identity,
    Printed,
    Reporting,
    ReportRequest,
    Runner,
)
from sol_kernel.domain.jobs import Status
from sol_kernel.domain.testids import file_of

_REPORT = "node.jsonl"
_GUEST = Path(__file__).parent.with_name("node_guest")
_OPTIONS = "NODE_OPTIONS"
_REPORTER = "--test-reporter"
_DESTINATION = "--test-reporter-destination"
_PUT_OPTIONS_BACK = 'case "$NODE_OPTIONS" in *{ours}*) ;; *) export NODE_OPTIONS={ours}" $NODE_OPTIONS" ;; esac'


def _is_direct(argv: Sequence[str], named: Sequence[Runner | None]) -> bool:
    return named[0] is RUNNER and "--test" in argv


def _ask(command: Command, request: ReportRequest) -> Command:
    trace = request.trace
    on_node = {RUNNER, npm.RUNNER, jest.RUNNER, vitest.RUNNER, mocha.RUNNER}
    if trace.runners and not trace.runners & on_node and not request.may_run(RUNNER, "package.json"):
        return command
    guest = request.folder / _GUEST.name
    shutil.copytree(_GUEST, guest, copy_function=shutil.copyfile, dirs_exist_ok=True)
    own = request.value_of(_OPTIONS, command)
    ours = " ".join([f"--require {_quoted(guest / 'preload.cjs')}", *_reporter_options(request, own, guest)])
    request.notes.parent.mkdir(exist_ok=True)
    settings: dict[str, object] = {
        "pipe": str(request.folder / _REPORT),
        "failures": str(request.folder / FAILURES_PIPE),
        "notes": str(request.notes),
        "options": ours,
        "root": str(request.root),
        "only": sorted(set(map(file_of, request.only))),
        "shard": msgspec.to_builtins(request.shard),
    }
    if request.may_replace(_OPTIONS):
        settings["shim"] = str(shims.folder_for("node", request))
        command = shims.with_shim(command, request, "node", _PUT_OPTIONS_BACK.format(ours=shlex.quote(ours)))
    (guest / "settings.json").write_text(json.dumps(settings))
    return command.setting(_OPTIONS, f"{ours} {own}".strip())


def _reporter_options(request: ReportRequest, own: str, guest: Path) -> list[str]:
    """The options that add our reporter to those of `node --test`.

    Node pairs reporters with destinations, and lets only a sole reporter go without one. So they must suit every call.
    """
    calls = [[*own.split(), *arguments] for arguments in request.trace.calls_of(RUNNER)] or [own.split()]
    if any(_REPORTER in word and word.startswith(_OPTIONS) for word in request.trace.words):
        return []
    shapes = {(_REPORTER in flags, _DESTINATION in flags) for flags in map(_flags_among, calls)}
    if len(shapes) > 1:
        return []
    has_reporter, has_destination = shapes.pop()
    options = [f"{_REPORTER}={_quoted(guest / 'node_test.cjs')}", f"{_DESTINATION}=stdout"]
    if not has_reporter:
        options.append(f"{_REPORTER}=spec")
    if not has_destination:
        options.append(f"{_DESTINATION}=stdout")
    return options


def _flags_among(words: Sequence[str]) -> set[str]:
    return {word.partition("=")[0] for word in words}


def _quoted(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)


def _status(case: Element, _identity: Identity) -> Status | None:
    """For a report that the project has Node write. A todo may fail without failing the run."""
    if case.find("skipped[@type='todo']") is None:
        return None
    return Status.SKIPPED if case.find("failure") is None else Status.XFAILED


RUNNER: Runner = Runner(
    name="node",
    programs=("node", "nodejs"),
    files=("node.config.json", ".c8rc*", ".nycrc*"),
    sections=("c8", "nyc"),
    mentions=("NODE_TEST",),
    command=CommandLine(
        runs_scripts=True,
        test_flags=("--test",),
        loading_flags=("--require", "--import", "--loader", _REPORTER, "--env-file"),
    ),
    reporting=Reporting(file=_REPORT, is_pipe=True, ask=_ask, is_direct=_is_direct, read=node_events.read),
    dialect=Dialect(identify=lambda case, files: None, status=_status),
    printed=Printed(total=r"^\S+ tests (\d+)$", skipped=r"^\S+ skipped (\d+)$"),
)
