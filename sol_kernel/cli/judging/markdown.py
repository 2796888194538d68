"""A judgement in GitHub's Markdown, for a job's summary or a comment.

Only our own fixed sentences stand outside code blocks. No escape would do, since GitHub finds mentions and links in
the text that is left after parsing.
"""

from __future__ import annotations

import re

from sol_kernel.api.packet import Packet
from sol_kernel.base.advice import Voice
from sol_kernel.base.excerpts import clip_output
from sol_kernel.base.fence import Fence, clip, harmless, listed
from sol_kernel.base.refusal import Refusal
from sol_kernel.cli.judging import report
from sol_kernel.display import packet_text

# In bytes. Together they stay well under the 65,536 characters of a comment.
_FACTS_ROOM = 6_000
_NAMES_ROOM = 6_000
_OUTPUT_ROOM = 8_000
_DIFF_ROOM = 16_000
_MOST_NAMES = 20
# GitHub's parser counts a fence's length only up to 255, so a long enough run of backticks would close any block.
_LONGEST_RUN = 16
_LONG_RUN = "`" * _LONGEST_RUN
_BROKEN_RUN = _LONG_RUN[:-1] + r"\x60"
_SHORTEST_FENCE = "```"


def code_block(text: str, room: int, *, language: str = "text", fence: Fence | None = None) -> str:
    """A block of about `room` bytes at most, which nothing in the text can end."""
    inside = clip(harmless(clip(text, room)).replace(_LONG_RUN, _BROKEN_RUN), room).strip("\n")
    if fence:
        inside = fence.around(inside)
    longest = max(re.findall("`+", inside), key=len, default="")
    marks = max(_SHORTEST_FENCE, longest + "`", key=len)
    return f"{marks}{language}\n{inside}\n{marks}"


def of_packet(packet: Packet) -> str:
    judgement = packet.judgement
    blockers = [f"- **{f.code}**: {f.code.message} {report.next_step(f)}".rstrip() for f in judgement.findings]
    details = [f"blocker {f.code}: {packet_text.describe(f)}" for f in judgement.findings if f.note or f.check]
    parts = [
        f"## sol-kernel: {packet.grade}",
        report.meaning(packet),
        "\n".join(dict.fromkeys(blockers)),
        code_block("\n".join([*details, *report.computed(packet)]), _FACTS_ROOM),
    ]
    fence = Fence()
    names = [listed(group.title, group.items, _MOST_NAMES) for group in packet_text.named(packet.evidence)]
    if names:
        parts += ["### Files and tests", code_block("\n".join(names), _NAMES_ROOM, fence=fence)]
    if packet.blockers and packet.output.strip():
        output = clip_output(packet.output, _OUTPUT_ROOM)
        parts += ["### Output", code_block(output, _OUTPUT_ROOM, fence=fence)]
    if packet.diff:
        parts += ["### Diff", code_block(packet.diff, _DIFF_ROOM, language="diff", fence=fence)]
    return _joined(parts)


def of_refusal(refusal: Refusal) -> str:
    # Its own model text is fenced already, and comes last. So the end is kept, with the line that closes the fence.
    text = clip(harmless(refusal.worded(Voice.COMMAND)), _FACTS_ROOM, tail=0.1)
    return _joined(["## sol-kernel: not judged", "This says nothing of the change.", code_block(text, 2 * _FACTS_ROOM)])


def _joined(parts: list[str]) -> str:
    """With blank lines at both ends, since other text may stand before and after it in the file."""
    return "\n\n" + "\n\n".join(filter(None, parts)) + "\n\n"
