"""Finds changed code whose tests never ran."""

from __future__ import annotations

from collections.abc import Callable, Collection

from sol_kernel.domain.filekinds import is_test_module
from sol_kernel.domain.jobs import Status, Tests
from sol_kernel.domain.testids import file_of
from sol_kernel.judge.imports import ImportGraph

_RAN = (Status.PASSED, Status.FAILED, Status.XPASSED)


def files_not_run(tests: Tests) -> set[str]:
    """The test files that could not load, or in which every test was skipped."""
    ran = {file_of(test) for test, status in tests.items() if status in _RAN}
    return {file_of(test) for test in tests} - ran


def changes_not_run(
    changed: Collection[str], tests: Tests, files: Collection[str], read: Callable[[str], str]
) -> set[str]:
    """The changed files that are imported by a test file which did not run, and by none in which a test passed."""
    present = set(files)
    idle = files_not_run(tests) & present
    graph = ImportGraph(present, read)
    at_risk = graph.reached(idle, changed)
    passing = {file_of(test) for test, status in tests.items() if status is Status.PASSED}
    if not passing <= present:  # some ids name no file, so any other test file may hold them
        passing |= {path for path in present - idle if is_test_module(path)}
    tested = passing | graph.reached(passing & present, at_risk)
    return at_risk - tested
