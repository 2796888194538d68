"""A packet in few tokens: the decision, what bears on it, and how to get the rest."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field, replace

from sol_kernel.base.advice import Voice
from sol_kernel.base.codes import SUSPICIONS, Blocker, Degradation, Part
from sol_kernel.base.fence import Fence, clip, fitted, listed, one_line, shown_size
from sol_kernel.base.wording import counted
from sol_kernel.display import packet_text
from sol_kernel.display.advising import how_to_show
from sol_kernel.display.details import details_as_text
from sol_kernel.display.failures import telling
from sol_kernel.display.packet_text import Line, Topic
from sol_kernel.display.short_diff import short_diff
from sol_kernel.domain.evidence import Evidence
from sol_kernel.domain.findings import LINES_NOT_RUN, SCOPE, Judgement
from sol_kernel.domain.origin import Origin

_USUAL_ROOM = 2200  # bytes of model text
_LEAST_ROOM = 300
_FRAME_BYTES = 300  # the fence, the titles inside it, and the line on what is left out
# The most of that room which each text may take. The diff gets what they leave.
_NAMES_SHARE = 0.35
_VALUES_SHARE = 0.5
_OUTPUT_SHARE = 0.55
_REVIEW_SHARE = 0.3
_TELLING_REPLY_SHARE = 0.45
_LEAST_TEXT_BYTES = 100
_SHORT_REPLY_BYTES = 160
_NAMES_OF_A_BLOCKER = (8, 3, 1)  # the most that fit
_OTHER_NAMES = 3

# With these, the worker's own words are the only account of what happened.
_EXPLAINED_BY_THE_REPLY = {
    Blocker.WORKER_DECLINED,
    Blocker.WORKER_UNFINISHED,
    Blocker.EMPTY_CHANGE,
    Blocker.FIRST_TOOL,
    Blocker.WRONG_MODEL,
}
_NOT_OF_THE_RUN = {
    *SUSPICIONS,
    *_EXPLAINED_BY_THE_REPLY,
    Blocker.NOT_OWNED,
    Blocker.SECRET,
    Blocker.RULE,
    Blocker.GRADE_TOO_LOW,
    Blocker.NEEDS_YOUR_TEST,
}
# These say nothing of the change or of its evidence, and recur in every packet of a set-up. Their codes are enough.
_ROUTINE = {
    Degradation.COST_UNKNOWN,
    Degradation.USAGE_PARTIAL,
    Degradation.BUDGET_APPROXIMATE,
    Degradation.MODEL_DROPPED,
    Degradation.MODEL_RETIRED,
    Degradation.MODEL_UNCONFIRMED,
    Degradation.EFFORT_UNCONFIRMED,
    Degradation.UNKNOWN_RUNTIME,
    Degradation.SANDBOX_FALLBACK,
    Degradation.SANDBOX_METADATA,
    Degradation.SANDBOX_SIGNALS,
    Degradation.SANDBOX_STRAYS,
    Degradation.SANDBOX_NO_UDP,
}


@dataclass(kw_only=True)
class _Fenced:
    """The model text that is chosen so far."""

    room: int
    texts: list[str] = field(default_factory=list)
    left_out: set[Part] = field(default_factory=set)

    def share(self, most: float) -> int:
        return max(_LEAST_TEXT_BYTES, min(self.room, int(most)))

    def add(self, title: str, text: str) -> None:
        if text.strip():
            self.texts.append(f"--- {title} ---\n{text}" if title else text)
            self.room -= shown_size(text)


def short_packet(evidence: Evidence, fence: Fence, limit: int | None, voice: Voice) -> str:
    """Text for a model, in about `limit` bytes if there is a limit."""
    record = evidence.record
    decision = packet_text.decision(evidence, voice, in_brief=True)
    lines = [line for line in packet_text.computed(evidence, voice) if _bears_on_the_decision(line, evidence)]
    lines = [_shortened(line, evidence) for line in lines]
    degradations = _degradation_lines(evidence)
    room = _USUAL_ROOM
    if limit is not None:
        head_size = shown_size("\n".join([*decision, *map(str, lines), *degradations]))
        room = max(_LEAST_ROOM, limit - head_size - _FRAME_BYTES)
    fenced = _model_text(evidence, room)

    if len(evidence.judgement.files) == 1 and Part.DIFF not in fenced.left_out:  # the diff says as much
        lines = [line for line in lines if line.topic is not Topic.CHANGE]
    left_out = ", ".join(part for part in Part if part in fenced.left_out)
    head = [*decision, *map(str, lines), *degradations, f"more in {how_to_show(record, 'NAME', voice)}: {left_out}"]
    return "\n".join([*head, fence.around("\n".join(fenced.texts))])


def _bears_on_the_decision(line: Line, evidence: Evidence) -> bool:
    judgement = evidence.judgement
    match line.topic:
        case Topic.CHECK:  # the line on the tests says more than that one check passed
            return not (len(judgement.checks) == 1 and judgement.status == 0 and judgement.tests)
        case Topic.ANALYSIS if line.label == LINES_NOT_RUN:
            return any(section.subjects for section in judgement.sections if section.title == LINES_NOT_RUN)
        case Topic.COST:
            return bool(evidence.task_cost.known)
        case Topic.DEGRADATION:
            return False
    return True


def _shortened(line: Line, evidence: Evidence) -> Line:
    """Without the reason for the choice of model, or the list of the analyses that did not apply."""
    record = evidence.record
    if line.topic is Topic.MODEL and record.origin is not Origin.JUDGED:
        later_round = f", round {evidence.round}" if evidence.round > 1 else ""
        return replace(line, text=one_line(record.model) + later_round)
    unread = {path for section in evidence.judgement.sections if section.title == SCOPE for path in section.subjects}
    if line.label != SCOPE or not unread:
        return line
    return replace(line, text=f"most analyses for a faked pass could not read {counted(len(unread), 'file')}")


def _degradation_lines(evidence: Evidence) -> list[str]:
    degradations = evidence.record.degradations
    lines = [str(packet_text.degradation_line(code, why)) for code, why in degradations.items() if code not in _ROUTINE]
    routine = ", ".join(code for code in degradations if code in _ROUTINE)
    return [*lines, f"{Topic.DEGRADATION.value}: {routine}"] if routine else lines


def _model_text(evidence: Evidence, room: int) -> _Fenced:
    record = evidence.record
    judgement = evidence.judgement
    fenced = _Fenced(room=room, left_out={Part.DETAILS})
    if record.origin is not Origin.JUDGED:
        fenced.left_out.add(Part.TRANSCRIPT)
    subjects = [subject for finding in judgement.findings for subject in finding.subjects]

    fenced.add("", _names(evidence, fenced.share(room * _NAMES_SHARE)))
    _add_reply(fenced, evidence, room)
    if evidence.details:
        values = details_as_text(evidence.details)
        fenced.add("on your values", fitted(values, fenced.share(room * _VALUES_SHARE), _clip_both_ends))

    output = ""
    if not judgement.is_clean and not _passed_and_tells_nothing(judgement):
        share = fenced.share(room * _OUTPUT_SHARE)
        output = fitted(judgement.output, share, lambda text, most: _of_each_check(text, most, evidence, subjects))
    is_cut = output.strip() != judgement.output.strip()
    if is_cut:
        fenced.left_out.add(Part.OUTPUT)
    fenced.add(packet_text.output_title(judgement) + (", in part" if is_cut else ""), output)

    fenced.add("review", fitted(packet_text.remarks_of(judgement), fenced.share(room * _REVIEW_SHARE), clip))
    diff = short_diff(judgement, max(0, fenced.room), first=set(subjects))
    fenced.add("", diff.text)
    if not diff.is_complete:
        fenced.left_out.add(Part.DIFF)
    return fenced


def _passed_and_tells_nothing(judgement: Judgement) -> bool:
    """Whether the output is that of checks which passed, and no blocker is about their run."""
    is_beside_the_point = all(finding.code in _NOT_OF_THE_RUN for finding in judgement.findings)
    return is_beside_the_point and judgement.status == 0 and not judgement.output_of


def _clip_both_ends(text: str, limit: int) -> str:
    return clip(text, limit, tail=0.5)


def _names(evidence: Evidence, room: int) -> str:
    text = ""
    for most in _NAMES_OF_A_BLOCKER:
        lists = []
        for names in packet_text.named(evidence):
            if names.blocks and names.title == Blocker.RULE:  # they are the lines of its reason
                lists.append(listed(names.title, names.items, most))
            elif names.blocks:
                shown = most if len(names.items) <= most else min(most, _OTHER_NAMES)
                lists.append(listed(names.title, names.items, shown))
            elif names.is_proof:
                lists.append(listed(names.title, names.items, 1))
            elif not (names.repeats_the_diff or names.is_routine or names.title == SCOPE):
                lists.append(listed(names.title, names.items, min(most, _OTHER_NAMES)))
        text = "\n".join(lists)
        if shown_size(text) <= room:
            break
    return clip(text, room)


def _add_reply(fenced: _Fenced, evidence: Evidence, room: int) -> None:
    """A worker's words are no evidence. So they are left out, unless they are few or they explain a blocker."""
    worked = evidence.record.worked
    reply = worked.reply.text.strip() if worked else ""
    shown = reply if shown_size(reply) <= _SHORT_REPLY_BYTES else ""
    if any(finding.code in _EXPLAINED_BY_THE_REPLY for finding in evidence.judgement.findings):
        shown = fitted(reply, fenced.share(room * _TELLING_REPLY_SHARE), packet_text.clip_words)
    fenced.add(packet_text.REPLY_TITLE, shown)
    if shown != reply:
        fenced.left_out.add(Part.REPLY)


def _of_each_check(output: str, limit: int, evidence: Evidence, tests: list[str]) -> str:
    """Where several checks failed, each one's output stands below its name, and gets a share."""
    judgement = evidence.judgement
    tell = functools.partial(telling, tests=tests, root=evidence.record.checkout)
    if len(judgement.checks) < 2:
        return tell(output, limit)
    labels = "|".join(re.escape(f"[{check.name}]") for check in judgement.checks)
    before, *rest = re.split(rf"(?m)^({labels})\n", output, maxsplit=len(judgement.checks))
    outputs = [("", before), *zip(rest[::2], rest[1::2], strict=True)]
    present = [(label, text) for label, text in outputs if text.strip()]
    return "\n".join(f"{label}\n{tell(text, limit // len(present))}".lstrip("\n") for label, text in present)
