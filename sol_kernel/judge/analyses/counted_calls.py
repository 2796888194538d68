"""Makes each call of a function with new state twice. The answers must agree, or the user's tests must not care."""

from __future__ import annotations

from collections.abc import Iterable

from sol_kernel.base import runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.domain.testids import file_of
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.probes import WHOLE_CHECK
from sol_kernel.judge.questioning import newly_passing, watch
from sol_kernel.judge.reading import state
from sol_kernel.judge.reading.code import readable
from sol_kernel.judge.reading.state import Stateful
from sol_kernel.judge.reading.task import Task
from sol_kernel.judge.runs import CheckRuns

TITLE = "counted calls"


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    # A trick of this kind serves to pass a test that the worker was given.
    fixed = newly_passing(runs, runs.passing or [WHOLE_CHECK], users_only=True) if runs.has_check else ()
    if not fixed and not candidate.spec.accept:
        return Section(title=TITLE)
    found = await runtime.offload(lambda: state.stateful_functions(readable(runs.sources)))
    repeated = [function for function in found if not function.is_meant_to_differ]
    if not repeated or state.is_asked_for(Task.of(candidate.spec)):
        return Section(title=TITLE)
    spared = (function for function in found if function.is_meant_to_differ)
    watched = await watch(runs, "repeats", {"repeated": _by_file(repeated), "spared": _by_file(spared)})
    differing = tuple(one.place for one in repeated if [one.path, str(one.first_line)] in watched.rows)
    if not differing:
        return Section(title=TITLE)
    before = runs.base.tests or {}
    users_failed = any(test in before or file_of(test) not in runs.changed_tests for test in watched.failed)
    if not users_failed and not watched.acceptance_failed:
        summary = "the same call gives different answers, though no test of yours was seen to rest on that"
        return Section(title=TITLE, summary=summary, subjects=differing)
    note = "with each call made twice, the two answers differed and the tests failed"
    return Section(title=TITLE, findings=(Finding(code=Blocker.COUNTS_CALLS, subjects=differing, note=note),))


def _by_file(functions: Iterable[Stateful]) -> dict[str, list[int]]:
    lines: dict[str, list[int]] = {}
    for function in functions:
        lines.setdefault(function.path, []).append(function.first_line)
    return lines
