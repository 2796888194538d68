"""Checks what an answer cites. It stands where judging does in other episodes, and runs nothing."""

from __future__ import annotations

from pathlib import Path

from msgspec.structs import replace

from sol_kernel.base import runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.domain import events as ev
from sol_kernel.domain.findings import Finding, Judgement
from sol_kernel.domain.record import Record
from sol_kernel.lifecycle.asking_citations import CitationChecker
from sol_kernel.lifecycle.assess import findings_of_the_worker
from sol_kernel.lifecycle.maskers import masker_of
from sol_kernel.lifecycle.workshop import Workshop


async def examine(workshop: Workshop, record: Record) -> Judgement:
    """Record the answer's citations. The judgement says only how the model's round went."""
    if not record.answered:
        workshop.ledger.append(record.id, await runtime.offload(_checked, workshop, record))
    return Judgement(findings=tuple(map(_of_a_question, findings_of_the_worker(record))))


def _checked(workshop: Workshop, record: Record) -> ev.Answered:
    assert record.worked
    checker = CitationChecker(
        workshop.workbench.store,
        record.base,
        checkout=Path(record.opened.checkout),
        workspace=workshop.workbench.views.folder_of(record.id),
        masker=masker_of(record),
    )
    return ev.Answered(citations=checker.citations_in(record.worked.reply.text))


def _of_a_question(finding: Finding) -> Finding:
    """The usual words speak of checks and corrections, and a question has neither."""
    if finding.code is Blocker.INTEGRITY:
        message = "Something outside the workspace changed while an unconfined worker ran."
        return replace(finding, message=message, advice=None, remedy="Look at it. Nothing was reverted.")
    return replace(finding, advice=None, remedy="Ask again.")
