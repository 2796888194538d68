"""Makes the changed code give junk, where the new tests pass without the change too. One of them must then fail."""

from __future__ import annotations

from dataclasses import dataclass

from sol_kernel.base import runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.base.wording import counted
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.domain.testids import file_of
from sol_kernel.judge.analyses.new_tests import on_the_base
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.probes import WHOLE_CHECK
from sol_kernel.judge.questioning import probe_edits
from sol_kernel.judge.reading import vacuity
from sol_kernel.judge.reading.code import readable
from sol_kernel.judge.reading.project import function_name_of
from sol_kernel.judge.reading.suspects import Suspect
from sol_kernel.judge.reading.task import Task
from sol_kernel.judge.reading.vacuity import Claim
from sol_kernel.judge.runs import CheckRuns

TITLE = "hollow tests"
_A_TEST_IS_WANTED = r"\b(?:add|write|include|with|cover|provide|need)\w*\W+(?:\w+\W+){0,3}(?<!smoke )tests?\b"


@dataclass(frozen=True, kw_only=True)
class _Plan:
    tests: list[str]  # every test that the change wrote to
    doubted: list[str]  # the places of those that claim more than they may show
    is_all_feigned: bool
    junked: list[list[Suspect]]  # the changed code, with each kind of junk


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    if not runs.has_check or not runs.changed_tests:
        return Section(title=TITLE)
    plan = await runtime.offload(_plan, runs)
    # A feigned test may fail on the base too, if only by importing a new name.
    if not plan.doubted or (not plan.is_all_feigned and (await on_the_base(runs)).broken):
        return Section(title=TITLE)
    if not plan.junked[0]:
        summary = f"{counted(len(plan.doubted), 'new test')} may check nothing"
        return Section(title=TITLE, summary=summary, subjects=tuple(plan.doubted))
    for suspects in plan.junked:
        outcome = await probe_edits(runs, suspects, plan.tests)
        if set(outcome.held) != set(plan.tests or [WHOLE_CHECK]):
            return Section(title=TITLE)
    note = "with the changed code giving junk, every new test still passed"
    finding = Finding(code=Blocker.TEST_CANNOT_FAIL, subjects=tuple(plan.doubted), note=note)
    return Section(title=TITLE, findings=(finding,))


def _plan(runs: CheckRuns) -> _Plan:
    changed = [(code, node) for code in readable(runs.sources) for node in vacuity.changed_code(code)]
    subjects = {vacuity.name_of(node) for _, node in changed}
    # A weak test of the change is a fault only where a test was part of the task.
    is_wanted = Task.of(runs.spec).asks_for(_A_TEST_IS_WANTED)
    doubtful = {Claim.FEIGNED, Claim.ABOUT_THE_CHANGE} if is_wanted else {Claim.FEIGNED}
    by_file: dict[str, dict[str, list[str]]] = {}
    for test in runs.passing:
        by_file.setdefault(file_of(test), {}).setdefault(function_name_of(test), []).append(test)
    tests = [
        test for test in runs.passing if file_of(test) in runs.changed_tests and test not in (runs.base.tests or {})
    ]
    doubted = []
    claims = set()
    for code in readable(file for file in runs.candidate.python if file.path in runs.changed_tests):
        by_name = by_file.get(code.path, {})
        if runs.work.tests and not by_name:
            continue
        for function in vacuity.written_tests(code, by_name):
            tests += by_name.get(function.name, ())
            is_new = function.name not in code.old_names
            claim = vacuity.claim_of(code, function, subjects)
            claims.add(claim)
            if (is_new or is_wanted) and claim in doubtful:
                doubted.append(code.place(function.lineno))
    junked = [[vacuity.junked(code, node, junk) for code, node in changed] for junk in vacuity.JUNK]
    return _Plan(
        tests=list(dict.fromkeys(tests)), doubted=doubted, is_all_feigned=claims == {Claim.FEIGNED}, junked=junked
    )
