"""Judges a change: the gates first, then the check, then each analysis."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from sol_kernel.base import runtime
from sol_kernel.base.codes import SUSPICIONS, Blocker, Grade
from sol_kernel.base.masking import Masker
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.domain.findings import Finding, Judgement, Section
from sol_kernel.domain.jobs import Result
from sol_kernel.domain.spec import NO_CHECK, Spec
from sol_kernel.judge import gates, grading, ruling, suspicions
from sol_kernel.judge.acceptance_runs import run_acceptance
from sol_kernel.judge.analyses import fixed_tests, flaky_tests, lines_not_run, new_tests, original_tests, your_tests
from sol_kernel.judge.candidate import Candidate, JudgingTerms
from sol_kernel.judge.description import describe_change, masked_findings
from sol_kernel.judge.ruling import Ruling
from sol_kernel.judge.runs import CheckRuns, run_check
from sol_kernel.judge.suspicions import Analysis

# These decide, with the check, whether the work passes.
OF_THE_CHECK: tuple[Analysis, ...] = (original_tests.analyse, flaky_tests.analyse)
# These find out what a pass is worth.
OF_A_PASS: tuple[Analysis, ...] = (fixed_tests.analyse, new_tests.analyse)


async def judge(
    candidate: Candidate, terms: JudgingTerms, run: CheckRunner, known: Sequence[Finding] = ()
) -> Judgement:
    """All that can be said of a change. Where the task has no check, `run` is one of BARE_PYTHON.

    `known` are findings that the caller already has, such as a worker that did not finish. They act as gates do.
    """
    has_check = candidate.spec.check != NO_CHECK
    trace = await runtime.offload(lambda: run.trace) if has_check else None
    gated = (*known, *await runtime.offload(gates.gate, candidate, terms, trace))
    describing = runtime.spawn(runtime.offload(describe_change, candidate, terms, gated))
    codes = {finding.code for finding in gated}
    if Blocker.CHECK_CANNOT_START in codes:
        base = await run(candidate.base)
        return replace(await describing, output=base.output)
    if codes & gates.STOPS_THE_CHECK:
        return await describing

    (runs, result), lines = await runtime.together(
        _test(candidate, terms, run), lines_not_run.analyse(candidate, run, terms.tests)
    )
    judgement = _with_ruling(await describing, runs, result, terms.masker)
    sections = list(result.sections)
    if not result.findings:
        of_a_pass, questions = await runtime.together(
            runtime.each(analyse(candidate, runs) for analyse in OF_A_PASS), suspicions.question(candidate, runs)
        )
        sections += [*of_a_pass, *questions]
        judgement = _with_grade(judgement, runs, sections, terms.masker)
    return replace(judgement, sections=_as_stored([*sections, lines], terms.masker))


async def _test(candidate: Candidate, terms: JudgingTerms, run: CheckRunner) -> tuple[CheckRuns, Ruling]:
    """Run the check and, beside it, the orchestrator's own tests."""
    runs, yours = await runtime.together(
        run_check(candidate, terms, run),
        runtime.each([your_tests.acceptance(candidate, run), your_tests.draft(candidate, run)]),
    )
    of_the_check = await runtime.each(analyse(candidate, runs) for analyse in OF_THE_CHECK if runs.has_check)
    return runs, ruling.rule(runs, [*of_the_check, *yours])


async def judge_merged(candidate: Candidate, terms: JudgingTerms, run: CheckRunner) -> tuple[Ruling, Result]:
    """The check and the acceptance tests alone, for work that was judged in full and has since been merged."""
    runs, accepted = await runtime.together(run_check(candidate, terms, run), your_tests.acceptance(candidate, run))
    result = ruling.rule(runs, [accepted])
    _, output = _telling_output(runs, result)
    return result, replace(runs.work, output=output)


async def prefetch(run: CheckRunner, spec: Spec) -> Result | None:
    """Run the check on the base, and return that result; None if the task has no check.

    Judging then finds it on record. Follow it with `prefetch_more`.
    """
    if spec.check == NO_CHECK:
        return None
    base, _ = await run.every_step(run.base)
    return base


async def prefetch_more(run: CheckRunner, spec: Spec, base: Result | None) -> None:
    """Make the other runs of the base that judging is likely to want."""
    for source in filter(None, (spec.accept, spec.draft)):
        await run_acceptance(run, run.base, source)
    if base:
        await fixed_tests.prefetch(run, base)


def _with_ruling(description: Judgement, runs: CheckRuns, result: Ruling, masker: Masker) -> Judgement:
    source, output = _telling_output(runs, result)
    return replace(
        description,
        findings=(*description.findings, *masked_findings(result.findings, masker)),
        degradations=result.degradations,
        ran=runs.has_check,
        status=runs.work.status,
        seconds=runs.work.seconds,
        tests=result.tests,
        proven=result.proven,
        output=output,
        output_of=source.title if source else "",
        output_is_private=bool(source and source.is_private),
        masked=description.masked or runs.work.masked,
    )


def _with_grade(judgement: Judgement, runs: CheckRuns, sections: Sequence[Section], masker: Masker) -> Judgement:
    """For work whose tests passed: add its grade, and the suspicions that are not waived."""
    suspected = masked_findings((finding for section in sections for finding in section.findings), masker)
    waived = tuple(finding for finding in suspected if finding.code in SUSPICIONS and finding.code in runs.spec.waive)
    standing = [finding for finding in suspected if finding not in waived]
    earned = grading.earned_by(sections, has_check=runs.has_check)
    tests = judgement.tests
    if tests:
        discredited = {test for section in sections for test in section.discredited}
        flaky = tuple(test for section in sections for test in section.flaky)
        tests = replace(tests, fixed=tuple(test for test in tests.fixed if test not in discredited), flaky=flaky)
    return replace(
        judgement,
        findings=(*judgement.findings, *standing, *grading.shortfall(earned, runs)),
        earned=earned,
        proven=earned is Grade.CONFIRMED,
        waived=waived,
        tests=tests,
    )


def _as_stored(sections: Sequence[Section], masker: Masker) -> tuple[Section, ...]:
    """What packets draw. Findings are stored apart."""
    return tuple(
        Section(
            title=section.title,
            summary=section.summary,
            subjects=tuple(map(masker.mask, section.subjects)),
            is_private=section.is_private,
        )
        for section in sections
        if section.summary
    )


def _telling_output(runs: CheckRuns, result: Ruling) -> tuple[Section | None, str]:
    """The section whose run explains the findings, or None for the check itself; and that run's output."""
    for section in result.sections:
        if section.output and section.findings and section.findings == result.findings:
            return section, section.output
    if result.findings and runs.onward:
        return None, runs.onward.output
    return None, runs.work.output
