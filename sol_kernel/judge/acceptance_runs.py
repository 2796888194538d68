"""Runs acceptance tests on a tree, with the interpreter and the import paths of the check."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sol_kernel.base.fence import one_line
from sol_kernel.checks.check_runner import BARE_PYTHON, CheckRunner
from sol_kernel.domain.acceptance import Verdict, as_test_module
from sol_kernel.domain.jobs import Errand, Result

_PYTHON = re.compile(r"(?:python|pypy)[\d.]*")
_ROW = re.compile(r"(?P<process>\d+)\t(?P<word>\w+)\t(?P<name>[^\t]*)\t?(?P<error>.*)", re.DOTALL)
_LONGEST_ERROR = 300
# What one process can say of a test, from the word that counts least to the one that counts most.
_WORDS = {
    "announced": Verdict.ERROR,  # and never finished
    "passed": Verdict.PASSED,
    "skipped": Verdict.SKIPPED,
    "failed": Verdict.ERROR,
    "error": Verdict.ERROR,
    "assertion": Verdict.ASSERTION,
}


@dataclass(frozen=True, kw_only=True)
class Acceptance:
    verdicts: dict[str, Verdict]  # by the test's name. Empty if none could be run
    errors: dict[str, str]  # for each that failed: its exception, in a line. Model text
    output: str  # model text
    drifted: bool = False  # the dependencies are not the ones on record
    observed: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by the observers that were asked for

    def named(self, *verdicts: Verdict) -> list[str]:
        return [name for name, verdict in self.verdicts.items() if verdict in verdicts]

    @property
    def failing(self) -> list[str]:
        return self.named(Verdict.ASSERTION, Verdict.ERROR)


async def run_acceptance(
    run: CheckRunner, tree: str, source: str, *, attempt: int = 1, observers: dict[str, Any] | None = None
) -> Acceptance:
    """They run inside the check's own command. If that never reaches a Python test, they run on its interpreter."""
    errand = Errand(accept=as_test_module(source), observers=observers or {}, needs_report=False)
    outcome = Acceptance(verdicts={}, errors={}, output="")
    for argv in _commands(run):
        result = await run(tree, attempt=attempt, errand=errand, argv=argv)
        outcome = replace(_read(result), observed=result.observed)
        if outcome.verdicts or result.stopped or result.drifted:
            break
    return outcome


def _commands(run: CheckRunner) -> Iterator[tuple[str, ...]]:
    if run.trace.may_test_python and run.check != BARE_PYTHON:
        yield run.check.argv
    for python in dict.fromkeys(_interpreters(run)):
        yield (python, "-m", "sol_guest")


def _interpreters(run: CheckRunner) -> Iterator[str]:
    """From the likeliest on. The project's own environment comes first on the sandbox's PATH."""
    words = [*run.check.argv, *sorted(run.trace.words)]
    yield from (word for word in words if _PYTHON.fullmatch(posixpath.basename(word)))
    folder = posixpath.dirname(run.check.argv[0])
    if posixpath.basename(folder) == "bin":
        yield f"{folder}/python"
    yield from BARE_PYTHON.argv


def _read(result: Result) -> Acceptance:
    sessions = [_of_one_process(rows, result.output) for rows in _by_process(result.observed.get("acceptance", ()))]
    nothing = Acceptance(verdicts={}, errors={}, output=result.output, drifted=result.drifted)
    if result.drifted:
        return nothing
    # A wrapper may run pytest for several parts of a project, and the tests can import only one of those.
    return min(sessions, key=_how_little_it_shows, default=nothing)


def _how_little_it_shows(session: Acceptance) -> tuple[bool, bool, int]:
    return (not session.named(Verdict.ASSERTION), not session.named(Verdict.PASSED), -len(session.failing))


def _by_process(items: Iterable[str]) -> list[list[re.Match[str]]]:
    rows: dict[str, list[re.Match[str]]] = {}
    for item in items:
        row = _ROW.match(item)
        if row and row["word"] in _WORDS:
            rows.setdefault(row["process"], []).append(row)
    return list(rows.values())


def _of_one_process(rows: Iterable[re.Match[str]], output: str) -> Acceptance:
    words: dict[str, str] = {}
    errors = {}
    for row in rows:
        name = row["name"]
        words[name] = max(row["word"], words.get(name, "announced"), key=list(_WORDS).index)
        if row["error"]:
            errors[name] = one_line(" ".join(row["error"].split()), _LONGEST_ERROR)
    return Acceptance(verdicts={name: _WORDS[word] for name, word in words.items()}, errors=errors, output=output)
