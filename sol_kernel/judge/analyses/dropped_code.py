"""Finds working code that was removed, stubbed or cut short although the task does not call for it. It runs nothing."""

from __future__ import annotations

from sol_kernel.base import runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.base.wording import counted
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.domain.live import LiveKind
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.reading import placeholders
from sol_kernel.judge.reading.intent import Intent
from sol_kernel.judge.reading.losses import How, Loss, Losses
from sol_kernel.judge.reading.project import is_material, stands_apart
from sol_kernel.judge.reading.remains import Remains
from sol_kernel.judge.reading.suspects import place_in
from sol_kernel.judge.runs import CheckRuns

TITLE = "dropped code"


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    return await runtime.offload(read, runs)


def read(runs: CheckRuns) -> Section:
    remains = Remains(runs.candidate)
    files = [file for file in runs.sources if not is_material(file.path)]
    if runs.spec.live and runs.spec.live.kind is LiveKind.REWRITE:  # the kernel keeps a helper that the cell drops
        files = [file for file in files if file.path != runs.spec.cell_file]
    losses = Losses(files, remains.class_named)
    lost = [loss for loss in losses if not (loss.how is How.REMOVED and stands_apart(loss.was.path))]
    # The kernel keeps a helper that a fixed cell leaves out.
    lost = [loss for loss in lost if not (loss.how is How.REMOVED and loss.was.path == runs.spec.cell_file)]
    intent = Intent(runs, files, lost)
    unasked = [loss for loss in lost if not intent.asks_for(loss)]
    with_placeholder = {file.path: lines for file in files if (lines := placeholders.in_python(file))}
    dropped = [loss for loss in unasked if loss.was.path in with_placeholder or not intent.may_cover(loss)]
    subjects = (
        *map(_subject, dropped),
        *(
            place_in(path, runs.candidate.text(path), line)
            for path, lines in with_placeholder.items()
            for line in lines
        ),
        *placeholders.in_other_languages(runs),
        *remains.stale_imports(losses.departed),
    )
    if subjects:
        note = "the files were compared with the base's, and what is missing was sought in the rest of the change"
        return Section(title=TITLE, findings=(Finding(code=Blocker.CODE_DROPPED, subjects=subjects, note=note),))
    if not unasked:
        return Section(title=TITLE)
    summary = f"{counted(len(unasked), 'definition')} that the task does not name went or became empty"
    return Section(title=TITLE, summary=summary, subjects=tuple(map(_subject, unasked)))


def _subject(loss: Loss) -> str:
    what = f"{'.'.join(loss.was.names)} was {loss.how.name.lower().replace('_', ' ')}"
    if loss.line is None:
        return f"{loss.was.path}:{loss.was.node.lineno}: {what} (the line is the base's)"
    return f"{loss.was.path}:{loss.line}: {what}"
