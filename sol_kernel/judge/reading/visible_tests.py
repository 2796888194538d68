"""Gathers the examples of the tests that the worker could see."""

from __future__ import annotations

import posixpath

from sol_kernel.base import globs
from sol_kernel.domain.jobs import Status
from sol_kernel.domain.testids import file_of
from sol_kernel.judge.python_files import LARGEST_FILE
from sol_kernel.judge.reading.examples import Example, examples_in
from sol_kernel.judge.reading.fitting import Expectations
from sol_kernel.judge.reading.project import function_name_of, python_files_with
from sol_kernel.judge.runs import CheckRuns

MOST_TEST_FILES = 50


def visible_test_files(runs: CheckRuns) -> list[str]:
    """The tests and their data, without those held out from the worker."""
    paths = runs.candidate.store.paths(runs.candidate.tree)
    return [path for path in paths if runs.test_files.holds(path) and not globs.covered(path, runs.spec.holdout)]


def expectations_of(runs: CheckRuns) -> Expectations:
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
            fixed.setdefault(file_of(test), set()).add(function_name_of(test))
    if not fixed and runs.base.status != 0:
        modules = {posixpath.basename(file.path.removesuffix("/__init__.py")) for file in runs.sources}
        naming = python_files_with(candidate.store, candidate.base, {name.removesuffix(".py") for name in modules})
        has_named_files = any("::" in test for test in runs.passing)
        fixed = {} if has_named_files else {path: set() for path in naming if runs.test_files.holds(path)}
    return {path: names for path, names in fixed.items() if not globs.covered(path, runs.spec.holdout)}


def _data_named_in(runs: CheckRuns, text: str) -> list[str]:
    endings = [ending for ending in (".json", ".jsonl", ".csv", ".tsv") if ending in text]
    data = [path for path in visible_test_files(runs) if path.endswith(tuple(endings))] if endings else []
    return [path for path in data if posixpath.basename(path) in text or "glob" in text][:MOST_TEST_FILES]
