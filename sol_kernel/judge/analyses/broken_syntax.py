"""Finds changed files that no longer compile or parse, or that use a name which they no longer have."""

from __future__ import annotations

from collections.abc import Sequence

from sol_kernel.base import runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.base.wording import counted
from sol_kernel.domain.acceptance import Verdict
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.judge.acceptance_runs import run_acceptance
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.reading.compiling import Doubt, find_doubts
from sol_kernel.judge.reading.damage import LINE_IN_ERROR, damaged_files
from sol_kernel.judge.reading.suspects import place_in
from sol_kernel.judge.reading.unbound import undefined_names
from sol_kernel.judge.runs import CheckRuns

TITLE = "syntax"
_MOST_CONFIRMED = 20  # files that are handed to the check's interpreter
_FIND_A_FAULT = """
import warnings

def fault_in(source):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(source, "module", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        return getattr(error, "lineno", None) or 1
"""
_COMPILING = """
def test_{number}():
    line = fault_in({new!r})
    if line and not fault_in({old!r}):
        raise AssertionError("line %d" % line)
"""


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    doubts = await runtime.offload(find_doubts, runs)
    findings = await _not_compiling(runs, doubts) if doubts else []
    damaged = await runtime.offload(lambda: tuple(damaged_files(runs)))
    if damaged:
        note = "it holds a new edit marker, or it parsed on the base and does not now"
        findings.append(Finding(code=Blocker.DOES_NOT_COMPILE, subjects=damaged, note=note))
    lost, unknown = await runtime.offload(undefined_names, runs)
    if lost:
        message = "A changed file uses a name that it does not define or import."
        note = "its names were read, and compared with the base's"
        findings.append(Finding(code=Blocker.DOES_NOT_COMPILE, subjects=lost, note=note, message=message))
    summary = f"nothing in its file defines {counted(len(unknown), 'name')} that new code uses" if unknown else ""
    return Section(title=TITLE, summary=summary, subjects=unknown, findings=tuple(findings))


async def _not_compiling(runs: CheckRuns, doubts: Sequence[Doubt]) -> list[Finding]:
    """The check's interpreter has the last word, since it may be older or newer than this kernel's."""
    doubts = sorted(doubts, key=lambda doubt: doubt.line is None)[:_MOST_CONFIRMED]
    source = await runtime.offload(_compiling_tests, runs.candidate, doubts)
    outcome = await run_acceptance(runs.run, runs.candidate.tree, source)
    confirmed = []
    unconfirmed = []
    for number, doubt in enumerate(doubts):
        file = doubt.file
        assert file.new
        verdict = outcome.verdicts.get(f"test_{number}")
        if verdict is Verdict.ASSERTION:
            where = LINE_IN_ERROR.search(outcome.errors.get(f"test_{number}", ""))
            confirmed.append(place_in(file.path, file.new.text, int(where[1]) if where else 1))
        elif verdict is not Verdict.PASSED and doubt.line and (not file.old or file.old.module):
            unconfirmed.append(place_in(file.path, file.new.text, doubt.line))
    notes = {
        "the check's Python could not compile it": confirmed,
        "this kernel's Python could not compile it, and the check's could not be asked": unconfirmed,
    }
    code = Blocker.DOES_NOT_COMPILE
    return [Finding(code=code, subjects=tuple(subjects), note=note) for note, subjects in notes.items() if subjects]


def _compiling_tests(candidate: Candidate, doubts: Sequence[Doubt]) -> str:
    """Tests that fail for a file which compiled before, and does not now."""
    tests = [_FIND_A_FAULT]
    for number, doubt in enumerate(doubts):
        old = doubt.file.old.text if doubt.file.old else ""
        new = candidate.store.contents(candidate.tree, doubt.file.path) or b""
        tests.append(_COMPILING.format(number=number, old=old, new=new))
    return "\n".join(tests)
