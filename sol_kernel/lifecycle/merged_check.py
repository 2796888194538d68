"""Checks work again once it is merged with newer edits, or with other episodes."""

from __future__ import annotations

import dataclasses
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from msgspec.structs import replace

from sol_kernel.base import disk, runtime
from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import Blocker, RefusalCode
from sol_kernel.base.excerpts import clip_output
from sol_kernel.base.fence import Fence, listed
from sol_kernel.base.refusal import Refusal
from sol_kernel.base.wording import counted
from sol_kernel.checks.admission import Reuse
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.checks.environment import prepare
from sol_kernel.checks.local_runners import local_runners
from sol_kernel.domain import events as ev
from sol_kernel.domain.config import Check
from sol_kernel.domain.findings import Finding
from sol_kernel.domain.jobs import Environment
from sol_kernel.domain.record import Record
from sol_kernel.domain.testids import named_by
from sol_kernel.domain.trees import Snapshot
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.combining import Checked, findings_of, telling_output
from sol_kernel.judge.judging import judge_merged
from sol_kernel.lifecycle.assess import judging_terms
from sol_kernel.lifecycle.live.checking import live_check_of
from sol_kernel.lifecycle.maskers import masker_of
from sol_kernel.lifecycle.preflight import checks_to_run
from sol_kernel.lifecycle.workshop import Workshop
from sol_kernel.sandbox.probe import find_sandbox
from sol_kernel.sandbox.process import Sandbox

_LONGEST_OUTPUT = 2000


@dataclass(frozen=True, kw_only=True)
class _Failure:
    findings: Sequence[Finding]
    output: str


def checks_at_ship(record: Record) -> Mapping[str, Check]:
    """Empty if the episode has nothing that merged work could fail."""
    return checks_to_run(record.checks, needs_python=bool(record.spec.accept or record.spec.live))


class MergedCheck:
    def __init__(self, workshop: Workshop, checkout: Snapshot, records: Sequence[Record], trees: Sequence[str]) -> None:
        """`trees[n]` is the checkout with the work of the first n records."""
        self._workshop = workshop
        self._checkout = checkout
        self._records = records
        self._trees = trees
        self._reuse = Reuse.from_now(workshop.ledger)  # a failure at an earlier ship may have been an accident
        self._environments: dict[str, Environment] = {}

    async def require_pass(self) -> None:
        """Raises a Refusal that names the first episode with which the check fails."""
        failing = len(self._records)
        if await self._passes_against_the_recorded_base():
            return
        failure = await self._failure(failing)
        if not failure:
            return
        passing = 0
        while failing - passing > 1:
            middle = (passing + failing) // 2
            if earlier := await self._failure(middle):
                failing = middle
                failure = earlier
            else:
                passing = middle
        raise _refusal(self._records[failing - 1], failing - 1, failure)

    async def _passes_against_the_recorded_base(self) -> bool:
        """Whether all the work passes, going by a run of the checkout from the time in which it was judged.

        Tasks often fix tests, so the checkout fails, and would be run again. Here its old failures excuse nothing.
        """
        ledger = self._workshop.ledger
        for record in self._records:
            if record.base != self._checkout.tree or record.opened.terms.sandbox.reaches_servers:
                return False
        began = min(ledger.last_seq(record.id, ev.Began) for record in self._records)
        reuse = dataclasses.replace(self._reuse, failures_after=began)
        async with aclosing(self._checked(len(self._records), reuse)) as of_each:
            async for record, checked in of_each:
                if findings_of(checked) or _fixes_undone(record, checked) or any(map(_rests_on_an_excuse, checked)):
                    return False
        return True

    async def _failure(self, count: int) -> _Failure | None:
        """What stands against the first `count` episodes together, under the check of each."""
        async with aclosing(self._checked(count, self._reuse)) as of_each:
            async for record, checked in of_each:
                if findings := findings_of(checked) or _fixes_undone(record, checked):
                    _, output = telling_output(checked)
                    return _Failure(findings=findings, output=output)
        return None

    async def _checked(self, count: int, reuse: Reuse) -> AsyncGenerator[tuple[Record, list[Checked]], None]:
        """Each of the first `count` episodes, with what its checks make of them all together."""
        together = self._records[:count]
        allowed = tuple(path for record in together for path in record.spec.allow)
        rulings: dict[str, list[Checked]] = {}
        for record in together:
            checks = checks_at_ship(record)
            if not checks:
                continue
            key = _what_is_asked(record)
            if key not in rulings:
                sandbox = await find_sandbox(record.opened.terms.sandbox.backend, self._workshop.places.cache)
                candidate = Candidate(
                    base=self._checkout.tree,
                    tree=self._trees[count],
                    spec=replace(record.spec, allow=allowed),
                    store=self._workshop.workbench.store,
                    live=live_check_of(self._workshop, record, sandbox),
                )
                runners = await self._runners(record, checks, sandbox, reuse)
                rulings[key] = await judge_merged(candidate, judging_terms(record), runners)
            yield record, rulings[key]

    async def _runners(
        self, record: Record, checks: Mapping[str, Check], sandbox: Sandbox, reuse: Reuse
    ) -> list[CheckRunner]:
        workbench = self._workshop.workbench
        settings = record.opened.terms.sandbox
        key = disk.digest((checks, settings))
        if key not in self._environments:
            self._environments[key] = await runtime.offload(
                prepare, workbench, self._checkout, list(checks.values()), settings
            )
        return local_runners(
            workbench,
            sandbox,
            checks=checks,
            base=self._checkout.tree,
            environment=self._environments[key],
            settings=settings,
            masker=masker_of(record),
            episode=record.id,
            reuse=reuse,
            shares_every_tree=True,
            apart=record.file_kept_from_checks,
        )


def _what_is_asked(record: Record) -> str:
    """The same for episodes whose checks would rule alike on any tree."""
    spec = record.spec
    if spec.accept or spec.live:
        return record.id
    terms = record.opened.terms
    return disk.digest((record.checks, spec.check, spec.must_pass, spec.holdout, terms.sandbox, terms.tests))


def _rests_on_an_excuse(checked: Checked) -> bool:
    """Whether the check fails, but for the failures that the project declares."""
    work = checked.runs.work
    is_known = named_by(checked.runs.run.check.known_failures)
    return bool(work.status) and not (work.failing and all(map(is_known, work.failing)))


def _fixes_undone(record: Record, merged: Sequence[Checked]) -> tuple[Finding, ...]:
    """Against the new base, a test that this work had fixed would only look like one that failed before."""
    fixed = record.judgement.tests.fixed if record.judgement and record.judgement.tests else ()
    failing = {test for one in merged for test in one.runs.work.failing} if fixed else set()
    unfixed = tuple(test for test in fixed if test in failing)
    return (Finding(code=Blocker.TESTS_BROKEN, subjects=unfixed),) if unfixed else ()


def _refusal(record: Record, episodes_before: int, failure: _Failure) -> Refusal:
    beside = "the checkout as it is now"
    if episodes_before:
        beside += f" and the {counted(episodes_before, 'episode')} before it"
    codes = [finding.code for finding in failure.findings]
    advice = "Delegate with {start_from}"
    if set(codes) == {Blocker.STILL_FAILING}:
        advice = "Those fail without it too: {amend_must_pass} costs nothing"
    elif {Blocker.CHECK_STOPPED, Blocker.BASE_STOPPED}.intersection(codes):
        advice = "Ship again, which runs the check again"
    remedy = f"Nothing was written, and it stays open. {advice}, or close it."
    if record.undone:
        remedy = "Nothing was written, and it stays undone. Mend the checkout, or delegate with {start_from}."
    details = [listed(finding.code, finding.subjects) for finding in failure.findings]
    details.append(clip_output(failure.output, _LONGEST_OUTPUT))
    return Refusal(
        RefusalCode.MERGED_CHECK_FAILED,
        f"{record.id} fails with {beside}: {', '.join(codes)}.",
        Advice(remedy, record.id),
        Fence().around("\n".join(details)),
    )
