"""A fresh model reads the change. What it finds is advice, and never a verdict."""

from __future__ import annotations

import asyncio
import re

from sol_kernel import runtime, workers
from sol_kernel.evidence.fence import Fence, clip
from sol_kernel.evidence.findings import Remark, Review
from sol_kernel.ledger import budget
from sol_kernel.ledger import events as ev
from sol_kernel.ledger.record import Record
from sol_kernel.lifecycle.station import Station
from sol_kernel.lifecycle.working import turn_for
from sol_kernel.sandbox import Sandbox
from sol_kernel.vocabulary import Degradation, Ending

_BRIEF = """Review a change that another model made. You may read the files, and may change nothing.

The task was: {task}

{diff}

Look for wrong behaviour, and for code that only pleases the tests. {how}, one on each line, as:
SEVERITY FILE:LINE what is wrong
SEVERITY is high, medium or low. If there are none, say: NO FINDINGS"""
_REMARK = re.compile(r"(?im)^\W{0,6}(high|medium|low)\W{1,4}([^\s`][^\n`]{0,300}?):(\d{1,7})\W*?\s(.+)$")


async def review(station: Station, record: Record, jail: Sandbox, patch: str) -> Review:
    """Paid for at most once for each tree."""
    if record.tree in record.reviews:
        budget.write_off(station.ledger, record.id)
        return record.reviews[record.tree] or _failed("it was interrupted, and is not paid for again")
    record = station.ledger.append(record.id, ev.Reviewing(record.tree))
    try:
        result = await _ask(station, record, jail, patch)
    except Exception as error:  # the packet goes on without it, whatever went wrong
        runtime.log.exception("The review of %s failed.", record.id)
        result = _failed(f"it ended with {type(error).__name__}")
    station.ledger.append(record.id, ev.Reviewed(record.tree, result))
    return result


def _failed(why: str) -> Review:
    return Review(degradations={Degradation.REVIEW_FAILED: why})


async def _ask(station: Station, record: Record, jail: Sandbox, patch: str) -> Review:
    who = record.opened.terms.reviewer
    assert who
    hosted = who[1].worker == "rlm"
    if hosted and record.spec.holdout:
        return _failed("an unconfined reviewer could read the holdout")
    # The host shows a child's last words to the orchestrator, unfenced, so a child's findings go through a file.
    how = "Write your findings to the file REVIEW.txt" if hosted else "End with your findings"
    prompt = _BRIEF.format(task=record.spec.task, diff=Fence().around(clip(patch, 100_000)), how=how)
    async with turn_for(station, record, jail, "reviewer", who, prompt, lambda _: None) as turn:
        ending = await asyncio.wait_for(workers.run_worker(turn), record.opened.terms.limits.timeout)
        if hosted and ending is Ending.FINISHED:
            with (turn.box.folder / "REVIEW.txt").open(errors="replace") as file:
                turn.text = file.read(100_000)
    if ending is not Ending.FINISHED:
        return _failed(f"it ended with {ending}")
    text = turn.reply(ending).text
    remarks = [
        Remark(severity.lower(), what.strip(), file, int(line)) for severity, file, line, what in _REMARK.findall(text)
    ]
    if not remarks and not text.strip():
        return _failed("it said nothing")
    if not remarks and "NO FINDINGS" not in text.upper():
        remarks = [Remark("note", clip(text, 2000))]
    loose = {Degradation.REVIEWER_NOT_READ_ONLY: "the host runs the reviewer with your permissions"} if hosted else {}
    return Review(tuple(remarks[:100]), loose)
