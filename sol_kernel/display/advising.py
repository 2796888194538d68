"""Advice as it is shown: in the reader's own terms, and only while it can be followed."""

from __future__ import annotations

from collections.abc import Callable

from sol_kernel.base.advice import Advice
from sol_kernel.domain.findings import Finding
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record

Wording = Callable[[Advice], str]

for_the_api: Wording = str
as_magics: Wording = Advice.as_magics


def advice_on(record: Record, advice: Advice | None, wording: Wording = for_the_api) -> str:
    """Empty once the episode is closed."""
    if not advice or record.closed:
        return ""
    return wording(advice.about(record.id, has_a_worker=record.origin is not Origin.JUDGED))


def remedy_for(record: Record, finding: Finding, wording: Wording = for_the_api) -> str:
    return advice_on(record, finding.advice_for(record.id), wording)
