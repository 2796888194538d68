"""One part of a packet in full, a page at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sol_kernel.base.advice import Advice, Voice
from sol_kernel.base.codes import Part
from sol_kernel.base.fence import Fence, harmless, listed
from sol_kernel.base.refusal import bad_input, choose
from sol_kernel.base.wording import counted
from sol_kernel.display import packet_text
from sol_kernel.display.advising import how_to_show
from sol_kernel.display.details import details_as_text
from sol_kernel.domain.evidence import Evidence
from sol_kernel.domain.steps import Step

PAGE_BYTES = 8000
_CONTINUATION_BYTE = range(0x80, 0xC0)  # of a character in UTF-8

Steps = Callable[[], Sequence[Step]]


def part_text(evidence: Evidence, steps: Steps, fence: Fence, *, name: str, page: int, voice: Voice) -> str:
    """A heading, and then that page inside the fence. Raises a Refusal if there is no such part or page."""
    part = Part(choose("part", name, map(str, Part)))
    record = evidence.record
    pages = pages_of(_model_text(evidence, steps, part))
    last = max(1, len(pages))
    if isinstance(page, bool) or not isinstance(page, int) or not 1 <= page <= last:
        problem = f"Part {part!r} of {record.id} has {counted(last, 'page')}, so there is no page {page!r}."
        raise bad_input(problem, f"Give a whole number from 1 to {last}." if last > 1 else "Leave the page out.")

    title = packet_text.output_title(evidence.judgement) if part is Part.OUTPUT else part
    heading = f"{record.id}: {title}, page {page} of {last}."
    if not pages and part is not Part.DETAILS:
        heading = f"{record.id}: no {title}{', since it was forgotten' if record.forgotten else ''}."
    if page < last:
        show = how_to_show(record, part, voice)
        heading += f" Go on with {show} and {Advice('{page}', value=str(page + 1)).worded(voice)}."
    lines = [heading]
    if part is Part.OUTPUT and evidence.judgement.output_is_private:
        lines.append("It quotes tests that no worker may see, so keep it out of a correction.")
    if part is Part.DETAILS and page == 1:
        lines += packet_text.head(evidence, voice)
    if pages:
        lines.append(fence.around(pages[page - 1]))
    return "\n".join(lines)


def _model_text(evidence: Evidence, steps: Steps, part: Part) -> str:
    worked = evidence.record.worked
    match part:
        case Part.DIFF:
            return evidence.judgement.patch
        case Part.OUTPUT:
            return evidence.judgement.output
        case Part.REPLY:
            return worked.reply.text if worked else ""
        case Part.TRANSCRIPT:
            return "\n".join(step.listing for step in steps())
        case Part.DETAILS:
            return _behind_the_details(evidence)


def _behind_the_details(evidence: Evidence) -> str:
    lists = [listed(names.title, names.items, len(names.items)) for names in packet_text.named(evidence)]
    texts = {
        "names": "\n".join(lists),
        "on your values": details_as_text(evidence.details) if evidence.details else "",
        "review": packet_text.remarks_of(evidence.judgement),
    }
    return "\n".join(f"--- {title} ---\n{text}" for title, text in texts.items() if text)


def pages_of(text: str) -> list[str]:
    """The text, harmless, in pages of at most `PAGE_BYTES`. A page ends with a line, unless that line is very long."""
    if not text.strip():
        return []
    data = harmless(text).removesuffix("\n").encode()
    pages = []
    start = 0
    while len(data) - start > PAGE_BYTES:
        end = start + PAGE_BYTES
        newline = data.rfind(b"\n", start + PAGE_BYTES // 2, end + 1)
        if newline >= 0:
            pages.append(data[start:newline].decode())
            start = newline + 1
            continue
        while data[end] in _CONTINUATION_BYTE:
            end -= 1
        pages.append(data[start:end].decode())
        start = end
    return [*pages, data[start:].decode()]
