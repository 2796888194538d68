"""A packet with all its details: every computed line, and then as much of each model text as fits."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from sol_kernel.base.advice import Voice
from sol_kernel.base.codes import Part
from sol_kernel.base.excerpts import clip_output
from sol_kernel.base.fence import Fence, clip, fitted, listed, shown_size
from sol_kernel.display import packet_text
from sol_kernel.display.advising import how_to_show
from sol_kernel.display.details import details_as_text
from sol_kernel.domain.evidence import Evidence

_Cuttable = tuple[str, str, Callable[[str, int], str]]  # a title, its text, and how to shorten that
_FENCE_BYTES = 140
_TITLE_FRAME_BYTES = 10
_LEAST_SHARE = 80
_REPLY_BYTES = 1000


def long_packet(evidence: Evidence, fence: Fence, limit: int, voice: Voice) -> str:
    """Text for a model, in about `limit` bytes."""
    record = evidence.record
    judgement = evidence.judgement
    more = f"in full in {how_to_show(record, 'NAME', voice)}: {', '.join(Part)}"
    top = "\n".join([*packet_text.head(evidence, voice), more])
    reply = packet_text.clip_words(record.worked.reply.text, _REPLY_BYTES) if record.worked else ""
    sections: list[_Cuttable] = [
        ("names", "\n".join(listed(names.title, names.items) for names in packet_text.named(evidence)), clip),
        ("on your values", details_as_text(evidence.details) if evidence.details else "", clip),
        (packet_text.output_title(judgement), "" if judgement.is_clean else judgement.output, clip_output),
        ("review", packet_text.remarks_of(judgement), clip),
        ("diff", judgement.patch, clip),
        (packet_text.REPLY_TITLE, reply, packet_text.clip_words),
    ]
    return f"{top}\n{fence.around(_share(sections, limit - shown_size(top) - _FENCE_BYTES))}"


def _share(sections: Iterable[_Cuttable], room: int) -> str:
    """Short sections stay whole, and long ones split what is left."""
    present = [(title, text.strip("\n"), cut) for title, text, cut in sections if text.strip()]
    room -= sum(len(title) + _TITLE_FRAME_BYTES for title, _, _ in present)
    shown = {}
    for done, (title, text, cut) in enumerate(sorted(present, key=lambda section: len(section[1]))):
        shown[title] = fitted(text, max(_LEAST_SHARE, room // (len(present) - done)), cut)
        room -= shown_size(shown[title])
    return "\n".join(f"--- {title} ---\n{shown[title]}" for title, _, _ in present)
