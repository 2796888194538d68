"""An answer to a question: what the kernel found, and then the model's text."""

from __future__ import annotations

from collections.abc import Sequence

from sol_kernel.base.advice import Voice
from sol_kernel.base.fence import Fence, listed, one_line
from sol_kernel.base.wording import counted
from sol_kernel.display import markup as m
from sol_kernel.display.advising import again_hint
from sol_kernel.display.cards import heading, replay_banner
from sol_kernel.display.packet_text import describe
from sol_kernel.domain.answers import LONGEST_ANSWER, AnswerState, Citation, CitationCounts, Found
from sol_kernel.domain.evidence import Evidence
from sol_kernel.domain.record import Record

_LINE_BYTES = 400
_MOST_NAMED = 50
_LABELS = {
    AnswerState.ANSWERED: "answer",
    AnswerState.UNFINISHED: "unfinished answer",
    AnswerState.EMPTY: "no answer",
    AnswerState.UNCHECKED: "unchecked answer",
    AnswerState.FORGOTTEN: "forgotten answer",
}
_FLAWS = {
    Found.NO_FILE: "there is no such file",
    Found.AMBIGUOUS: "several files have that name",
    Found.OUTSIDE: "it is outside the project's snapshot",
}


def answer_card(evidence: Evidence, state: AnswerState, voice: Voice = Voice.API) -> dict[str, str]:
    """The answer as plain text and as HTML, by MIME type."""
    record = evidence.record
    citations = record.answered.citations if record.answered else ()
    counts = CitationCounts.of(citations)
    gist = _gist(record, state, counts)
    rows = [(label, one_line(text, _LINE_BYTES)) for label, text in _computed(evidence, state, counts, voice)]
    doubts = _doubts(record, citations)
    words = record.worked.reply.text.replace("\r\n", "\n").strip("\n") if record.worked else ""
    title = "the model's last words" if state is AnswerState.UNFINISHED else "answer"

    lines = [f"{record.id}: {_LABELS[state]}. {gist}"]
    if evidence.replay:
        lines.append(f"replay: {evidence.replay.worded(voice)}")
    lines += [f"{label}: {text}" for label, text in rows]
    # The doubts come first, so that the answer cannot pass off a list of its own as theirs.
    written = [*doubts, f"--- {title} ---\n{words}"] if words.strip() else doubts
    if written:
        lines.append(Fence().around("\n".join(written)))

    colour = _colour(record, state, counts)
    html = m.card(
        colour,
        heading([m.badge(_LABELS[state].upper(), colour)], record.id, gist),
        replay_banner(evidence.replay),
        m.fields([("question", one_line(" ".join(record.spec.task.split()), _LINE_BYTES)), *rows]),
        m.model_text(*map(_doubt, doubts), m.pre(words) if words.strip() else m.NOTHING, _cited_lines(citations)),
    )
    return {"text/plain": "\n".join(lines), "text/html": html}


def _colour(record: Record, state: AnswerState, counts: CitationCounts) -> str:
    """Never green: nothing has shown that an answer is right."""
    if state is AnswerState.FORGOTTEN:
        return m.GREY
    if state is not AnswerState.ANSWERED or counts.missing:
        return m.RED
    return m.AMBER if counts.unchecked or record.findings or not counts.total else m.BLUE


def _gist(record: Record, state: AnswerState, counts: CitationCounts) -> str:
    match state:
        case AnswerState.ANSWERED:
            return _tally(counts)
        case AnswerState.UNFINISHED:
            return f"The model did not finish ({record.ending})."
        case AnswerState.EMPTY:
            return "The model said nothing."
        case AnswerState.UNCHECKED:
            return "Its citations could not be checked."
        case AnswerState.FORGOTTEN:
            return "Its text is gone."


def _tally(counts: CitationCounts) -> str:
    if not counts.total:
        return "It cites nothing, so nothing was checked."
    parts = [f"{counts.exist:,} {'exists' if counts.exist == 1 else 'exist'}"]
    if counts.missing:
        parts.append(f"{counts.missing:,} {'does' if counts.missing == 1 else 'do'} not")
    if counts.unchecked:
        parts.append(f"{counts.unchecked:,} cannot be checked")
    return f"{counted(counts.total, 'citation')}: {', '.join(parts)}."


def _computed(evidence: Evidence, state: AnswerState, counts: CitationCounts, voice: Voice) -> list[tuple[str, str]]:
    record = evidence.record
    rows = []
    if counts.total and state is not AnswerState.ANSWERED:
        rows.append(("so far", _tally(counts)))
    if counts.exist:
        rows.append(("caution", "That a cited place exists does not make the answer true."))
    if record.worked and record.worked.reply.is_cut:
        rows.append(("warning", f"The answer passed the limit of {LONGEST_ANSWER:,} bytes, and part of it is cut."))
    if not record.opened.terms.model.tools:
        rows.append(("warning", "The model has no tools, so it saw only the files that best match the question."))
    rows += [("warning", describe(finding)) for finding in record.findings if finding.note != record.ending]
    rows.append(("model", f"{record.model} ({record.opened.decision.reason})"))
    rows.append(("cost", str(evidence.task_cost)))
    rows += [("degradation", f"{code}: {why}") for code, why in record.degradations.items()]
    if state is not AnswerState.ANSWERED or counts.missing:
        rows.append(("next", f"Ask again{again_hint(voice)}, perhaps with another model."))
    return rows


def _doubts(record: Record, citations: Sequence[Citation]) -> list[str]:
    """Lists of names, and so model text."""
    groups = {
        "cited, and not there": [c for c in citations if c.status in (Found.NO_FILE, Found.NO_LINE)],
        "cited, and not checked": [c for c in citations if c.status in (Found.AMBIGUOUS, Found.OUTSIDE)],
    }
    lists = [listed(title, list(map(_with_its_flaw, group)), _MOST_NAMED) for title, group in groups.items() if group]
    return lists + [listed(finding.code, finding.subjects) for finding in record.findings if finding.subjects]


def _with_its_flaw(citation: Citation) -> str:
    flaw = _FLAWS.get(citation.status) or f"the file has {counted(citation.lines_in_file or 0, 'line')}"
    return f"{citation} ({flaw})"


def _doubt(text: str) -> m.Html:
    return m.div(m.pre(text), style=f"background-color:{m.tint(m.RED, 0.1)};border-radius:4px;padding:2px 8px;")


def _cited_lines(citations: Sequence[Citation]) -> m.Html:
    shown = [citation for citation in citations if citation.excerpt]
    if not shown:
        return m.NOTHING
    places = [m.div(m.tag("b", one_line(str(citation)), style=m.MONO), m.log(citation.excerpt)) for citation in shown]
    return m.fold(f"The cited lines, as they were when asked ({counted(len(shown), 'place')})", *places)
