"""Judges a change: the gates first, then the checks, then each analysis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from sol_kernel.base import runtime
from sol_kernel.base.codes import SUSPICIONS, Grade
from sol_kernel.base.masking import Masker
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.domain.findings import Finding, Judgement, Section
from sol_kernel.domain.jobs import Result
from sol_kernel.domain.spec import NO_CHECK, Spec
from sol_kernel.judge import combining, gates, grading, roles, ruling, suspicions
from sol_kernel.judge.acceptance_runs import run_acceptance
from sol_kernel.judge.analyses import (
    fixed_tests,
    flaky_tests,
    lines_not_run,
    new_tests,
    original_tests,
    stale_build,
    your_tests,
)
from sol_kernel.judge.candidate import Candidate, JudgingTerms
from sol_kernel.judge.combining import Checked
from sol_kernel.judge.description import describe_change, masked_findings
from sol_kernel.judge.head_start import head_start
from sol_kernel.judge.runs import CheckRuns, run_check
from sol_kernel.judge.suspicions import Analysis

# These decide, with the check, whether the work passes.
OF_THE_CHECK: tuple[Analysis, ...] = (original_tests.analyse, flaky_tests.analyse, stale_build.analyse)
# These find out what a pass is worth.
OF_A_PASS: tuple[Analysis, ...] = (fixed_tests.analyse, new_tests.analyse)


async def judge(
    candidate: Candidate, terms: JudgingTerms, runners: Sequence[CheckRunner], known: Sequence[Finding] = ()
) -> Judgement:
    """All that can be said of a change, by checks that run side by side. With no check, give one of BARE_PYTHON.

    `known` are findings that the caller already has, such as a worker that did not finish. They act as gates do.
    """
    has_check = candidate.spec.check != NO_CHECK
    traces = await runtime.offload(lambda: [run.trace for run in runners if has_check])
    gated = (*known, *await runtime.offload(gates.gate, candidate, terms, traces))
    describing = runtime.spawn(runtime.offload(describe_change, candidate, terms, gated))
    if {finding.code for finding in gated} & gates.STOPS_THE_CHECK:
        return await describing

    async with head_start(candidate, terms, runners):
        checked = await _test(candidate, terms, runners)
        return await _conclude(candidate, terms, checked, await describing)


async def _conclude(
    candidate: Candidate, terms: JudgingTerms, checked: Sequence[Checked], description: Judgement
) -> Judgement:
    """Add the rulings to the description and, if nothing stands against the work so far, what its pass is worth."""
    runners = [one.runs.run for one in checked]
    judgement = combining.with_rulings(description, checked, terms.masker)
    sections = combining.distinct_sections((one.label, section) for one in checked for section in one.ruling.sections)
    if not combining.findings_of(checked):
        main = roles.nearest(runners, candidate.spec.owns)
        main_runs = next(one.runs for one in checked if one.runs.run is main)
        # Alone, since it may time the work.
        of_the_values = await candidate.live.sections(candidate.tree) if candidate.live else ()
        sections += of_the_values
        if all(finding.code in SUSPICIONS for section in of_the_values for finding in section.findings):
            testing = [one.runs for one in checked if one.runs.run in roles.testing(runners)]
            weighed, lines = await runtime.together(
                _weigh_the_pass(candidate, checked, main_runs), lines_not_run.analyse(testing)
            )
            sections += [*weighed, lines]
        judgement = _with_grade(judgement, main_runs, sections, terms.masker)
    return replace(judgement, sections=_as_stored(sections, terms.masker))


async def _test(candidate: Candidate, terms: JudgingTerms, runners: Sequence[CheckRunner]) -> list[Checked]:
    """Run the checks and, beside them, the orchestrator's own tests."""
    main = roles.nearest(runners, candidate.spec.owns)

    async def run_and_analyse(run: CheckRunner) -> tuple[CheckRuns, list[Section]]:
        runs = await run_check(candidate, terms, run)
        analyses = OF_THE_CHECK if runs.has_check and run in roles.testing(runners) else ()
        if not runs.has_check:  # acceptance tests would run an old build too
            analyses = (stale_build.analyse,)
        return runs, await runtime.each(analyse(candidate, runs) for analyse in analyses)

    analysed, yours = await runtime.together(
        runtime.each(map(run_and_analyse, runners)),
        runtime.each([your_tests.acceptance(candidate, main), your_tests.draft(candidate, main)]),
    )
    return _ruled([(runs, [*sections, *yours] if runs.run is main else sections) for runs, sections in analysed])


def _ruled(analysed: Sequence[tuple[CheckRuns, Sequence[Section]]]) -> list[Checked]:
    checked = []
    for runs, sections in analysed:
        others = [other for other, _ in analysed if other is not runs]
        label = runs.run.name if others else ""
        checked.append(Checked(runs=runs, ruling=ruling.rule(runs, sections, others), label=label))
    return checked


async def _weigh_the_pass(candidate: Candidate, checked: Sequence[Checked], main: CheckRuns) -> list[Section]:
    """What a pass is worth, and whether it came for the right reason."""
    testing = roles.testing([one.runs.run for one in checked])
    asked: list[tuple[Checked, Analysis]] = []
    for one in checked:
        run = one.runs.run
        analyses = [*OF_A_PASS] if run in testing else []
        if one.runs is main:
            analyses += suspicions.OF_THE_DIFF
        if one.runs is main or (run in testing and run.trace.may_test_python and roles.covers(run, main.changed)):
            analyses += suspicions.OF_THE_TESTS
        asked += [(one, analysis) for analysis in (*analyses, *suspicions.OF_ANY_CHECK)]
    answers = await runtime.each(suspicions.ask(analysis, candidate, one.runs) for one, analysis in asked)
    return combining.distinct_sections(zip((one.label for one, _ in asked), answers, strict=True))


async def judge_merged(candidate: Candidate, terms: JudgingTerms, runners: Sequence[CheckRunner]) -> list[Checked]:
    """The checks and the orchestrator's own tests alone, for work that was judged in full and has since been merged."""
    main = roles.nearest(runners, candidate.spec.owns)
    of_each, accepted = await runtime.together(
        runtime.each(run_check(candidate, terms, run) for run in runners), your_tests.acceptance(candidate, main)
    )
    yours = [accepted]
    for section in await candidate.live.sections(candidate.tree, timed=False) if candidate.live else ():
        standing = tuple(finding for finding in section.findings if finding.code not in candidate.spec.waive)
        yours.append(replace(section, findings=standing))
    return _ruled([(runs, yours if runs.run is main else []) for runs in of_each])


async def prefetch(runners: Sequence[CheckRunner], spec: Spec) -> dict[str, Result]:
    """Run each check on the base, and return the results by the checks' names.

    Judging then finds them on record. Follow it with `prefetch_more`.
    """
    if spec.check == NO_CHECK:
        return {}
    steps = await runtime.each(run.every_step(run.base) for run in runners)
    return {run.name: base for run, (base, _) in zip(runners, steps, strict=True)}


async def prefetch_more(runners: Sequence[CheckRunner], spec: Spec, bases: Mapping[str, Result]) -> None:
    """Make the other runs of the base that judging is likely to want."""
    main = roles.nearest(runners, spec.owns)
    for source in filter(None, (spec.accept, spec.draft)):
        await run_acceptance(main, main.base, source)
    for run in roles.testing(runners):
        if run.name in bases:
            await fixed_tests.prefetch(run, bases[run.name])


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
