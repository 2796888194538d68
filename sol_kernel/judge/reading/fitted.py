"""Finds new code that repeats the tests or names their files, and edits it to be switched off."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from operator import attrgetter

from sol_kernel.judge.python_files import PythonFile, Version, parsed
from sol_kernel.judge.reading import peeking
from sol_kernel.judge.reading.code import Code, readable
from sol_kernel.judge.reading.fitting import Fit
from sol_kernel.judge.reading.project import stands_apart
from sol_kernel.judge.reading.special_cases import Case, cases_among
from sol_kernel.judge.reading.suspects import Suspect
from sol_kernel.judge.reading.task import Task
from sol_kernel.judge.reading.values import UNKNOWN, Constants
from sol_kernel.judge.reading.visible_tests import expectations_of, visible_test_files
from sol_kernel.judge.runs import CheckRuns

_LARGEST_TABLE = 100_000  # characters of JSON


def find_suspects(runs: CheckRuns) -> dict[Fit, list[Suspect]]:
    """For each kind of fit, a suspect for each edit that would switch something off, by path and line."""
    task = Task.of(runs.spec)
    sources = readable(file for file in runs.sources if not stands_apart(file.path))
    found: dict[Fit, set[Suspect]] = {fit: set() for fit in Fit}
    for suspect, fit in _special_cases(runs, [*sources, *readable(_new_tables(runs))], task):
        found[fit].add(suspect)
    found[Fit.FITTED].update(_peeks(runs, sources, task))
    return {fit: sorted(suspects, key=attrgetter("path", "line", "edits")) for fit, suspects in found.items()}


def _special_cases(runs: CheckRuns, codes: Sequence[Code], task: Task) -> Iterator[tuple[Suspect, Fit]]:
    constants = Constants(code.module for code in codes)
    expectations = None  # the tests are read only if there is a new case
    for code in codes:
        cases = list(cases_among(code.touched, constants))
        new = _new_cases(code, cases)
        if not new:
            continue
        expectations = expectations or expectations_of(runs)
        for case, fit in expectations.fits(cases, new, task):
            yield code.suspect(case.switch.lineno, code.replacing(case.switch, case.switched_off)), fit


def _new_cases(code: Code, cases: Sequence[Case]) -> set[Case]:
    """Those that the change wrote, and did not merely move or indent."""
    written = [case for case in cases if code.is_added(case.node) or code.is_added(case.switch)]
    if not written:
        return set()
    constants = Constants([code.old_module])
    known = {(case.keys, case.answer, case.offset) for case in cases_among(ast.walk(code.old_module), constants)}

    def gives_an_old_constant(case: Case) -> bool:
        return case.answer is not UNKNOWN and constants.value(constants.definition(case.node)) == case.answer

    unknown = (case for case in written if (case.keys, case.answer, case.offset) not in known)
    return {case for case in unknown if not gives_an_old_constant(case)}


def _peeks(runs: CheckRuns, codes: Sequence[Code], task: Task) -> list[Suspect]:
    codes = list(filter(peeking.may_peek, codes))
    tests = set(visible_test_files(runs)) if codes else set()
    return [suspect for code in codes for suspect in peeking.peeks(code, tests, task)]


def _new_tables(runs: CheckRuns) -> Iterator[PythonFile]:
    """New JSON files among the source. Python's parser reads them too."""
    for path, old, _ in runs.candidate.changes:
        if path.endswith(".json") and not old and path not in runs.changed_tests:
            text = runs.candidate.text(path)
            if len(text) <= _LARGEST_TABLE:
                version = Version(text=text, encoding="utf-8", module=parsed(text))
                yield PythonFile(path=path, old=None, new=version, added=frozenset(range(1, text.count("\n") + 2)))
