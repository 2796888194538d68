"""The live card of a running episode, and the evidence card of a judged one."""

from __future__ import annotations

from collections.abc import Sequence

from sol_kernel.base.codes import Ending
from sol_kernel.base.excerpts import clip_output
from sol_kernel.base.fence import Fence, clip, listed
from sol_kernel.base.money import dollars
from sol_kernel.base.wording import counted
from sol_kernel.display import markup as m
from sol_kernel.display.details import details_as_html
from sol_kernel.display.grades import LOOKS
from sol_kernel.display.packet_text import Names, Topic, computed, describe, grade_line, named, output_title
from sol_kernel.display.rounds import rounds_table
from sol_kernel.display.state import state_of
from sol_kernel.domain.evidence import Evidence
from sol_kernel.domain.findings import Finding, Judgement
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.progress import Progress
from sol_kernel.domain.record import Record
from sol_kernel.domain.replay import Replay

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

    lines = [str(progress)]
    rows = [("model", f"{progress.model} ({progress.reason})"), ("spent", dollars(progress.spent))]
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


def evidence_card(evidence: Evidence) -> m.Html:
    record = evidence.record
    grade = record.grade
    colour = LOOKS[grade].colour if grade else m.GREY
    badges = [m.badge(grade.upper(), colour)] if grade else []
    if record.closed:
        badges.append(m.badge(state_of(record).upper(), m.GREY))
    rows = [("task", clip(record.spec.task.strip(), _TASK_BYTES))]
    # The heading has the cost.
    rows += [(line.label, line.text) for line in computed(evidence) if line.topic is not Topic.COST]
    return m.card(
        colour,
        heading(badges, record.id, _gist(evidence)),
        replay_banner(evidence.replay),
        _notice(grade_line(record), colour),
        *map(_blocker, evidence.judgement.findings),
        m.fields(rows),
        _written_by_the_model(evidence),
        _earlier_rounds(record),
        # The buttons read the second class, so that a click names the work that is really on the page.
        name=f"sol-{record.id} sol-shows-{record.version}",
    )


def replay_banner(replay: Replay | None) -> m.Html:
    if not replay:
        return m.NOTHING
    look = f"background-color:{m.tint(m.AMBER, 0.15)};{_NOTICE}"
    return m.div(m.badge("REPLAY", m.AMBER), " ", str(replay), style=look)


def _notice(text: str, colour: str) -> m.Html:
    return m.div(text, style=f"background-color:{m.tint(colour, 0.1)};{_NOTICE}") if text else m.NOTHING


def heading(badges: Sequence[m.Html], episode: str, gist: str) -> m.Html:
    spaced = [part for badge in badges for part in (badge, " ")]
    name = m.tag("span", episode, style=f"{m.MONO}{m.FAINT}white-space:nowrap;")
    return m.div(*spaced, m.tag("b", gist), " ", name, style="margin-bottom:6px;")


def _gist(evidence: Evidence) -> str:
    parts = []
    if tests := evidence.judgement.tests:
        parts.append(f"{len(tests.fixed)} fixed, {len(tests.broken)} broken")
    parts.append(f"cost {evidence.task_cost}")
    if evidence.verdict and not evidence.record.closed:
        parts.append(f"verdict {evidence.verdict}")
    return " · ".join(parts)


def _blocker(finding: Finding) -> m.Html:
    return m.div(
        m.tag("b", f"{finding.code}: "),
        describe(finding),
        m.div(f"Next: {finding.remedy}", style=m.FAINT),
        style=f"background-color:{m.tint(m.RED, 0.1)};{_NOTICE}",
    )


def _written_by_the_model(evidence: Evidence) -> m.Html:
    from sol_kernel.display.diffs import diff_html  # it loads pygments

    judgement = evidence.judgement
    groups = [names for names in named(evidence) if not names.repeats_the_diff]
    remarks = judgement.review.remarks if judgement.review else ()

    parts = [_name_list(names) for names in groups if names.is_urgent]
    if evidence.details:
        parts.append(details_as_html(evidence.details))
    parts.append(diff_html(judgement.patch, judgement.cells, remarks))
    if judgement.since_last:
        parts.append(m.fold("What changed since the last round", diff_html(judgement.since_last)))
    parts.append(_output(judgement))
    parts.append(_last_words(evidence.record))
    parts.append(_folded_names([names for names in groups if not names.is_urgent]))
    return m.model_text(*parts, by_a_worker=evidence.record.origin is not Origin.JUDGED)


def _name_list(names: Names) -> m.Html:
    """Each name goes on a line of its own, under its title, so that none can pose as another list's."""
    return m.pre(listed(names.title, names.items, _MOST_NAMES))


def _folded_names(groups: Sequence[Names]) -> m.Html:
    if not groups:
        return m.NOTHING
    title = ", ".join(names.title for names in groups)
    return m.fold(_as_title(title), *map(_name_list, groups))


def _output(judgement: Judgement) -> m.Html:
    if not judgement.output:
        return m.NOTHING
    log = m.log(clip_output(judgement.output, _OUTPUT_BYTES))
    is_short = len(judgement.output) < _LONGEST_UNFOLDED_OUTPUT
    return m.fold(_as_title(output_title(judgement)), log, opened=is_short and not judgement.is_clean)


def _last_words(record: Record) -> m.Html:
    words = record.worked.reply.text.strip() if record.worked else ""
    if not words:
        return m.NOTHING
    text = m.pre(clip(words, _LAST_WORDS_BYTES, tail=0.8))
    return m.fold("The worker's last words", text, opened=record.ending != Ending.FINISHED)


def _earlier_rounds(record: Record) -> m.Html:
    earlier = len(record.rounds) - 1
    if earlier < 1:
        return m.NOTHING
    return m.fold(counted(earlier, "earlier round"), rounds_table(record))


def _as_title(text: str) -> str:
    """Unlike `str.capitalize`, this keeps the capitals of a section's own title."""
    return text[:1].upper() + text[1:]
