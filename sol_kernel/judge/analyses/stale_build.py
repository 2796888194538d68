"""Blocks a change to a source whose build output came along, and was not built again by the check."""

from __future__ import annotations

import re
from collections import Counter

from sol_kernel.base import runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.base.wording import counted
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.domain.jobs import BuildOutput, Result
from sol_kernel.domain.trees import Output, OutputKind
from sol_kernel.judge.build_sources import BuildSources
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.runs import CheckRuns

TITLE = "old build"
_PYTHON_TAG = re.compile(r"\.(?:cpython-|cp|pypy)\d[^/]*\Z")

_Stale = dict[Output, list[str]]  # each with its changed sources


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    built = runs.run.executor.setting.environment.built
    nothing_ran = not runs.has_check and not candidate.spec.has_hidden_tests
    if not built or nothing_ran or runs.work.stopped or runs.work.drifted:
        return Section(title=TITLE)
    stale = await runtime.offload(_stale_outputs, candidate, built, runs.work)
    # Tests often import a package's source and not its build, so a run without that build decides.
    doubtful = [output for output in stale if _may_be_unused(output, stale[output], runs)]
    if doubtful and (not runs.has_check or await _does_without(runs, doubtful)):
        stale = {output: sources for output, sources in stale.items() if output not in doubtful}
    if not stale:
        return Section(title=TITLE)
    sources = sorted({path for paths in stale.values() for path in paths})
    unvouched = tuple(path for path in sources if not candidate.spec.allows_by_name(path))
    return Section(
        title=TITLE,
        summary=f"the check did not rebuild {counted(len(stale), 'output')} of {counted(len(sources), 'changed file')}",
        subjects=tuple(sorted(output.path for output in stale)),
        findings=(Finding(code=Blocker.STALE_BUILD, subjects=unvouched),) if unvouched else (),
    )


def _stale_outputs(candidate: Candidate, built: BuildOutput, work: Result) -> _Stale:
    if {output.path for output in built.outputs} <= set(work.rebuilt):
        return {}
    files = set(candidate.store.paths(candidate.base))
    sources = BuildSources(built.outputs, files, lambda path: candidate.base_text(path) or candidate.text(path))
    # One extension may be there for several Pythons, and the check builds it for its own.
    rebuilt = {_PYTHON_TAG.sub("", path) for path in work.rebuilt}
    stale: _Stale = {}
    for path, _, new in candidate.changes:
        for output in sources.made_from(path):
            was_built_before = new and built.is_built_from(output, path, new.oid)
            if not was_built_before and _PYTHON_TAG.sub("", output.path) not in rebuilt:
                stale.setdefault(output, []).append(path)
    return stale


def _may_be_unused(output: Output, sources: list[str], runs: CheckRuns) -> bool:
    """Not so a binary: with or without it, nothing compiled the change. But Cargo compiles into a folder of its own."""
    if output.kind is not OutputKind.BINARY:
        return True
    runs_cargo = any(runner.name == "cargo" for runner in runs.run.trace.runners)
    return runs_cargo and all(path.endswith(".rs") for path in sources)


async def _does_without(runs: CheckRuns, outputs: list[Output]) -> bool:
    """Whether the check gives the same results when these outputs are not there."""
    linked = runs.run.executor.setting.environment.linked
    paths = tuple(sorted(output.path for output in outputs))
    if any(f"{path}/".startswith(f"{name}/") for path in paths for name in linked):  # a mount cannot be left out
        return False
    with_them = await runs.run(runs.candidate.tree)
    without = await runs.run(runs.candidate.tree, without_output=paths)
    return without.status == with_them.status and _tally(without) == _tally(with_them)


def _tally(result: Result) -> Counter[str]:
    """By count, since some tests have another id in each run."""
    return Counter((result.tests or {}).values())
