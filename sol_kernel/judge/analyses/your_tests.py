"""Runs the orchestrator's acceptance tests, and an unapproved draft, with the change and without it."""

from __future__ import annotations

from dataclasses import dataclass

from sol_kernel.base import runtime
from sol_kernel.base.codes import Blocker, Grade
from sol_kernel.base.wording import counted
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.domain.acceptance import Verdict
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.judge.acceptance_runs import Acceptance, run_acceptance
from sol_kernel.judge.candidate import Candidate

ACCEPTANCE = "acceptance tests"
DRAFT = "unapproved draft"


@dataclass(frozen=True, kw_only=True)
class _Pair:
    base: Acceptance
    work: Acceptance

    @property
    def passing(self) -> list[str]:
        return self.work.named(Verdict.PASSED)

    @property
    def not_passing(self) -> list[str]:
        """With those that the change makes skip or vanish, since that is a way around them."""
        verdicts = self.work.verdicts
        if not self.passing:
            return list(verdicts or self.base.verdicts)
        ran_before = [name for name, verdict in self.base.verdicts.items() if verdict is not Verdict.SKIPPED]
        avoided = [name for name in ran_before if verdicts.get(name) is Verdict.SKIPPED]
        return [*self.work.failing, *avoided]

    @property
    def fixed(self) -> list[str]:
        failing = self.base.failing
        base_did_not_load = bool(failing) and not self.base.verdicts.keys() & self.work.verdicts.keys()
        return [name for name in self.passing if base_did_not_load or name in failing]

    @property
    def never_ran(self) -> bool:
        return all(verdict is Verdict.SKIPPED for side in (self.base, self.work) for verdict in side.verdicts.values())

    @property
    def skipped(self) -> tuple[str, ...]:
        return tuple(self.work.named(Verdict.SKIPPED))

    @property
    def failures(self) -> tuple[str, ...]:
        return tuple(f"{name}: {self.work.errors.get(name, 'it did not run to its end')}" for name in self.not_passing)

    def what_a_pass_shows(self) -> str:
        if not self.fixed:
            return f"{len(self.passing)} pass, but none fails without the change, so they say nothing of it"
        how = "an assertion" if self.base.named(Verdict.ASSERTION) else "an error"
        return f"{len(self.passing)} pass; {len(self.fixed)} fail without the change, by {how}"


async def _run_both(candidate: Candidate, run: CheckRunner, source: str) -> _Pair:
    base, work = await runtime.each(run_acceptance(run, tree, source) for tree in (candidate.base, candidate.tree))
    return _Pair(base=base, work=work)


async def acceptance(candidate: Candidate, run: CheckRunner) -> Section:
    if not candidate.spec.accept:
        return Section(title=ACCEPTANCE)
    pair = await _run_both(candidate, run, candidate.spec.accept)
    if pair.base.drifted or pair.work.drifted:
        finding = Finding(code=Blocker.ENVIRONMENT_DRIFT)
    elif pair.never_ran:
        finding = Finding(code=Blocker.ACCEPT_NOT_RUN)
    elif pair.not_passing:
        finding = Finding(code=Blocker.ACCEPT_FAILED, subjects=pair.failures)
    elif pair.skipped:  # what they ask is still open, whatever the others show
        finding = Finding(code=Blocker.ACCEPT_NOT_RUN, subjects=pair.skipped)
    else:
        earns = Grade.CONFIRMED if pair.fixed else None
        return Section(title=ACCEPTANCE, summary=pair.what_a_pass_shows(), earns=earns)
    summary = f"{len(pair.passing)} pass, {len({*pair.not_passing, *pair.skipped})} do not"
    if pair.never_ran:
        summary = "none ran"
    return Section(title=ACCEPTANCE, summary=summary, findings=(finding,), output=pair.work.output, is_private=True)


async def draft(candidate: Candidate, run: CheckRunner) -> Section:
    """A model wrote it and nobody has vouched for it, so a failure is only advice."""
    if not candidate.spec.draft:
        return Section(title=DRAFT)
    pair = await _run_both(candidate, run, candidate.spec.draft)
    if pair.never_ran:
        return Section(title=DRAFT, summary="its tests could not be run")
    if pair.not_passing:
        failed = counted(len(pair.not_passing), "test")
        summary = f"{failed} did not pass. That is advice: either the draft or the change is wrong"
        return Section(title=DRAFT, summary=summary, subjects=pair.failures, is_private=True)
    return Section(title=DRAFT, summary=pair.what_a_pass_shows(), earns=Grade.MODEL_TESTED if pair.fixed else None)
