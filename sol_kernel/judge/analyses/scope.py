"""Says which changed source the analyses that question a pass could not read. It never blocks."""

from __future__ import annotations

from sol_kernel.base import runtime
from sol_kernel.base.wording import counted
from sol_kernel.domain.findings import SCOPE, Section
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.reading.comments import is_other_source
from sol_kernel.judge.runs import CheckRuns
from sol_kernel.workspace.objects import LINK

TITLE = SCOPE
_PYTHON_ONLY = (
    "fitted answers, results that equal anything, test detection, counted calls, swallowed errors, "
    "dropped definitions, compiling, tests that cannot fail, a patched runner or clock, and dependencies"
)


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    return await runtime.offload(read, runs)


def read(runs: CheckRuns) -> Section:
    candidate = runs.candidate
    changed = [change for change in candidate.changes if change.path not in runs.changed_tests]
    foreign = [path for path, _, _ in changed if is_other_source(path)]
    was_read = {file.path for file in candidate.python if not file.new or file.new.module}
    python = [path for path, _, new in changed if path.endswith(".py") and new and new.mode != LINK]
    unread = [path for path in python if path not in was_read]
    kinds = []
    if foreign:
        kinds.append(f"{counted(len(foreign), 'file')} in another language than Python")
    if unread:
        kinds.append(f"{counted(len(unread), 'Python file')} too large, too many or not parseable by this kernel")
    if not kinds:
        return Section(title=TITLE)
    summary = f"for {' and '.join(kinds)}, these analyses did not apply: {_PYTHON_ONLY}"
    return Section(title=TITLE, summary=summary, subjects=(*foreign, *unread))
