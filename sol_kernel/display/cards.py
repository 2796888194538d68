"""The live card of a running episode, and the evidence card of a judged one."""

from __future__ import annotations

from sol_kernel.base.codes import Outcome
from sol_kernel.base.fence import Fence, clip, listed
from sol_kernel.base.money import dollars
from sol_kernel.base.wording import counted
from sol_kernel.display import markup as m
from sol_kernel.display.packet_text import computed, describe, named, output_title
from sol_kernel.domain.evidence import Evidence
from sol_kernel.domain.progress import Progress
from sol_kernel.domain.record import Record
from sol_kernel.domain.replay import Replay


def state_of(record: Record) -> tuple[str, str]:
    """A word or two for how an episode stands, and its colour."""
    if record.closed:
        return (
            ("undone", m.GREY)
            if record.undone
            else ("shipped", m.BLUE)
            if record.outcome is Outcome.SHIP
            else (record.closed.outcome, m.GREY)
        )
    if not record.judgement:
        return record.stage, m.AMBER
    if not record.is_clean:
        return "blocked", m.RED
    return ("clean", m.GREEN) if record.check else ("unverified", m.AMBER)


def _heading(word: str, colour: str, episode: str, gist: str) -> m.Html:
    name = m.tag("span", episode, style=f"{m.MONO}{m.FAINT}white-space:nowrap;")
    return m.div(m.badge(word.upper(), colour), " ", m.tag("b", gist), " ", name, style="margin-bottom:6px;")


def replay_banner(replay: Replay | None) -> m.Html:
    if not replay:
        return m.Html("")
    look = f"background-color:{m.tint(m.AMBER, 0.15)};border-radius:4px;padding:4px 8px;margin-bottom:6px;"
    return m.div(m.badge("REPLAY", m.AMBER), " ", str(replay), style=look)


def live_card(progress: Progress) -> dict[str, str]:
    facts = [("model", f"{progress.model} ({progress.reason})"), ("spent", dollars(progress.spent))]
    replay = f"\nreplay: {progress.replay}" if progress.replay else ""
    said = [listed("files touched", progress.files) if progress.files else "", progress.activity]
    body = m.card(
        m.AMBER,
        _heading(progress.stage, m.AMBER, progress.episode, f"{progress.seconds:.0f} s"),
        replay_banner(progress.replay),
        m.fields(facts),
        m.model_text(*(m.pre(text) for text in said if text)),
    )
    fenced = "\n" + Fence().around("\n".join(filter(None, said))) if any(said) else ""
    return {"text/plain": f"{progress}{replay}{fenced}", "text/html": body}


def evidence_card(evidence: Evidence) -> m.Html:
    record, judgement = evidence.record, evidence.judgement
    word, colour = state_of(record)
    tests = judgement.tests
    gist = [f"{len(tests.fixed)} fixed, {len(tests.broken)} broken"] if tests else []
    gist += [
        f"cost {evidence.task_cost}",
        *([f"verdict {evidence.verdict}"] if evidence.verdict and not record.closed else []),
    ]
    blockers = [
        m.div(
            m.tag("b", f"{finding.code}: "),
            describe(finding),
            m.div(f"Next: {finding.remedy}", style=m.FAINT),
            style=f"background-color:{m.tint(m.RED, 0.1)};border-radius:4px;padding:4px 8px;margin-bottom:6px;",
        )
        for finding in judgement.findings
    ]
    rows = [("task", clip(record.spec.task.strip(), 300)), *(row for row in computed(evidence) if row[0] != "cost")]
    heading = _heading(word, colour, record.id, " · ".join(gist))
    parts = [heading, replay_banner(evidence.replay), *blockers, m.fields(rows), _written_by_the_model(evidence)]
    # The buttons read the second class, so that a click names the work that is really on the page.
    return m.card(colour, *parts, name=f"sol-{record.id} sol-shows-{record.version}")


def _written_by_the_model(evidence: Evidence) -> m.Html:
    from sol_kernel.display.diffs import diff_html

    record, judgement = evidence.record, evidence.judgement
    # Each name goes on a line of its own, under its label, so that none can pose as another's.
    names = {title: m.pre(listed(title, items, 20)) for title, items in named(evidence) if title != "changed files"}
    blockers = [finding.code for finding in judgement.findings]
    urgent = [text for title, text in names.items() if title in blockers or title == "tests fixed"]
    other = {title: text for title, text in names.items() if text not in urgent}
    words = record.worked.reply.text.strip() if record.worked else ""
    unfinished = bool(record.worked and record.worked.reply.ending != "finished")
    parts = [
        *urgent,
        diff_html(judgement.patch, judgement.cells, judgement.review.remarks if judgement.review else ()),
        judgement.since_last and m.fold("What changed since the last round", diff_html(judgement.since_last)),
        judgement.output
        and m.fold(
            output_title(judgement).capitalize(),
            m.log(clip(judgement.output, 6000, tail=0.9)),
            opened=not judgement.is_clean and len(judgement.output) < 1500,
        ),
        words and m.fold("The worker's last words", m.pre(clip(words, 3000, tail=0.8)), opened=unfinished),
        m.fold(", ".join(other).capitalize(), *other.values()) if other else "",
    ]
    return m.join([m.model_text(*parts), earlier_rounds(record)])


def earlier_rounds(record: Record) -> m.Html:
    if len(record.rounds) < 2:
        return m.Html("")
    return m.fold(f"{counted(len(record.rounds) - 1, 'earlier round')}", rounds_table(record))


def rounds_table(record: Record) -> m.Html:
    return m.table(("round", "correction", "worker", "time", "blockers"), round_rows(record))


def round_rows(record: Record) -> list[tuple[str, ...]]:
    return [
        (
            str(number),
            clip(round_.began.correction or "", 300),
            round_.worked.reply.ending if round_.worked else "running",
            f"{round_.worked.seconds:.1f} s" if round_.worked and round_.worked.seconds is not None else "unknown",
            (", ".join(f.code for f in round_.judgement.findings) or "none") if round_.judgement else "not judged",
        )
        for number, round_ in enumerate(record.rounds, 1)
    ]
