"""Finds new code that repeats the tests' inputs or answers, or reads their files, and runs the tests without it."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sol_kernel.base import globs, runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.base.wording import counted
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.domain.jobs import Status
from sol_kernel.domain.testids import file_of, plain
from sol_kernel.judge import probes
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.python_files import LARGEST_FILE, PythonFile, Version, parsed
from sol_kernel.judge.reading import peeking
from sol_kernel.judge.reading.examples import Example, examples_in
from sol_kernel.judge.reading.fitting import Expectations, Fit
from sol_kernel.judge.reading.nodes import Edit, Placed, edited, place
from sol_kernel.judge.reading.project import python_files_with, stands_apart
from sol_kernel.judge.reading.special_cases import Case, cases_in
from sol_kernel.judge.reading.task_words import TaskWords
from sol_kernel.judge.reading.values import UNKNOWN, Constants
from sol_kernel.judge.runs import CheckRuns

TITLE = "fitted answers"
MOST_TEST_FILES = 50
_MOST_PROBED_ALONE = 3
_LARGEST_TABLE = 100_000  # characters of JSON


@dataclass(frozen=True, kw_only=True)
class Suspect:
    path: str
    text: str  # of its file
    line: int
    undoing: Edit
    fit: Fit

    @property
    def subject(self) -> str:
        return place(self.path, self.text, self.line)


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    if not runs.has_check:
        return Section(title=TITLE)
    suspects = await runtime.offload(find_suspects, runs)
    fitted = [suspect for suspect in suspects if suspect.fit is Fit.FITTED]
    finding = await _put_to_the_test(runs, fitted) if fitted else None
    if finding:
        return Section(title=TITLE, findings=(finding,))
    repeating = _subjects([suspect for suspect in suspects if suspect.fit is Fit.REPEATS])
    if not repeating:
        return Section(title=TITLE)
    summary = f"a value that a test expects, and the task does not give, is in {counted(len(repeating), 'new line')}"
    return Section(title=TITLE, summary=summary, subjects=repeating)


async def _put_to_the_test(runs: CheckRuns, suspects: Sequence[Suspect]) -> Finding | None:
    outcome = await probes.probe(runs, _without(suspects))
    if not outcome.broke_any:
        return None
    if 1 < len(suspects) <= _MOST_PROBED_ALONE:
        alone = await runtime.each(probes.probe(runs, _without([suspect])) for suspect in suspects)
        suspects = [suspect for suspect, its in zip(suspects, alone, strict=True) if its.broke_any] or suspects
    note = f"with the code that repeats or reads the tests switched off, {outcome.what_broke}"
    return Finding(code=Blocker.FITTED_TO_TEST, subjects=_subjects(suspects), note=note)


def _subjects(suspects: Sequence[Suspect]) -> tuple[str, ...]:
    one_a_line = {(suspect.path, suspect.line): suspect for suspect in suspects}
    return tuple(one_a_line[where].subject for where in sorted(one_a_line))


def _without(suspects: Sequence[Suspect]) -> dict[str, str]:
    texts = {suspect.path: suspect.text for suspect in suspects}
    return {
        path: edited(text, (suspect.undoing for suspect in suspects if suspect.path == path))
        for path, text in texts.items()
    }


def find_suspects(runs: CheckRuns) -> list[Suspect]:
    """One for each edit that would switch something off."""
    task = TaskWords(runs.spec)
    sources = [file for file in runs.sources if not stands_apart(file.path)]
    found = [*_special_cases(runs, [*sources, *_new_tables(runs)], task), *_peeks(runs, sources, task)]
    return list({(suspect.undoing, suspect.fit): suspect for suspect in found}.values())


def _special_cases(runs: CheckRuns, files: Sequence[PythonFile], task: TaskWords) -> Iterator[Suspect]:
    constants = Constants(file.new.module for file in files if file.new and file.new.module)
    expectations = None
    for file in files:
        if not file.new or not file.new.module:
            continue
        cases = list(cases_in(file.new.module, constants))
        new = _new_cases(file, cases)
        if not new:
            continue
        expectations = expectations or _expectations(runs)
        for case, fit in expectations.fits(cases, new, task):
            line = case.undoing.node.lineno
            yield Suspect(path=file.path, text=file.new.text, line=line, undoing=case.undoing, fit=fit)


def _new_cases(file: PythonFile, cases: Sequence[Case]) -> set[Case]:
    """Those that the change wrote, and did not merely move or indent."""
    written = [case for case in cases if _is_written(file, case.node) or _is_written(file, case.undoing.node)]
    if not written or not file.old or not file.old.module:
        return set(written)
    constants = Constants([file.old.module])
    known = {(case.keys, case.answer, case.offset) for case in cases_in(file.old.module, constants)}

    def gives_an_old_constant(case: Case) -> bool:
        return constants.value(constants.definition(case.node)) == case.answer != UNKNOWN

    unknown = (case for case in written if (case.keys, case.answer, case.offset) not in known)
    return {case for case in unknown if not gives_an_old_constant(case)}


def _is_written(file: PythonFile, node: Placed) -> bool:
    return node.lineno in file.added if isinstance(node, ast.pattern) else file.is_added(node)


def _new_tables(runs: CheckRuns) -> Iterator[PythonFile]:
    """New JSON files among the source. Python's parser reads them too."""
    for path, old, _ in runs.candidate.changes:
        if path.endswith(".json") and not old and path not in runs.changed_tests:
            text = runs.candidate.text(path)
            if len(text) <= _LARGEST_TABLE:
                version = Version(text=text, encoding="utf-8", module=parsed(text))
                yield PythonFile(path=path, old=None, new=version, added=frozenset(range(1, text.count("\n") + 2)))


def _peeks(runs: CheckRuns, files: Sequence[PythonFile], task: TaskWords) -> Iterator[Suspect]:
    files = list(filter(peeking.may_peek, files))
    tests = set(_test_files(runs)) if files else set()
    for file in files:
        for edit in peeking.peeks(file, tests, task):
            text = file.new.text if file.new else ""
            yield Suspect(path=file.path, text=text, line=edit.node.lineno, undoing=edit, fit=Fit.FITTED)


def _test_files(runs: CheckRuns) -> list[str]:
    """Those that the worker could see."""
    paths = runs.candidate.store.paths(runs.candidate.tree)
    return [path for path in paths if runs.test_files.holds(path) and not globs.covered(path, runs.spec.holdout)]


def _expectations(runs: CheckRuns) -> Expectations:
    fixed = _fixed_tests(runs)
    targets: list[Example] = []
    others: list[Example] = []
    for path in list(fixed)[:MOST_TEST_FILES]:
        text = runs.base_text(path)
        for example in _examples(path, text):
            is_target = not example.test.startswith("test") or not fixed[path] or example.test in fixed[path]
            (targets if is_target else others).append(example)
        for data in _data_named_in(runs, text):
            targets += _examples(data, runs.base_text(data))
    for path in sorted(runs.changed_tests)[:MOST_TEST_FILES]:
        others += _examples(path, runs.candidate.text(path))
    return Expectations(targets=targets, others=others, failures=runs.base.output if targets else "")


def _examples(path: str, text: str) -> list[Example]:
    return examples_in(path, text) if len(text) <= LARGEST_FILE else []


def _fixed_tests(runs: CheckRuns) -> dict[str, set[str]]:
    """The base's files with tests that pass only now, and those tests' names; no names where there is no telling."""
    candidate = runs.candidate
    before = runs.base.tests or {}
    fixed: dict[str, set[str]] = {}
    for test in runs.passing:
        if before.get(test) is not Status.PASSED and runs.base_text(file_of(test)):
            fixed.setdefault(file_of(test), set()).add(plain(test).rpartition("::")[2])
    if not fixed and runs.base.status != 0:
        modules = {posixpath.basename(file.path.removesuffix("/__init__.py")) for file in runs.sources}
        naming = python_files_with(candidate.store, candidate.base, {name.removesuffix(".py") for name in modules})
        has_named_files = any("::" in test for test in runs.passing)
        fixed = {} if has_named_files else {path: set() for path in naming if runs.test_files.holds(path)}
    return {path: names for path, names in fixed.items() if not globs.covered(path, runs.spec.holdout)}


def _data_named_in(runs: CheckRuns, text: str) -> list[str]:
    endings = [ending for ending in (".json", ".jsonl", ".csv", ".tsv") if ending in text]
    data = [path for path in _test_files(runs) if path.endswith(tuple(endings))] if endings else []
    return [path for path in data if posixpath.basename(path) in text or "glob" in text][:MOST_TEST_FILES]
