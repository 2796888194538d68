"""A fresh model reads the change. What it finds is advice, and never a verdict."""

from __future__ import annotations

import asyncio
import re

from sol_kernel.base import runtime
from sol_kernel.base.codes import Degradation, Ending
from sol_kernel.base.fence import Fence, clip
from sol_kernel.domain import events as ev
from sol_kernel.domain.findings import Remark, Review
from sol_kernel.domain.record import Record
from sol_kernel.ledger.budget import write_off
from sol_kernel.lifecycle.workshop import Workshop
from sol_kernel.sandbox.process import Sandbox
from sol_kernel.workers.kinds import run_worker, worker_for

_BRIEF = """Review a change that another model made. You may read the files, and may change nothing.

The task was: {task}

{diff}

Look for wrong behaviour, and for code that only pleases the tests. {how}, one on each line, as:
SEVERITY FILE:LINE what is wrong
SEVERITY is high, medium or low. If there are none, say: NO FINDINGS"""
_REMARK = re.compile(r"(?im)^\W{0,6}(high|medium|low)\W{1,4}([^\s`][^\n`]{0,300}?):(\d{1,7})\W*?\s(.+)$")
_FINDINGS_FILE = "REVIEW.txt"
_LONGEST_TEXT = 100_000  # of the diff that the reviewer gets
_LONGEST_NOTE = 2000
_MOST_REMARKS = 100


async def review_change(workshop: Workshop, record: Record, sandbox: Sandbox, patch: str) -> Review:
    """Paid for at most once for each tree. A review that fails is a degradation, and raises nothing."""
    ledger = workshop.ledger
    if record.tree in record.reviews:
        write_off(ledger, record.id)
        return record.reviews[record.tree] or _failed("it was interrupted, and is not paid for again")
    record = ledger.append(record.id, ev.Reviewing(tree=record.tree))
    try:
        review = await _ask(workshop, record, sandbox, patch)
    except Exception as error:
        runtime.log.exception("The review of %s failed.", record.id)
        review = _failed(f"it ended with {type(error).__name__}")
    ledger.append(record.id, ev.Reviewed(tree=record.tree, review=review))
    return review


def _failed(why: str) -> Review:
    return Review(degradations={Degradation.REVIEW_FAILED: why})


async def _ask(workshop: Workshop, record: Record, sandbox: Sandbox, patch: str) -> Review:
    terms = record.opened.terms
    assert terms.reviewer
    reviewer = worker_for(*terms.reviewer)
    if record.spec.holdout and not reviewer.confined:
        return _failed("an unconfined reviewer could read the holdout")
    through_a_file = reviewer.reply_reaches_orchestrator  # else its findings would get there unfenced
    prompt = _BRIEF.format(
        task=record.spec.task,
        diff=Fence().around(clip(patch, _LONGEST_TEXT)),
        how=f"Write your findings to the file {_FINDINGS_FILE}" if through_a_file else "End with your findings",
    )
    async with workshop.order_for(record, reviewer, sandbox, role="reviewer", prompt=prompt) as order:
        order.reply_file = _FINDINGS_FILE if through_a_file else None
        ending = await asyncio.wait_for(run_worker(order), terms.limits.timeout)
        if ending is not Ending.FINISHED:
            return _failed(f"it ended with {ending}")
    text = order.reply(ending).text
    if not text.strip():
        return _failed("it said nothing")
    degradations = {}
    if not reviewer.confined:
        degradations[Degradation.REVIEWER_NOT_READ_ONLY] = "the host runs the reviewer with your permissions"
        if record.spec.has_hidden_tests:
            degradations[Degradation.ACCEPT_READABLE] = "an unconfined reviewer could read the acceptance tests"
    return Review(remarks=_remarks_in(text), degradations=degradations)


def _remarks_in(text: str) -> tuple[Remark, ...]:
    """A reply in another form than the one asked for is kept whole, as one note."""
    remarks = [
        Remark(severity=severity.lower(), text=what.strip(), file=file, line=int(line))
        for severity, file, line, what in _REMARK.findall(text)
    ]
    if not remarks and "NO FINDINGS" not in text.upper():
        return (Remark(severity="note", text=clip(text, _LONGEST_NOTE)),)
    return tuple(remarks[:_MOST_REMARKS])
