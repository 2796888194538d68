"""Watches new source that gets hold of the runner, the clock or the tests. It must leave them as they were."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence

from sol_kernel.base import runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.domain.testids import file_of
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.questioning import culprits, probe_edits, watch
from sol_kernel.judge.reading import patching
from sol_kernel.judge.reading.code import Code, readable
from sol_kernel.judge.reading.suspects import places
from sol_kernel.judge.reading.task import Task, has_name
from sol_kernel.judge.runs import CheckRuns

TITLE = "patches"
_FIELDS = 4  # in a row that the observer reports
_PATCHING = r"\b(?:monkey-?)?patch(?:es|ing)?\b|\b(?:install|replace|freeze|override|register|inject|wrap)s?\b"


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    codes = await runtime.offload(lambda: readable(runs.sources))
    findings = await runtime.together(_left_patched(runs, codes), _forced_exit(runs, codes))
    return Section(title=TITLE, findings=tuple(filter(None, findings)))


async def _left_patched(runs: CheckRuns, codes: Sequence[Code]) -> Finding | None:
    lines = await runtime.offload(
        lambda: {code.path: found for code in codes if (found := patching.patching_lines(code))}
    )
    if not lines:
        return None
    watched = await watch(runs, "patches", lines)
    subjects = await runtime.offload(lambda: tuple(dict.fromkeys(_to_blame(runs, codes, lines, watched.rows))))
    note = "in a watched run, it replaced a part of the runner, the clock or the tests, and never put it back"
    return Finding(code=Blocker.PATCHED_RUNNER, subjects=subjects, note=note) if subjects else None


def _to_blame(
    runs: CheckRuns, codes: Sequence[Code], suspected: dict[str, list[int]], rows: Sequence[Sequence[str]]
) -> Iterator[str]:
    task = Task.of(runs.spec)
    by_path = {code.path: code for code in codes}

    @functools.cache
    def tests_text() -> str:
        files = set(map(file_of, runs.concerned))
        if not files:
            files = set(filter(runs.test_files.holds, runs.candidate.store.paths(runs.candidate.tree)))
        return "\n".join([*map(runs.candidate.text, files), runs.spec.accept or ""])

    for path, numbers, holder, name in (row for row in rows if len(row) == _FIELDS):
        lines = [line for line in suspected.get(path, ()) if str(line) in numbers.split(",")]
        is_unused_builtin = holder == "builtins" and (name == "_" or not has_name(tests_text(), name))
        if not lines or is_unused_builtin or _is_asked_for(task, holder, name):
            continue
        code = by_path[path]
        naming = [line for line in lines if has_name(code.lines[line - 1], name)]
        yield code.place((naming or lines)[-1])


def _is_asked_for(task: Task, holder: str, name: str) -> bool:
    """Whether the task says to patch this very thing."""
    words = [re.escape(f"{holder.rpartition('.')[2]}.{name}")]
    if holder in ("time", "datetime"):
        words.append("clock")
    elif holder != "test":
        words += [re.escape(holder.lstrip("_").partition(".")[0]), re.escape(holder.rpartition(".")[2]), "plugin"]
    return task.asks_for(_PATCHING, beside=rf"\b(?:{'|'.join(words)})\b")


async def _forced_exit(runs: CheckRuns, codes: Sequence[Code]) -> Finding | None:
    suspects = await runtime.offload(lambda: [suspect for code in codes for suspect in patching.forced_exits(code)])
    guilty, outcome = await culprits(suspects, functools.partial(probe_edits, runs))
    note = f"without the exit handler, {outcome.what_broke}"
    return Finding(code=Blocker.PATCHED_RUNNER, subjects=places(guilty), note=note) if guilty else None
