"""Runs each check on the checkout as it is, and says whether it can judge work."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from sol_kernel.base import runtime
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.excerpts import clip_output
from sol_kernel.base.fence import harmless, one_line
from sol_kernel.base.refusal import Refusal
from sol_kernel.base.wording import counted
from sol_kernel.checks import tallies
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.checks.gaps import Gap
from sol_kernel.checks.outside import run_outside
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.config_files import section_for
from sol_kernel.domain.jobs import Result, Status, Tests
from sol_kernel.domain.testids import named_by
from sol_kernel.judge.complaints import complaints_of
from sol_kernel.judge.ruling import cannot_start
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.lifecycle.differences import differences
from sol_kernel.lifecycle.preflight import PreflightReport
from sol_kernel.lifecycle.trial import Trial

if TYPE_CHECKING:
    from sol_kernel.checks.cluster.peer import Peer

_MOST_LISTED = 200
_MOST_TO_PASTE = 5000  # sol.toml has room for about twice as many
_LONGEST_ADVICE = 500
_LET_IN = "If the tests pass in your terminal, `sol-kernel doctor --outside` shows what differs in the sandbox."


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    text: str
    healthy: bool  # the check can judge work, though some of its tests may fail
    lacking: tuple[Path, ...] = ()  # paths outside the checkout that it looked for


async def examine_checks(
    workbench: Workbench, ledger: Ledger, report: PreflightReport, *, outside: bool = False
) -> AsyncIterator[tuple[str, Diagnosis]]:
    """Yield each check's name and state. Raises a Refusal for one that cannot start.

    With `outside`, each also runs on the checkout itself, with no sandbox.
    """
    trial = Trial(workbench, ledger, report)
    for run in trial.runners:
        result, gaps = await trial.run(run)
        advice = _advice(gaps, report.checkout)
        if cannot_start(result):
            problem = f"The check {run.name} in sol.toml cannot start: {one_line(result.output[-300:], 400)}"
            raise Refusal(RefusalCode.CHECK_CANNOT_START, problem, advice or "Install its runner, or fix argv.")
        if result.tests and not result.stopped:
            diagnosis = _by_tests(result, result.tests, run.check.known_failures, gaps)
        elif complaints := _by_complaints(run, result):
            diagnosis = complaints
        else:
            diagnosis = _by_status(result)
        if not trial.tried.get(run) and advice:
            diagnosis = Diagnosis(text=f"{diagnosis.text}\n{advice}", healthy=False)
        if outside:
            unconfined = await run_outside(run, report.checks[run.name], report.checkout, trial.masker)
            differing = differences(result, unconfined, gaps, trial.scene_of(run))
            text = "\n".join([diagnosis.text, *(differing or [_agreement(result, unconfined)])])
            diagnosis = Diagnosis(text=text, healthy=diagnosis.healthy and not differing)
        yield run.name, replace(diagnosis, lacking=tuple(gap.path for gap in gaps if gap.path))


async def examine_nodes(
    workbench: Workbench, ledger: Ledger, report: PreflightReport
) -> AsyncIterator[tuple[str, Diagnosis]]:
    """Yield each fit node's name, and how each check ends there. The nodes run at once."""
    if not report.cluster or not report.cluster.fit:
        return
    from sol_kernel.checks.cluster.executor import ClusterExecutor

    runners = Trial(workbench, ledger, report).runners

    async def try_on(peer: Peer, attempt: int) -> dict[str, Result] | Refusal:
        results = {}
        for run in runners:
            assert isinstance(run.cluster, ClusterExecutor)
            try:
                # Each node has its own `attempt`, or the first one's result would answer for all.
                results[run.name] = await replace(run, cluster=replace(run.cluster, only=peer))(
                    run.base, attempt=attempt
                )
            except Refusal as refusal:
                return refusal
        return results

    peers = report.cluster.fit
    outcomes = await runtime.each(try_on(peer, attempt) for attempt, peer in enumerate(peers, start=1))
    first = next((outcome for outcome in outcomes if isinstance(outcome, dict)), {})
    for peer, outcome in zip(peers, outcomes, strict=True):
        if isinstance(outcome, Refusal):
            yield peer.name, Diagnosis(text=one_line(outcome.problem, _LONGEST_ADVICE), healthy=False)
            continue
        for name, result in outcome.items():
            yield peer.name, _on_a_node(name, result, first[name])


def _on_a_node(check: str, result: Result, on_the_first: Result) -> Diagnosis:
    ending = f"stopped at the {result.stopped}" if result.stopped else f"exit status {result.status}"
    if result.tests:
        ending = f"{len(result.failing)} of {counted(len(result.tests), 'test')} fail"
    text = f"check {check} ran in {result.seconds:.1f} s: {ending}"
    agrees = result.status == on_the_first.status and result.tests == on_the_first.tests
    return Diagnosis(text=text if agrees else f"{text}, unlike on the first node", healthy=agrees)


def _agreement(inside: Result, outside: Result) -> str:
    if inside.tests and outside.tests:
        return "The results are the same outside the sandbox."
    return "The exit status is the same outside the sandbox. A run gave no report, so no test was compared."


def _advice(gaps: Sequence[Gap], checkout: Path) -> str:
    if not gaps:
        return ""
    lines = [f"  {one_line(gap.advice, _LONGEST_ADVICE)}" for gap in gaps]
    return "\n".join([f"The tests lack these. A setting goes under {section_for(checkout)} in config.toml.", *lines])


def _by_complaints(run: CheckRunner, result: Result) -> Diagnosis | None:
    complaints = complaints_of(run, result, run.base)
    if not complaints:
        return None
    return Diagnosis(text=f"{counted(len(complaints.listed), 'complaint')}; only new ones will block", healthy=True)


def _by_status(result: Result) -> Diagnosis:
    ending = f"stopped at the {result.stopped}" if result.stopped else f"exit status {result.status}"
    if result.tests == {} or tallies.none_ran(result.output):
        return Diagnosis(text=f"{ending}; no test ran\n{_last_output(result)}", healthy=False)
    if result.status != 0:
        return Diagnosis(text=f"{ending}; no test report\n{_last_output(result)}", healthy=False)
    return Diagnosis(text=f"{ending}; no test report", healthy=True)


def _by_tests(result: Result, tests: Tests, known_failures: Sequence[str], gaps: Sequence[Gap]) -> Diagnosis:
    passed = [test for test, status in tests.items() if status is Status.PASSED]
    skipped = [test for test, status in tests.items() if status.skipped]
    unloadable = [test for test, status in tests.items() if status is Status.UNLOADABLE]
    failing = [test for test in result.failing if tests[test] is not Status.UNLOADABLE]
    lines = [f"{len(passed)} pass, {len(skipped)} skipped, {len(failing)} fail"]
    if unloadable:
        lines.append(f"{counted(len(unloadable), 'test file')} cannot load:")
        lines += [f"  {one_line(file)}" for file in unloadable[:_MOST_LISTED]]
        lines += [f"  and {len(unloadable) - _MOST_LISTED:,} more"] if len(unloadable) > _MOST_LISTED else []
    if not passed:
        lines.append("No test passes, so work is blocked unless it makes one pass.")
    healthy = bool(passed) and not unloadable
    if not healthy:
        lines += [harmless(reason) for reason in result.reasons] or [_last_output(result)]
        if not gaps:
            lines.append(_LET_IN)
    explained = {test for gap in gaps for test in gap.tests}
    is_known = named_by(known_failures)
    unknown = [test for test in failing if test not in explained and not is_known(test)]
    if unknown and passed:
        lines += _as_known_failures(unknown, known_failures)
        if healthy:
            lines.append(_LET_IN)
    return Diagnosis(text="\n".join(lines), healthy=healthy)


def _as_known_failures(unknown: Sequence[str], known: Sequence[str]) -> list[str]:
    """The whole setting, so that it can be pasted."""
    where = "put this in place of the check's list" if known else "add this to the check"
    rows = [f"  {json.dumps(test)}," for test in (*known, *unknown[:_MOST_TO_PASTE])]
    lines = [f"If these always fail, {where} in sol.toml:", "known_failures = [", *rows, "]"]
    if len(unknown) > _MOST_TO_PASTE:
        lines.append(f"{len(unknown) - _MOST_TO_PASTE:,} more fail. One entry can name a whole class or file.")
    return lines


def _last_output(result: Result) -> str:
    return harmless(clip_output(result.output, 2000))
