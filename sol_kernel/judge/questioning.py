"""Runs that question suspects: with their edits made, or under an observer. Each makes a bounded number of runs."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sol_kernel.base import runtime
from sol_kernel.domain.jobs import Errand, Status
from sol_kernel.domain.testids import file_of
from sol_kernel.judge.acceptance_runs import run_acceptance
from sol_kernel.judge.probes import WHOLE_CHECK, Probe, compare_with_work, probe
from sol_kernel.judge.python_files import parsed
from sol_kernel.judge.reading.suspects import Suspect, rewritten
from sol_kernel.judge.runs import CheckRuns

MOST_PROBED_ALONE = 3
# A wrapper may lint before it tests, and a probe's edits are not written to please a linter.
_UNLINTED = "# ruff: noqa\n# flake8: noqa\n# mypy: ignore-errors\n# pylint: skip-file\n# fmt: off\n"
_FIRST_LINES = re.compile(r"(?:#!.*\n)?(?:#.*coding[:=].*\n)?")  # which must stay first
_HARMLESS_BUT_UNTIDY = "\nif not 1: import os; unused: int=''\n"
Question = Callable[[Sequence[Suspect]], Coroutine[Any, Any, Probe]]


async def probe_edits(runs: CheckRuns, suspects: Sequence[Suspect], tests: Collection[str] | None = None) -> Probe:
    """What the tests make of the suspects' edits to Python files. A linter's objection to them does not count."""
    texts = await runtime.offload(_for_a_run, runs, suspects)
    if not texts:
        return Probe()
    outcome = await probe(runs, texts, tests)
    if outcome.broken != (WHOLE_CHECK,):
        return outcome
    originals = {suspect.path: suspect.text for suspect in suspects}
    untidy = {path: _unlinted(originals[path]) + _HARMLESS_BUT_UNTIDY for path in texts}
    tree = await runtime.offload(runs.candidate.edited, runs.candidate.tree, untidy)
    control = await compare_with_work(runs, tree, ())
    return replace(outcome, broken=()) if control.broken else outcome


def _for_a_run(runs: CheckRuns, suspects: Sequence[Suspect]) -> dict[str, str]:
    texts = {path: text for path, text in rewritten(suspects).items() if parsed(text)}
    return texts if runs.run.trace.direct else {path: _unlinted(text) for path, text in texts.items()}


def _unlinted(text: str) -> str:
    return _FIRST_LINES.sub(lambda first: first[0] + _UNLINTED, text, count=1)


async def culprits(suspects: Sequence[Suspect], question: Question) -> tuple[Sequence[Suspect], Probe]:
    """The suspects whose edits break tests, and what those edits broke. If there are many, they stay together."""
    outcome = await question(suspects) if suspects else Probe()
    if not outcome.broke_any:
        return (), outcome
    if not 1 < len(suspects) <= MOST_PROBED_ALONE:
        return suspects, outcome
    alone = await runtime.each(question([suspect]) for suspect in suspects)
    guilty = [suspect for suspect, its_outcome in zip(suspects, alone, strict=True) if its_outcome.broke_any]
    return guilty or suspects, outcome


def newly_passing(runs: CheckRuns, tests: Collection[str], *, users_only: bool = False) -> tuple[str, ...]:
    """Those of the tests that did not pass on the base. With `users_only`, without any that came with the change."""
    before = runs.base.tests or {}

    def counts(test: str) -> bool:
        if test == WHOLE_CHECK:
            return runs.base.status != 0 or (bool(runs.changed_tests) and not users_only)
        if test in before:
            return before[test] is not Status.PASSED
        return not users_only or file_of(test) not in runs.changed_tests

    return tuple(filter(counts, tests))


@dataclass(frozen=True, kw_only=True)
class Watched:
    rows: list[list[str]]  # the fields of each item that the observer reported: model text
    failed: tuple[str, ...]  # tests that pass on the work, and failed under the observer. Model text
    acceptance_failed: bool


async def watch(runs: CheckRuns, observer: str, settings: Mapping[str, Any]) -> Watched:
    """Run the tests concerned, and the acceptance tests, under an observer of checks/guest/."""
    tree = runs.candidate.tree
    observers = {observer: settings}
    items: list[str] = []
    failed: tuple[str, ...] = ()
    if runs.has_check and runs.run.trace.may_test_python:
        files = sorted(set(map(file_of, await runtime.offload(lambda: runs.concerned))))
        only = tuple(files) if runs.run.trace.can_select_tests else ()
        result = await runs.run(tree, errand=Errand(only=only, observers=observers))
        items += result.observed.get(observer, ())
        if runs.work.tests:
            failed = tuple(sorted(set(result.failing) & set(runs.passing)))
        elif result.status != 0 and not result.stopped:
            failed = (WHOLE_CHECK,)
    acceptance_failed = False
    if runs.spec.accept:
        accepted = await run_acceptance(runs.run, tree, runs.spec.accept, observers=observers)
        items += accepted.observed.get(observer, ())
        acceptance_failed = bool(accepted.failing)
    return Watched(
        rows=[item.split("\t") for item in dict.fromkeys(items)], failed=failed, acceptance_failed=acceptance_failed
    )
