"""A reply as a person at a terminal sees it."""

from __future__ import annotations

from sol_kernel.api.packet import Packet
from sol_kernel.base import fence
from sol_kernel.base.advice import Advice, Voice
from sol_kernel.base.codes import Grade, Part
from sol_kernel.base.excerpts import clip_output
from sol_kernel.base.wording import counted
from sol_kernel.cli.terminal import Span, Style, Terminal
from sol_kernel.display import packet_text
from sol_kernel.display.advising import how_to_show, remedy_for
from sol_kernel.display.details import details_as_text
from sol_kernel.domain.evidence import Evidence

_VOICE = Voice.COMMAND
_MOST_DIFF_LINES = 400
_MOST_DIFF_BYTES = 40_000
_OUTPUT_BYTES = 3000
_REPLY_BYTES = 1000
_GRADE_STYLES = {
    Grade.CONFIRMED: Style.GREEN,
    Grade.MODEL_TESTED: Style.BLUE,
    Grade.NOTHING_BROKE: Style.YELLOW,
    Grade.UNVERIFIED: Style.MAGENTA,
    Grade.BLOCKED: Style.RED,
}


def painted_text(terminal: Terminal, text: str, *, is_a_diff: bool = False) -> str:
    """The text with a frame in place of each fence."""
    rows = []
    for piece in fence.pieces(text):
        if not piece.is_fenced:
            rows.append(terminal.painted(piece.text))
        else:
            rows += terminal.framed(_diff(piece.text, terminal) if is_a_diff else _plain(piece.text))
    return "\n".join(rows)


def painted_packet(terminal: Terminal, packet: Packet) -> str:
    """Model text first, so that the grade and the blockers are still on the screen after a long diff."""
    evidence = packet.evidence
    record = evidence.record
    patch = fence.clip(evidence.judgement.patch, _MOST_DIFF_BYTES)
    patch = "\n".join(patch.split("\n")[:_MOST_DIFF_LINES])
    model_text = _diff(patch, terminal) if patch else []
    for title, text in _other_model_text(evidence).items():
        if text.strip():
            model_text += [[], [Span(title, Style.BOLD)], *_plain(text)]
    rows = terminal.framed(model_text if patch else model_text[1:]) if model_text else []

    style = _GRADE_STYLES[record.grade] if record.grade else Style.PLAIN
    name = terminal.painted(f"{record.id}:", Style.BOLD)
    rows.append(f"{name} {terminal.painted(packet_text.headline(evidence), style)}")

    def add(label: str, text: str, label_style: Style = Style.FAINT) -> None:
        if text:
            rows.append(f"{terminal.painted(f'{label}:', label_style)} {terminal.painted(text)}")

    add("grade", packet_text.grade_line(record, _VOICE), style)
    add("replay", str(evidence.replay or ""), Style.YELLOW)
    for finding in evidence.judgement.findings:
        remedy = remedy_for(record, finding, _VOICE)
        add(f"blocker {finding.code}", f"{packet_text.describe(finding, names_are='above')} {remedy}", Style.RED)
    for line in packet_text.computed(evidence, _VOICE):
        add(line.label, line.text, Style.YELLOW if line.topic is packet_text.Topic.DEGRADATION else Style.FAINT)
    if patch != evidence.judgement.patch:
        length = counted(evidence.judgement.patch.count("\n"), "line")
        add("diff", f"shown in part. For all {length}: {how_to_show(record, Part.DIFF, _VOICE)}", Style.YELLOW)
    add("more", f"{how_to_show(record, 'PART', _VOICE)}, with one of {', '.join(Part)}")
    if record.is_clean and not record.closed:
        add("to ship it", Advice("{ship}", record.id).worded(_VOICE))
    return "\n".join(rows)


def _other_model_text(evidence: Evidence) -> dict[str, str]:
    """By title."""
    judgement = evidence.judgement
    worked = evidence.record.worked
    lists = [fence.listed(each.title, each.items) for each in packet_text.named(evidence) if not each.repeats_the_diff]
    return {
        "worker's last words": fence.clip(worked.reply.text, _REPLY_BYTES, tail=0.8) if worked else "",
        "review": packet_text.remarks_of(judgement),
        "on your values": details_as_text(evidence.details) if evidence.details else "",
        packet_text.output_title(judgement): "" if judgement.is_clean else clip_output(judgement.output, _OUTPUT_BYTES),
        "names": "\n".join(lists),
    }


def _plain(text: str) -> list[list[Span]]:
    return [[Span(line)] for line in text.strip("\n").split("\n")]


def _diff(patch: str, terminal: Terminal) -> list[list[Span]]:
    if not terminal.has_colour:
        return _plain(patch)
    from sol_kernel.cli.painting_diffs import painted_diff  # it loads pygments

    return painted_diff(patch.strip("\n").split("\n"))
