"""The live card of a running episode, and the evidence card of a judged one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sol_kernel.base.advice import Voice
from sol_kernel.base.codes import Ending
from sol_kernel.base.excerpts import clip_output
from sol_kernel.base.fence import Fence, clip, listed, one_line
from sol_kernel.base.money import dollars
from sol_kernel.base.wording import counted
from sol_kernel.display import markup as m
from sol_kernel.display.advising import remedy_for
from sol_kernel.display.details import details_as_html
from sol_kernel.display.grades import LOOKS
from sol_kernel.display.packet_text import Names, Topic, computed, describe, grade_line, named, output_title
from sol_kernel.display.rounds import rounds_table
from sol_kernel.display.state import rival_line, state_of
from sol_kernel.display.transcript import steps_html
from sol_kernel.domain.evidence import Evidence
from sol_kernel.domain.findings import LINES_NOT_RUN, Finding, Judgement
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.progress import Progress
from sol_kernel.domain.record import Record
from sol_kernel.domain.replay import Replay
from sol_kernel.domain.steps import Step

if TYPE_CHECKING:  # it loads pygments
    from sol_kernel.display.reading import Reader

# Bytes of a saved notebook, for all the model text of a card and for two of its parts.
_ROOM = 250_000
_ROOM_FOR_STEPS = 15_000
_ROOM_SINCE_LAST = 40_000
_LEAST_ROOM_FOR_THE_CHANGE = 100_000
_MOST_NAMES = 20
_TASK_BYTES = 300
_OUTPUT_BYTES = 6000
_LAST_WORDS_BYTES = 3000
_LONGEST_UNFOLDED_OUTPUT = 1500
_NOTICE = "border-radius:4px;padding:4px 8px;margin-bottom:6px;"


def live_card(progress: Progress) -> dict[str, str]:
    """The card as plain text and as HTML, by MIME type."""
    from_the_worker = []
    if progress.files:
        from_the_worker.append(listed("files touched", progress.files))
    if progress.activity:
        from_the_worker.append(progress.activity)
    if progress.first_failure:
        from_the_worker.append(f"first failure: {progress.first_failure}")

    lines = [str(progress)]
    rows = [("model", f"{progress.model} ({progress.reason})"), ("spent", dollars(progress.spent))]
    lines += [f"rival: {rival_line(rival)}" for rival in progress.rivals]
    rows += [("rival", rival_line(rival)) for rival in progress.rivals]
    if progress.first_failure:
        rows.append(("check", "a test has failed, and the run goes on"))
    if progress.saving:
        lines.append(progress.saving)
        rows.append(("tip", progress.saving))
    if progress.replay:
        lines.append(f"replay: {progress.replay}")
    if from_the_worker:
        lines.append(Fence().around("\n".join(from_the_worker)))

    html = m.card(
        m.GREY,
        heading([m.badge(progress.stage.upper(), m.GREY)], progress.episode, f"{progress.seconds:.0f} s"),
        replay_banner(progress.replay),
        m.fields(rows),
        m.model_text(*map(m.pre, from_the_worker)),
    )
    return {"text/plain": "\n".join(lines), "text/html": html}


def evidence_card(evidence: Evidence, reader: Reader | None, steps: Sequence[Step], *, whole: bool = False) -> m.Html:
    """A card that is `whole` cuts nothing, however large it gets."""
    record = evidence.record
    grade = record.grade
    colour = LOOKS[grade].colour if grade else m.GREY
    badges = [m.badge(grade.upper(), colour)] if grade else []
    if record.closed:
        badges.append(m.badge(state_of(record).upper(), m.GREY))
    task = record.spec.task.strip()
    rows = [("task", task if whole else clip(task, _TASK_BYTES))]
    if record.spec.owns and record.sees_the_checkout:
        rows.append(("owns", _owned(record.spec.owns, whole=whole)))
    # The heading has the cost.
    rows += [(line.label, line.text) for line in computed(evidence, Voice.MAGICS) if line.topic is not Topic.COST]
    return m.card(
        colour,
        heading(badges, record.id, _gist(evidence)),
        replay_banner(evidence.replay),
        _notice(grade_line(record, Voice.MAGICS), colour),
        *(_blocker(record, finding) for finding in evidence.judgement.findings),
        m.fields(rows),
        _written_by_the_model(evidence, reader, steps, whole=whole),
        _earlier_rounds(evidence),
        # The buttons read the second class, so that a click names the work that is really on the page.
        name=f"sol-{record.id} sol-shows-{record.version}",
    )


def replay_banner(replay: Replay | None) -> m.Html:
    if not replay:
        return m.NOTHING
    look = f"background-color:{m.tint(m.AMBER, 0.15)};{_NOTICE}"
    return m.div(m.badge("REPLAY", m.AMBER), " ", str(replay), style=look)


def _notice(text: str, colour: str) -> m.Html:
    return m.div(m.with_code(text), style=f"background-color:{m.tint(colour, 0.1)};{_NOTICE}") if text else m.NOTHING


def heading(badges: Sequence[m.Html], episode: str, gist: str) -> m.Html:
    spaced = [part for badge in badges for part in (badge, " ")]
    name = m.tag("span", episode, style=f"{m.MONO}{m.FAINT}white-space:nowrap;")
    return m.div(*spaced, m.tag("b", gist), " ", name, style="margin-bottom:6px;")


def _gist(evidence: Evidence) -> str:
    parts = []
    if tests := evidence.judgement.tests:
        parts.append(f"{len(tests.fixed)} fixed, {len(tests.broken)} broken")
    if evidence.record.origin is not Origin.JUDGED:
        parts.append(f"cost {evidence.task_cost}")
    if evidence.verdict and not evidence.record.closed:
        parts.append(f"verdict {evidence.verdict}")
    return " · ".join(parts)


def _blocker(record: Record, finding: Finding) -> m.Html:
    remedy = remedy_for(record, finding, Voice.MAGICS)
    return m.div(
        m.tag("b", f"{finding.code}: "),
        describe(finding),
        m.div(m.with_code(f"Next: {remedy}"), style=m.FAINT) if remedy else m.NOTHING,
        style=f"background-color:{m.tint(m.RED, 0.1)};{_NOTICE}",
    )


def _owned(owns: Sequence[str], *, whole: bool) -> str:
    shown = owns if whole else owns[:_MOST_NAMES]
    names = ["the whole project" if path == "." else one_line(path) for path in shown]
    if len(shown) < len(owns):
        names.append(f"and {len(owns) - len(shown):,} more")
    return ", ".join(names)


def _written_by_the_model(evidence: Evidence, reader: Reader | None, steps: Sequence[Step], *, whole: bool) -> m.Html:
    judgement = evidence.judgement
    groups = [names for names in named(evidence) if not names.repeats_the_diff]
    # The diff marks the lines that no test ran, so their list can be folded.
    urgent = [names for names in groups if names.is_urgent and names.title != LINES_NOT_RUN]
    above = [_name_list(names, whole=whole) for names in urgent]
    if evidence.details:
        above.append(details_as_html(evidence.details))
    below = [
        _since_last(judgement, reader, whole=whole),
        _output(judgement, whole=whole),
        _steps(steps, whole=whole),
        _last_words(evidence.record, whole=whole),
        _folded_names([names for names in groups if names not in urgent], whole=whole),
    ]
    room = max(_ROOM - m.saved_size(m.join(above + below)), _LEAST_ROOM_FOR_THE_CHANGE)
    change = reader.change_html(math.inf if whole else room) if reader else m.NOTHING
    return m.model_text(*above, change, *below, by_a_worker=evidence.record.origin is not Origin.JUDGED)


def _since_last(judgement: Judgement, reader: Reader | None, *, whole: bool) -> m.Html:
    if not judgement.since_last:
        return m.NOTHING
    from sol_kernel.display.diffs import diff_html  # it loads pygments

    # The judgement keeps only the start of a long one.
    uncut = reader.patch_since_last() if reader and whole else None
    diff = diff_html(uncut or judgement.since_last, room=math.inf if whole else _ROOM_SINCE_LAST)
    return m.tag("div", m.fold("What changed since the last round", diff), class_="sol-since")


def _steps(steps: Sequence[Step], *, whole: bool) -> m.Html:
    if not steps:
        return m.NOTHING
    body = m.tag("div", steps_html(steps, room=math.inf if whole else _ROOM_FOR_STEPS), class_="sol-body")
    return m.fold(f"What the worker did, in {counted(len(steps), 'step')}", body, name="sol-steps")


def _name_list(names: Names, *, whole: bool) -> m.Html:
    """Each name goes on a line of its own, under its title, so that none can pose as another list's."""
    text = listed(names.title, names.items, len(names.items) if whole else _MOST_NAMES)
    return m.div(text, style=f"{m.MONO}white-space:pre-wrap;word-break:break-all;margin:2px 0;")


def _folded_names(groups: Sequence[Names], *, whole: bool) -> m.Html:
    if not groups:
        return m.NOTHING
    title = ", ".join(names.title for names in groups)
    return m.fold(_as_title(title), *(_name_list(names, whole=whole) for names in groups))


def _output(judgement: Judgement, *, whole: bool) -> m.Html:
    if not judgement.output:
        return m.NOTHING
    log = m.log(judgement.output if whole else clip_output(judgement.output, _OUTPUT_BYTES))
    is_short = len(judgement.output) < _LONGEST_UNFOLDED_OUTPUT
    return m.fold(_as_title(output_title(judgement)), log, opened=is_short and not judgement.is_clean)


def _last_words(record: Record, *, whole: bool) -> m.Html:
    words = record.worked.reply.text.strip() if record.worked else ""
    if not words:
        return m.NOTHING
    text = m.pre(words if whole else clip(words, _LAST_WORDS_BYTES, tail=0.8))
    return m.fold("The worker's last words", text, opened=record.ending != Ending.FINISHED)


def _earlier_rounds(evidence: Evidence) -> m.Html:
    earlier = evidence.round - 1
    if earlier < 1:
        return m.NOTHING
    return m.fold(counted(earlier, "earlier round"), rounds_table(*evidence.task.earlier, evidence.record))


def _as_title(text: str) -> str:
    """Unlike `str.capitalize`, this keeps the capitals of a section's own title."""
    return text[:1].upper() + text[1:]
