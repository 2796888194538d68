"""A draft of tests, for approval: what the kernel found, and then the model's text."""

from __future__ import annotations

from sol_kernel.base.advice import Advice, Voice
from sol_kernel.base.fence import Fence, clip, listed, one_line
from sol_kernel.base.wording import counted
from sol_kernel.display import markup as m
from sol_kernel.display.advising import IN_A_KERNEL, again_hint
from sol_kernel.display.cards import replay_banner
from sol_kernel.display.packet_text import describe
from sol_kernel.domain.acceptance import Verdict
from sol_kernel.domain.events import Drafted
from sol_kernel.domain.evidence import Evidence
from sol_kernel.domain.record import Record

_LINE_BYTES = 400
_LAST_WORDS_BYTES = 1500
_MOST_TESTS = 20
# How a test can end without the change, and what that says of it.
_ENDINGS = {
    Verdict.ASSERTION: ("fail by an assertion", "as a test of the task should"),
    Verdict.ERROR: ("fail by an error", "which may be an invented import or name; then no change can pass"),
    Verdict.PASSED: ("pass", "and so prove nothing of the task"),
    Verdict.SKIPPED: ("are skipped", "and so prove nothing of the task"),
}


def draft_card(evidence: Evidence, *, approved: bool, name: str, voice: Voice = Voice.API) -> dict[str, str]:
    """The draft as plain text and as HTML, by MIME type. `name` is the variable that holds it."""
    record = evidence.record
    drafted = record.drafted or Drafted()
    state, colour = _state(drafted, approved=approved)
    gist = _gist(record, drafted)
    rows = _computed(evidence, drafted)
    advice = _next_step(drafted, approved=approved, name=name, voice=voice)
    rows = [(label, one_line(text, _LINE_BYTES)) for label, text in rows]
    written = _model_text(record, drafted)

    lines = [f"{record.id}: {state}, {gist}"]
    if evidence.replay:
        lines.append(f"replay: {evidence.replay.worded(voice)}")
    lines += [f"{label}: {text}" for label, text in [*rows, ("next", advice.worded(voice))]]
    if written:
        lines.append(Fence().around("\n".join(f"--- {title} ---\n{text}" for title, text in written.items())))

    episode = m.tag("span", record.id, style=f"{m.MONO}{m.FAINT}")
    html = m.card(
        colour,
        m.div(m.badge(state.upper(), colour), " ", m.tag("b", gist), " ", episode, style="margin-bottom:6px;"),
        replay_banner(evidence.replay),
        m.fields([*rows, ("next", advice.as_magics())]),
        m.model_text(*(m.fold(title, m.pre(text), opened=True) for title, text in written.items())),
    )
    return {"text/plain": "\n".join(lines), "text/html": html}


def _state(drafted: Drafted, *, approved: bool) -> tuple[str, str]:
    """A word and its colour."""
    if not drafted.is_usable:
        return "unusable draft", m.RED
    return ("approved draft", m.BLUE) if approved else ("unapproved draft", m.AMBER)


def _gist(record: Record, drafted: Drafted) -> str:
    if record.forgotten:
        return "it was forgotten"
    if not drafted.source:
        return "the model wrote no tests"
    if drafted.flaw:
        return "it does not compile, checks nothing or is too long, as said below"
    if not drafted.verdicts:
        return "its tests could not be run"
    return f"{counted(len(drafted.verdicts), 'test')}, run without any change"


def _computed(evidence: Evidence, drafted: Drafted) -> list[tuple[str, str]]:
    record = evidence.record
    rows = []
    for verdict, (label, meaning) in _ENDINGS.items():
        if tests := drafted.named(verdict):
            rows.append((label, f"{len(tests)}, {meaning}"))
    rows += [("warning", describe(finding)) for finding in record.findings]
    rows.append(("model", f"{record.model} ({record.opened.decision.reason})"))
    rows.append(("cost", str(evidence.task_cost)))
    rows += [("degradation", f"{code}: {why}") for code, why in record.degradations.items()]
    return rows


def _next_step(drafted: Drafted, *, approved: bool, name: str, voice: Voice) -> Advice:
    if not drafted.is_usable:
        return Advice(f"Draft again{again_hint(voice)}, or write the tests yourself.")
    if approved:
        return Advice("Pass it as {accept}. It counts as your own test, and a failure blocks.")
    if voice not in IN_A_KERNEL:
        return Advice("If these are the tests you want, give their source as {accept}. They then count as your own.")
    template = "If these are the tests you want: {value} = {value}.approve(). Until then, as {accept} it only advises."
    return Advice(template, value=name)


def _model_text(record: Record, drafted: Drafted) -> dict[str, str]:
    """By title. The source is never cut further, since all of it is approved."""
    results = []
    for verdict, (label, _) in _ENDINGS.items():
        tests = [
            f"{test}: {drafted.errors[test]}" if test in drafted.errors else test for test in drafted.named(verdict)
        ]
        if tests:
            results.append(listed(label, tests, _MOST_TESTS))
    results += [listed(finding.code, finding.subjects) for finding in record.findings if finding.subjects]
    last_words = record.worked.reply.text if record.worked and not drafted.source else ""
    texts = {
        "tests": drafted.source,
        "why it cannot be used": drafted.flaw,
        "without the change": "\n".join(results),
        "output": "" if drafted.verdicts else drafted.output,
        "the model's last words": clip(last_words, _LAST_WORDS_BYTES, tail=0.8),
    }
    return {title: text.strip("\n") for title, text in texts.items() if text.strip()}
