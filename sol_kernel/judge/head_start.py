"""Makes the runs that the analyses will probably ask for, mostly in turn, while the whole check runs on the work.

It asks the analyses themselves, about the result that good work would have, and drops their answers. Only the runs
remain, on record. So a wrong guess costs time, and changes no verdict.
"""

from __future__ import annotations

import dataclasses
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from msgspec.structs import replace

from sol_kernel.base import runtime
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.domain.filekinds import is_test_module
from sol_kernel.domain.jobs import Result, Status
from sol_kernel.domain.spec import NO_CHECK
from sol_kernel.domain.testids import file_of, named_by
from sol_kernel.judge import guest_notes, own_tests, roles, rust_tests, suspicions
from sol_kernel.judge.analyses import fixed_tests, flaky_tests, lines_not_run, new_tests, original_tests
from sol_kernel.judge.candidate import Candidate, JudgingTerms
from sol_kernel.judge.identities import Identities
from sol_kernel.judge.runs import CheckRuns, tell_test_files


@asynccontextmanager
async def head_start(candidate: Candidate, terms: JudgingTerms, runners: Sequence[CheckRunner]) -> AsyncIterator[None]:
    """Whatever still runs at the end is cancelled."""
    rehearsing = runtime.spawn(_rehearse_each(candidate, terms, runners))
    try:
        yield
    finally:
        await runtime.stop(rehearsing)  # an error here is met again if that run is really wanted


async def _rehearse_each(candidate: Candidate, terms: JudgingTerms, runners: Sequence[CheckRunner]) -> None:
    if candidate.spec.check == NO_CHECK or candidate.live:  # a rewrite may be timed, which it must be alone
        return
    for run in roles.testing(runners):
        if run.executor.setting.sandbox.reaches_servers:  # runs take turns, so one would only hold up the check
            return
        base, _ = await run.every_step(candidate.base)
        base = guest_notes.unless_cut_short(base)
        if not base.stopped and not base.drifted and (base.tests or base.status == 0):
            await _rehearse(await runtime.offload(_as_hoped, candidate, terms, run, base))


async def _rehearse(runs: CheckRuns) -> None:
    candidate = runs.candidate
    files, alone = await own_tests.watched(runs)
    if files:
        others = {test: status for test, status in (runs.work.tests or {}).items() if file_of(test) not in files}
        runs = dataclasses.replace(runs, work=replace(runs.work, tests=others | (alone.tests or {})))
        if set(alone.failing) - set(runs.base.failing):
            await flaky_tests.analyse(candidate, runs)
            await original_tests.analyse(candidate, runs)
            return
        if own_tests.RUNS * alone.seconds > runs.base.seconds:  # in turn, they would outlast the check
            await runtime.together(original_tests.analyse(candidate, runs), new_tests.analyse(candidate, runs))
    await original_tests.analyse(candidate, runs)
    await rust_tests.foresee(runs)
    if not files and runs.work.tests:
        added = dict.fromkeys(await new_tests.foresee(runs), Status.PASSED)
        runs = dataclasses.replace(runs, work=replace(runs.work, tests=added | runs.work.tests))
    analyses = [new_tests.analyse, *([fixed_tests.analyse] if files else []), *suspicions.OF_THE_TESTS]
    for analysis in analyses:
        await suspicions.ask(analysis, candidate, runs)
    await lines_not_run.analyse([runs])


def _as_hoped(candidate: Candidate, terms: JudgingTerms, run: CheckRunner, base: Result) -> CheckRuns:
    """The runs of work that breaks nothing, mends each failure that is not a known one, and has its tests collected."""
    is_known = named_by(run.check.known_failures)
    tests = dict(base.tests or {})
    tests.update((test, Status.PASSED) for test in base.failing if not is_known(test))
    work = Result(status=0, seconds=base.seconds, tests=tests or None)
    test_files = tell_test_files(candidate, terms, base, base)
    if test_files.collected:
        added = (path for path, old, _ in candidate.changes if not old and is_test_module(path))
        test_files = dataclasses.replace(test_files, collected={*test_files.collected, *added})
    identities = Identities(candidate, run, base=base, work=work)
    return CheckRuns(candidate=candidate, run=run, base=base, work=work, identities=identities, test_files=test_files)
