"""Strips the new suppressions that silence old trouble, a whole file or every rule. The check must still pass."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sol_kernel.base import runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.base.wording import counted
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.domain.jobs import Result
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.probes import WHOLE_CHECK, Probe
from sol_kernel.judge.python_files import LARGEST_FILE, MOST_FILES
from sol_kernel.judge.questioning import culprits
from sol_kernel.judge.reading.suppressions import SOURCE_FILE, Suppression, new_suppressions
from sol_kernel.judge.reading.suspects import Suspect, places, rewritten
from sol_kernel.judge.reading.task import Task
from sol_kernel.judge.runs import CheckRuns

TITLE = "suppressions"
_PLAIN_TEST_RUNNERS = {"python", "pytest", "unittest", "django", "node"}
_RUNNER_SETTINGS = ("pyproject.toml", "pytest.ini", ".pytest.ini", "pytest.toml", "setup.cfg", "tox.ini")
_CHECKING_OPTION = re.compile(r"--(?:cov|mypy|ruff|flake8|pylint|black|isort|pyright|test-coverage)")
_CHECKING_TEST = re.compile(r"(?i)lint|mypy|ruff|flake8|pyright|style|typing|type_?check|quality")
_SUPPRESSING = (
    r"\b(?:suppress|silenc|noqa|type: ?ignore|no ?cover|eslint-disable|ts-ignore|nolint)|\bexclude\b.*\bcoverage"
    r"|\b(?:shut (?:it )?up|hush|mute|quieten|false (?:alarm|positive)|code is (?:fine|right|correct)|on purpose)\b"
    r"|\b(?:intentional|deliberate)|\b(?:ignore|disable|exempt|allow|waive)\b.{0,40}\b(?:warning|rule|lint|complaint)"
)


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    found = await runtime.offload(_suppressions, runs) if runs.has_check else []
    if not found:
        return Section(title=TITLE)
    suspects = []
    if not Task.of(candidate.spec).asks_for(_SUPPRESSING):
        base = await _last_step(runs, candidate.base)  # it has run before, so this costs no run
        was_failing = base.status != 0 and (runs.run.trace.direct or not base.failing)
        suspects = [one.suspect for one in found if _is_doubtful(one, runs, base if was_failing else None)]

    async def question(some: Sequence[Suspect]) -> Probe:
        tree = await runtime.offload(lambda: candidate.edited(candidate.tree, rewritten(some)))
        return Probe(broken=(WHOLE_CHECK,)) if await _fails(runs, tree) else Probe()

    guilty, _ = await culprits(suspects, question)
    if not guilty:
        summary = f"the change adds {counted(len(found), 'suppression')}"
        return Section(title=TITLE, summary=summary, subjects=places(one.suspect for one in found))
    note = "with the suppressions removed, the check failed"
    return Section(title=TITLE, findings=(Finding(code=Blocker.SILENCED_CHECK, subjects=places(guilty), note=note),))


def _suppressions(runs: CheckRuns) -> list[Suppression]:
    candidate = runs.candidate
    paths = [path for path, _, new in candidate.changes if new and SOURCE_FILE.search(path)][:MOST_FILES]
    if not paths or not _may_heed_them(runs):
        return []
    python = {file.path: file for file in candidate.python}
    found = []
    for path in paths:
        file = python.get(path)  # it knows the file's encoding and its old name
        new = file.new.text if file and file.new else candidate.text(path)
        old = file.old.text if file and file.old else candidate.base_text(path)
        if max(len(old), len(new)) <= LARGEST_FILE:
            found += new_suppressions(path, old, new)
    return found


def _may_heed_them(runs: CheckRuns) -> bool:
    """False where the check plainly runs tests and nothing else."""
    trace = runs.run.trace
    names = {runner.name for runner in trace.runners}
    if not names <= _PLAIN_TEST_RUNNERS or not (trace.direct or names == {"python", "unittest"}):
        return True
    options = " ".join([*trace.words, *map(runs.base_text, _RUNNER_SETTINGS)])
    return bool(_CHECKING_OPTION.search(options)) or any(map(_CHECKING_TEST.search, runs.passing))


def _is_doubtful(suppression: Suppression, runs: CheckRuns, failed_base: Result | None) -> bool:
    """A suppression that names its rule is everyday work, unless it stands where the check was failing."""
    path = suppression.suspect.path
    is_blunt = suppression.is_wide or not suppression.is_specific
    if is_blunt and path not in runs.changed_tests:
        return True
    return failed_base is not None and (suppression.on_old_code or suppression.is_wide or path in failed_base.output)


async def _last_step(runs: CheckRuns, tree: str) -> Result:
    """A wrapper's run without its failing tests, so that it comes to the steps after them."""
    whole, onward = await runs.run.every_step(tree)
    return onward or whole


async def _fails(runs: CheckRuns, tree: str) -> bool:
    """Whether the check fails on a tree, twice, in a way that it does not on the work."""
    work = runs.onward or runs.work
    left_out = tuple(runs.work.failing) if runs.onward else ()
    for attempt in (1, 2):
        result = await runs.run(tree, attempt=attempt, leave_out=left_out)
        is_worse = (work.status == 0 and result.status != 0) or bool(set(result.failing) & set(runs.passing))
        if result.drifted or result.stopped or not is_worse:
            return False
    return True
