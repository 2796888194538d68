"""Judges a change: the gates first, then the check, then each analysis."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from sol_kernel.base import runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.base.masking import Masker
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.domain.findings import Finding, Judgement, Section
from sol_kernel.domain.jobs import Result
from sol_kernel.judge import gates, ruling
from sol_kernel.judge.analyses import flaky_tests, original_tests
from sol_kernel.judge.candidate import Candidate, JudgingTerms
from sol_kernel.judge.description import describe_change, masked_findings
from sol_kernel.judge.ruling import Ruling
from sol_kernel.judge.runs import CheckRuns, run_check

Analysis = Callable[[Candidate, CheckRuns], Awaitable[Section]]
ANALYSES: tuple[Analysis, ...] = (original_tests.analyse, flaky_tests.analyse)


async def judge(
    candidate: Candidate, terms: JudgingTerms, run: CheckRunner | None, known: Sequence[Finding] = ()
) -> Judgement:
    """All that can be said of a change. `run` is None where no check was asked for.

    `known` are findings that the caller already has, such as a worker that did not finish. They act as gates do.
    """
    trace = await runtime.offload(lambda: run.trace) if run else None
    gated = (*known, *await runtime.offload(gates.gate, candidate, terms, trace))
    describing = runtime.spawn(runtime.offload(describe_change, candidate, terms, gated))
    codes = {finding.code for finding in gated}
    if run and Blocker.CHECK_CANNOT_START in codes:
        base = await run(candidate.base)
        return replace(await describing, output=base.output)
    if not run or codes & gates.STOPS_THE_CHECK:
        return await describing

    runs = await run_check(candidate, terms, run)
    sections = [await analyse(candidate, runs) for analyse in ANALYSES]
    result = ruling.rule(runs, sections)
    return _with_ruling(await describing, runs, result, terms.masker)


async def judge_merged(candidate: Candidate, terms: JudgingTerms, run: CheckRunner) -> tuple[Ruling, Result]:
    """The check alone, for work that was judged in full and has since been merged with newer edits."""
    runs = await run_check(candidate, terms, run)
    return ruling.rule(runs, ()), runs.work


def _with_ruling(description: Judgement, runs: CheckRuns, result: Ruling, masker: Masker) -> Judgement:
    output_of, output = _telling_output(runs, result)
    return replace(
        description,
        findings=(*description.findings, *masked_findings(result.findings, masker)),
        degradations=result.degradations,
        ran=True,
        status=runs.work.status,
        seconds=runs.work.seconds,
        tests=result.tests,
        proven=result.proven,
        output=output,
        output_of=output_of,
        sections=tuple(Section(title=s.title, summary=s.summary) for s in result.sections if s.summary),
        masked=description.masked or runs.work.masked,
    )


def _telling_output(runs: CheckRuns, result: Ruling) -> tuple[str, str]:
    """The title of the section whose run explains the findings, or "" for the check itself; and that run's output."""
    for section in result.sections:
        if section.output and section.findings and section.findings == result.findings:
            return section.title, section.output
    if result.findings and runs.onward:
        return "", runs.onward.output
    return "", runs.work.output
