"""Judges a linter that fails with the change and without it: only new complaints block."""

from __future__ import annotations

from dataclasses import dataclass

from sol_kernel.base.codes import Blocker
from sol_kernel.base.wording import counted
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.checks.linters import Complaints, read_complaints
from sol_kernel.domain.findings import Finding
from sol_kernel.domain.jobs import Result
from sol_kernel.judge.renames import renames_of
from sol_kernel.judge.runs import CheckRuns


@dataclass(frozen=True, kw_only=True)
class ComplaintsCompared:
    findings: tuple[Finding, ...]
    summary: str


def compare_complaints(runs: CheckRuns) -> ComplaintsCompared | None:
    """None unless both runs failed, and their complaints explain all that the work's run printed."""
    candidate = runs.candidate
    before = complaints_of(runs.run, runs.base, candidate.base)
    now = complaints_of(runs.run, runs.work, candidate.tree)
    if not before or not now:
        return None
    origins = renames_of(candidate).origins
    new = now.not_in(before, lambda path: origins.get(path, path))
    old = len(now.listed) - len(new)
    summary = f"{counted(len(new), 'new complaint')}, {old} as before, {len(before.listed) - old} gone"
    if new:
        finding = Finding(code=Blocker.NEW_COMPLAINTS, subjects=tuple(map(str, new)))
        return ComplaintsCompared(findings=(finding,), summary=summary)
    # A line that is new, and no complaint, may be a crash or the failure of a later step.
    is_explained = runs.work.status == runs.base.status and now.other_lines <= before.other_lines
    return ComplaintsCompared(findings=(), summary=summary) if is_explained else None


def complaints_of(run: CheckRunner, result: Result, tree: str) -> Complaints | None:
    """None unless this is a failed run of linters, which shows all that they have against the tree."""
    if not (result.status and run.only_lints) or result.is_cut:
        return None
    files = set(run.store.paths(tree))
    found = read_complaints(result.output, root=result.root, cwd=run.check.cwd, is_file=files.__contains__)
    return found if found.listed and not found.stopped_short else None
