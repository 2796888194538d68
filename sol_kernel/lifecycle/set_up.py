"""Reads the runs of the base, so that a failure of the set-up is named as one before a worker spends."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from sol_kernel.base import disk, runtime
from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import Blocker, Ending
from sol_kernel.base.masking import Masker
from sol_kernel.base.value import Value
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.checks.gaps import NETWORK, Gap, Scene, find_gaps
from sol_kernel.domain.config_files import section_for
from sol_kernel.domain.findings import Finding, Judgement
from sol_kernel.domain.jobs import Result
from sol_kernel.domain.record import Record
from sol_kernel.domain.spec import Spec
from sol_kernel.domain.testids import file_of, named_by
from sol_kernel.domain.trees import Snapshot
from sol_kernel.judge.judging import prefetch
from sol_kernel.judge.ruling import cannot_start
from sol_kernel.judge.runs import is_tolerable
from sol_kernel.sandbox.channels import answers

_ABOUT_THE_NETWORK = re.compile(r"(?i)\b(?:mock|stub|fake|offline|network|internet)")
_ABOUT_VARIABLES = re.compile(r"(?i)\b(?:env(?:ironment)? var|unset\b|not set\b|KeyError)")
# A gap can cause these, which would otherwise read as the worker's fault.
_MAY_COME_FROM_A_GAP = {
    Blocker.STILL_FAILING,
    Blocker.CHECK_FAILED,
    Blocker.BAD_REPORT,
    Blocker.MUST_PASS,
    Blocker.HOLDOUT,
    Blocker.NOTHING_PASSED,
    Blocker.CHANGE_NOT_RUN,
}
QUICK_SECONDS = 15  # the longest that routing waits for a run of the base
STOPS = {Ending.CHECK_CANNOT_START: Blocker.CHECK_CANNOT_START, Ending.SANDBOX_LACKS: Blocker.SANDBOX_LACKS}


class Tried(Value, frozen=True, kw_only=True):
    """A check that has run in its present environment, and lacked nothing."""

    reported: bool  # it named its tests
    is_quick: bool = True


class TriedChecks:
    """A cache. With it, only the first task in an environment waits for the base before its worker starts."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "tried"

    def get(self, run: CheckRunner) -> Tried | None:
        return disk.load(self._file(run), Tried)

    def note(self, run: CheckRunner, base: Result, gaps: Sequence[Gap]) -> None:
        known = run.check.known_failures
        is_known = (gap.tests and all(map(named_by(known), gap.tests)) for gap in gaps)
        if base.drifted or cannot_start(base) or not all(is_known):
            self._file(run).unlink(missing_ok=True)
        elif self.get(run) != (tried := Tried(reported=base.tests is not None, is_quick=base.seconds < QUICK_SECONDS)):
            disk.save(self._file(run), tried)

    def _file(self, run: CheckRunner) -> Path:
        setting = run.executor.setting
        servers = list(filter(answers, setting.sandbox.ports))
        return self._folder / disk.digest(
            (run.check, setting.backend, setting.sandbox, setting.environment.id, servers)
        )


def scene_of(run: CheckRunner, snapshot: Snapshot, checkout: Path) -> Scene:
    return Scene(
        checkout=checkout,
        store=run.store,
        tree=run.base,
        left_out=snapshot.left_out,
        setting=run.executor.setting,
        cwd=run.check.cwd,
        variables=run.check.env,
    )


def _gaps_in(record: Record, run: CheckRunner, result: Result) -> list[Gap]:
    return find_gaps(result, scene_of(run, record.opened.snapshot, Path(record.checkout)))


def reason_to_stop(
    record: Record, runners: Sequence[CheckRunner], bases: Mapping[str, Result], tried: TriedChecks
) -> Ending | None:
    """The ending for a round whose work could only be blocked, or None if the worker may go on."""
    # A correction comes from an orchestrator who has read of the gap, and wants the work anyway.
    is_correction = record.corrections > 0
    endings = []
    for run in runners:
        if (base := bases.get(run.name)) is None:
            continue
        gaps = _gaps_in(record, run, base)
        tried.note(run, base, gaps)
        if cannot_start(base, record.spec.owns):
            endings.append(Ending.CHECK_CANNOT_START)
        elif not is_correction and any(_would_block(gap, run, base, record.spec) for gap in gaps):
            endings.append(Ending.SANDBOX_LACKS)
    return next(iter(endings), None)


def _would_block(gap: Gap, run: CheckRunner, base: Result, spec: Spec) -> bool:
    if _may_be_the_task(gap, spec):
        return False
    if not gap.tests:
        return not base.failing

    def counts(test: str) -> bool:
        is_demanded = named_by(spec.must_pass)(test) or file_of(test) in spec.holdout
        return is_demanded or not is_tolerable(test, base, spec, run.check.known_failures)

    return any(map(counts, gap.tests))


def _may_be_the_task(gap: Gap, spec: Spec) -> bool:
    """The task may be to do without the thing, or to write it."""
    if gap.thing == NETWORK:
        return bool(_ABOUT_THE_NETWORK.search(spec.task))
    if gap.is_variable and _ABOUT_VARIABLES.search(spec.task):
        return True
    owned = " ".join(spec.owns) if gap.module else ""
    return bool(re.search(rf"(?<!\w){re.escape(gap.thing)}(?!\w)", f"{spec.task} {owned}"))


async def explained(judgement: Judgement, record: Record, runners: Sequence[CheckRunner], masker: Masker) -> Judgement:
    """The judgement, with what the sandbox lacks where that is why it blocks."""
    was_stopped = record.ending in STOPS
    failing = [finding for finding in judgement.findings if finding.code in {*_MAY_COME_FROM_A_GAP, *STOPS.values()}]
    if not failing or (record.cancelling and not judgement.ran):
        return judgement
    bases = await prefetch(runners, record.spec)  # they are on record
    advice: list[str] = []
    outputs = []
    for run in runners:
        base = bases.get(run.name, Result(status=0))
        gaps = await runtime.offload(_gaps_in, record, run, base)
        gaps = [gap for gap in gaps if _would_block(gap, run, base, record.spec)]
        if gaps and not was_stopped:  # the work may have done without
            still = {gap.advice for gap in await runtime.offload(_gaps_in, record, run, await run(record.tree))}
            gaps = [gap for gap in gaps if gap.advice in still]
        advice += [masker.mask(gap.advice) for gap in gaps]
        if gaps or cannot_start(base, record.spec.owns):
            outputs.append(base.output)
    if was_stopped:
        # The base's failures may quote held-out tests.
        judgement = replace(judgement, output="\n".join(outputs), output_is_private=bool(record.spec.holdout))
    if not advice:
        return judgement
    others = [finding for finding in judgement.findings if finding.code is not Blocker.SANDBOX_LACKS]
    return replace(judgement, findings=(_lack(advice, Path(record.checkout)), *others))


def _lack(advice: Sequence[str], checkout: Path) -> Finding:
    remedy = Advice(
        "That is no fault of the work. Let it in as shown below, under {value} in config.toml, "
        "and delegate again. Or list those tests in known_failures. If the task is to do without it, use {correct}.",
        value=section_for(checkout),
    )
    return Finding(code=Blocker.SANDBOX_LACKS, subjects=tuple(dict.fromkeys(advice)), advice=remedy)
