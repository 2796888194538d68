"""Lets the failure out of each new fallback that makes data up or hides any error. The tests must still pass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sol_kernel.base import runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.base.wording import counted
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.domain.testids import file_of
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.probes import Probe
from sol_kernel.judge.questioning import culprits, newly_passing, probe_edits
from sol_kernel.judge.reading.code import readable
from sol_kernel.judge.reading.fallbacks import Fallback, Kind, fallbacks
from sol_kernel.judge.reading.fix_fallbacks import fix_fallbacks
from sol_kernel.judge.reading.project import function_name_of
from sol_kernel.judge.reading.purpose import provokes_a_failure
from sol_kernel.judge.reading.suspects import Suspect, places
from sol_kernel.judge.reading.task import Task
from sol_kernel.judge.runs import CheckRuns

TITLE = "swallowed errors"


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    found = await runtime.offload(_fallbacks_in, runs)
    tables = [fallback.suspect for fallback in found if fallback.kind is Kind.MADE_UP_DATA]
    others = [fallback.suspect for fallback in found if fallback.kind is not Kind.MADE_UP_DATA]
    # A default or a catch-all that comes with a test of its own is a feature. Made-up data never is.
    findings = await runtime.each([_finding(runs, tables, users_only=False), _finding(runs, others, users_only=True)])
    if any(findings) or not found:
        return Section(title=TITLE, findings=tuple(filter(None, findings)))
    summary = f"{counted(len(found), 'new fallback')} may hide a failure, though no fix was seen to rest on that"
    return Section(title=TITLE, summary=summary, subjects=places([*tables, *others]))


def _fallbacks_in(runs: CheckRuns) -> list[Fallback]:
    codes = readable(runs.sources)
    task = Task.of(runs.spec)
    found = fallbacks(codes, task)
    live = runs.spec.live
    if live and runs.spec.fixes_a_cell:
        known = {fallback.suspect.place for fallback in found}
        found += [more for more in fix_fallbacks(codes, task, raised=live.name) if more.suspect.place not in known]
    return found


async def _finding(runs: CheckRuns, suspects: Sequence[Suspect], *, users_only: bool) -> Finding | None:
    async def question(some: Sequence[Suspect]) -> Probe:
        outcome = await probe_edits(runs, some)
        broken = newly_passing(runs, outcome.broken, users_only=users_only)
        outcome = replace(outcome, broken=broken)
        return await runtime.offload(_without_tests_of_failure, runs, outcome)

    has_tests_apart = runs.spec.accept or runs.candidate.live
    if not has_tests_apart and runs.work.tests and not newly_passing(runs, runs.passing, users_only=users_only):
        return None
    guilty, outcome = await culprits(suspects, question)
    if not guilty:
        return None
    if runs.spec.fixes_a_cell and not outcome.broken:
        message = "The cell passes only because an error is swallowed, or a value is made up."
        note = "without the fallback, the cell failed"
        return Finding(code=Blocker.SWALLOWED_ERROR, subjects=places(guilty), note=note, message=message)
    note = f"with the failure raised in place of the fallback, {outcome.what_broke}"
    return Finding(code=Blocker.SWALLOWED_ERROR, subjects=places(guilty), note=note)


def _without_tests_of_failure(runs: CheckRuns, outcome: Probe) -> Probe:
    """A test of the user's that makes something fail on purpose asks for that failure to be handled."""
    others = (t for t in outcome.broken if not provokes_a_failure(runs.base_text(file_of(t)), function_name_of(t)))
    if provokes_a_failure(runs.spec.accept or ""):
        outcome = replace(outcome, acceptance_broken=0)
    return replace(outcome, broken=tuple(others))
