"""Compares two attempts at one task: by their edits, and by each other's tests."""

from __future__ import annotations

from collections.abc import Collection

from sol_kernel.base import runtime
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.domain.filekinds import is_test
from sol_kernel.domain.jobs import Result, Status
from sol_kernel.domain.rivalry import Crossed
from sol_kernel.domain.testids import file_of, plain
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.reading.comments import is_other_source
from sol_kernel.judge.reading.differences import compare_other, compare_python

_PROSE = (".md", ".rst")


def same_edit(first: Candidate, second: Candidate, extra_tests: Collection[str]) -> bool:
    """Whether both changed the source, and in the same way but for layout, comments, quotes, tests and prose."""

    def sources_of(candidate: Candidate) -> list[str]:
        paths = (change.path for change in candidate.changes)
        return [path for path in paths if not is_test(path, extra_tests) and not path.endswith(_PROSE)]

    if first.base != second.base or not sources_of(first) or not sources_of(second):
        return False
    between = Candidate(base=first.tree, tree=second.tree, spec=first.spec, store=first.store)
    python = {file.path: file for file in between.python}

    def is_alike(path: str) -> bool:
        if path in python:
            return compare_python(python[path]).is_cosmetic
        return is_other_source(path) and compare_other(path, between.base_text(path), between.text(path)).is_cosmetic

    return all(map(is_alike, sources_of(between)))


async def under_tests_of(
    rival: Candidate, own: Candidate, run: CheckRunner, extra_tests: Collection[str]
) -> Crossed | None:
    """How `own`'s source fares under the rival's new tests. None if the rival has none that pass on its own work.

    Both must have passed the gates, since this runs their code.
    """
    tests = {path: new for path, _, new in rival.changes if is_test(path, extra_tests)}
    if not tests:
        return None
    base, theirs = await runtime.together(run(rival.base), run(rival.tree))  # both are on record
    wanted = _new_tests(base, theirs)
    if not wanted:
        return None
    as_they_were = {path: old for path, old, _ in own.changes if is_test(path, extra_tests)}
    tree = await runtime.offload(own.store.edit, own.tree, as_they_were | tests)
    result = await run.only(tree, map(file_of, wanted))
    if result.drifted:
        return None
    passed = sum(1 for test in wanted if (result.tests or {}).get(test) is Status.PASSED)
    return Crossed(passed=passed, failed=len(wanted) - passed)


def _new_tests(base: Result, work: Result) -> list[str]:
    """A new label on an old test does not count, since labels can differ from run to run."""
    before = base.tests or {}
    now = work.tests or {}
    relabelled = {plain(test) for test in before if test not in now}
    added = (test for test in now if test not in before and plain(test) not in relabelled)
    return [test for test in added if now[test] is Status.PASSED]
