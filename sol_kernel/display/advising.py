"""Advice as it is shown: in the reader's own terms, and only while it can be followed."""

from __future__ import annotations

from sol_kernel.base.advice import Advice, Voice
from sol_kernel.domain.findings import Finding
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record

IN_A_KERNEL = (Voice.API, Voice.MAGICS)  # their readers have variables, imported modules and cells


def again_hint(voice: Voice) -> str:
    """Only a cell that is run again replays its episode."""
    return " (--again, in a magic)" if voice in IN_A_KERNEL else ""


def advice_on(record: Record, advice: Advice | None, voice: Voice = Voice.API) -> str:
    """Empty once the episode is closed."""
    return worded_for(record, advice, voice) if advice and not record.closed else ""


def worded_for(record: Record, advice: Advice, voice: Voice) -> str:
    return advice.about(record.id, has_a_worker=record.origin is not Origin.JUDGED).worded(voice)


def how_to_show(record: Record, part: str, voice: Voice) -> str:
    """How to ask for a part of its packet. That can be done after it has closed too."""
    return Advice("{show}", episode=record.id, value=part).worded(voice)


def remedy_for(record: Record, finding: Finding, voice: Voice = Voice.API) -> str:
    return advice_on(record, finding.advice_for(record.id), voice)
