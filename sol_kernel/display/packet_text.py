"""The lines and the names of a packet, from which its texts and its card are made."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from sol_kernel.base.advice import Voice
from sol_kernel.base.codes import Degradation, Grade
from sol_kernel.base.fence import clip, one_line
from sol_kernel.base.money import dollars
from sol_kernel.base.wording import counted
from sol_kernel.display.advising import advice_on, remedy_for
from sol_kernel.display.grades import CONFIRMED_ON_VALUES, LOOKS
from sol_kernel.display.revisions import revisions_line
from sol_kernel.display.state import rival_line, why_closed
from sol_kernel.domain.events import dropped_files, edited_lines
from sol_kernel.domain.evidence import Evidence
from sol_kernel.domain.findings import CheckOutcome, Finding, Judgement, Remark, TestDelta
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record

REPLY_TITLE = "worker's last words"
_LINE_BYTES = 400
_LISTS = ("fixed", "broken", "added", "lost", "newly_skipped", "tolerated", "flaky")
_NOTED = {  # what is counted, and what is said of it
    "assertions_removed": ("assertion", "removed"),
    "skips_added": ("skip", "added"),
    "test_files_deleted": ("test file", "deleted"),
    "runner_mentions": ("new mention", "of the test runner in source"),
    "binary_files": ("binary file", ""),
    "manifests_changed": ("dependency manifest", "changed (the check ran on the dependencies installed before)"),
}


class Topic(Enum):
    """What a computed line is about. The value is its label, unless the line has a title of its own."""

    CLOSED = "closed"
    CHECK = "check"
    TESTS = "tests"
    ANALYSIS = "analysis"
    WAIVED = "waived"
    CHANGE = "change"
    BY_HAND = "by hand"
    SIGNALS = "signals"
    REVIEW = "review"
    MODEL = "model"
    RIVAL = "rival"
    COST = "cost"
    SECRETS = "secrets"
    SOLVE_STOPPED = "solve stopped"
    DEGRADATION = "degradation"


@dataclass(frozen=True, kw_only=True)
class Line:
    """A computed line. Its label and its text each take one line, and hold nothing invisible."""

    topic: Topic
    label: str
    text: str

    def __str__(self) -> str:
        return f"{self.label}: {self.text}"


@dataclass(frozen=True, kw_only=True)
class Names:
    """A list of file names or test ids."""

    title: str
    items: Sequence[str]  # model text
    is_urgent: bool = False  # a card shows it above the diff, unfolded
    repeats_the_diff: bool = False
    blocks: bool = False  # they are the subjects of a blocker
    is_proof: bool = False  # tests that earned the grade
    is_routine: bool = False  # their count is enough for a decision


def headline(evidence: Evidence) -> str:
    """The grade, and then how the episode stands."""
    record = evidence.record
    if record.closed:
        standing = "shipped, then undone" if record.undone else f"closed as {record.closed.outcome}"
        if record.forgotten:
            standing += ", and forgotten"
    elif evidence.judgement.is_clean:
        standing = "no blockers"
    else:
        standing = f"verdict {evidence.verdict}"
    return ", ".join(filter(None, [record.grade, standing]))


def grade_line(record: Record, voice: Voice = Voice.API, *, in_brief: bool = False) -> str:
    """What the grade means and, while that can be done, how to raise it. Empty where blockers say that."""
    grade = record.grade
    if grade is None or grade is Grade.BLOCKED:
        return ""
    live = record.spec.live
    look = CONFIRMED_ON_VALUES[live.kind] if live and grade is Grade.CONFIRMED else LOOKS[grade]
    next_step = advice_on(record, look.brief if in_brief else look.next_step, voice)
    return f"{look.meaning} Next: {next_step.removesuffix('.')}." if next_step else look.meaning


def _cost_line(evidence: Evidence) -> str:
    own = dollars(evidence.record.usage.cost)
    if str(evidence.task_cost) == own:
        return own
    return f"{evidence.task_cost} for the task, of which {own} in this episode"


def computed(evidence: Evidence, voice: Voice = Voice.API) -> list[Line]:
    """The labelled lines that stand before the fence, after the blockers."""
    record = evidence.record
    judgement = evidence.judgement
    lines = []
    if why := why_closed(record):
        lines.append(_line(Topic.CLOSED, why))
    lines += [_line(Topic.CHECK, text) for text in _check_lines(record, judgement)]
    if judgement.tests:
        lines.append(_line(Topic.TESTS, _tests_line(judgement.tests)))
    for section in judgement.sections:
        if section.summary:
            lines.append(_line(Topic.ANALYSIS, section.summary, title=section.title))
    for finding in judgement.waived:
        lines.append(_line(Topic.WAIVED, f"{finding.code}: {describe(finding)}"))
    lines.append(_line(Topic.CHANGE, _change_line(judgement)))
    if by_hand := revisions_line(record, evidence.task.rounds_before):
        lines.append(_line(Topic.BY_HAND, by_hand))
    if signals := _signals_line(record, judgement):
        lines.append(_line(Topic.SIGNALS, signals))
    if judgement.review:
        lines.append(_line(Topic.REVIEW, f"{counted(len(judgement.review.remarks), 'finding')}, advice only"))
    lines.append(_origin_line(evidence))
    lines += [_line(Topic.RIVAL, rival_line(rival)) for rival in evidence.task.rivals]
    lines.append(_line(Topic.COST, _cost_line(evidence)))
    if judgement.masked:
        lines.append(_line(Topic.SECRETS, "masked in the text below"))
    if record.stopped:
        lines.append(_line(Topic.SOLVE_STOPPED, why_stopped(record, voice)))
    return lines + [degradation_line(code, why) for code, why in record.degradations.items()]


def degradation_line(code: Degradation, why: str) -> Line:
    return _line(Topic.DEGRADATION, f"{code}: {why}")


def _line(topic: Topic, text: str, *, title: str = "") -> Line:
    return Line(topic=topic, label=one_line(title or topic.value), text=one_line(text, _LINE_BYTES))


def why_stopped(record: Record, voice: Voice = Voice.API) -> str:
    """Why `solve` ended on this episode, and what to do about it. Empty if it did not."""
    if not record.stopped:
        return ""
    advice = advice_on(record, record.stopped.advice, voice)
    return f"{record.stopped.reason.removesuffix('.')}. {advice}" if advice else record.stopped.reason


def _origin_line(evidence: Evidence) -> Line:
    record = evidence.record
    if record.origin is Origin.JUDGED:
        return _line(Topic.MODEL, record.subject, title="judged")
    return _line(Topic.MODEL, f"{record.model} ({record.opened.decision.reason}), round {evidence.round}")


def _check_lines(record: Record, judgement: Judgement) -> list[str]:
    if record.spec.live and not record.checks:  # its sections say what ran
        return []
    if not judgement.ran:
        return ["not run" if record.checks else "none (unverified)"]
    if len(judgement.checks) > 1:
        return list(map(_one_of_several, judgement.checks))
    if judgement.status is None:
        return ["did not finish"]
    summaries = [check.summary for check in judgement.checks if check.summary and not judgement.tests]
    return ["; ".join([f"{record.spec.check}, exit status {judgement.status}", *summaries])]


def _one_of_several(check: CheckOutcome) -> str:
    if check.status is None:
        return f"{check.name}, did not finish"
    ending = f"{check.name}, exit status {check.status}"
    if check.base_status not in (None, check.status):
        ending += f" ({check.base_status} without the change)"
    return "; ".join(filter(None, [ending, check.summary]))


def _change_line(judgement: Judgement) -> str:
    signals = judgement.signals
    source = f"source +{signals.source_added} -{signals.source_removed}"
    tests = f"tests +{signals.test_added} -{signals.test_removed}"
    files = counted(len(judgement.files) - signals.files_renamed, "file")  # a rename has two paths
    renamed = f", {signals.files_renamed} renamed" if signals.files_renamed else ""
    return f"{files}{renamed}; {source}, {tests}"


def _signals_line(record: Record, judgement: Judgement) -> str:
    noted = []
    for name, (thing, words) in _NOTED.items():
        if count := getattr(judgement.signals, name):
            noted.append(f"{counted(count, thing)} {words}".rstrip())
    if record.worked and record.worked.capture.ignored:
        noted.append(f"{counted(len(record.worked.capture.ignored), 'ignored path')} not kept")
    return "; ".join(noted)


def named(evidence: Evidence) -> list[Names]:
    """The file names and test ids behind the computed lines. Empty lists are left out."""
    record = evidence.record
    judgement = evidence.judgement
    groups = [
        Names(title=_title(finding), items=finding.subjects, is_urgent=True, blocks=True)
        for finding in judgement.findings
    ]
    groups += [Names(title=f"waived {finding.code}", items=finding.subjects) for finding in judgement.waived]
    groups += [
        Names(title=section.title, items=section.subjects, is_urgent=True, is_proof=bool(section.earns))
        for section in judgement.sections
    ]
    if tests := judgement.tests:
        groups.append(Names(title="tests fixed", items=tests.fixed, is_urgent=True, is_proof=True))
        groups.append(Names(title="tests added", items=tests.added, is_routine=True))
        groups.append(Names(title="tests tolerated", items=tests.tolerated))
        groups.append(Names(title="tests flaky", items=tests.flaky))
    groups.append(Names(title="dropped by hand", items=dropped_files(record.revisions), is_urgent=True))
    groups.append(Names(title="edited by hand", items=edited_lines(record.revisions), is_urgent=True))
    groups.append(Names(title="changed files", items=judgement.files, repeats_the_diff=True))
    if record.worked:
        groups.append(Names(title="ignored files, not kept", items=record.worked.capture.ignored))
    groups.append(Names(title="left out of the workspace", items=record.opened.snapshot.omissions))
    return [names for names in groups if names.items]


def _title(finding: Finding) -> str:
    return f"{finding.code} in {finding.check}" if finding.check else finding.code


def decision(evidence: Evidence, voice: Voice, *, in_brief: bool = False) -> list[str]:
    """The first lines of a packet: the grade, the blockers, and what to do."""
    record = evidence.record
    lines = [f"{record.id}: {headline(evidence)}"]
    if meaning := grade_line(record, voice, in_brief=in_brief):
        lines.append(f"grade: {meaning}")
    if evidence.replay:
        lines.append(f"replay: {evidence.replay.worded(voice)}")
    for finding in evidence.judgement.findings:
        lines.append(f"blocker {finding.code}: {describe(finding)} {remedy_for(record, finding, voice)}".rstrip())
    return lines


def head(evidence: Evidence, voice: Voice) -> list[str]:
    """Every computed line."""
    return [*decision(evidence, voice), *map(str, computed(evidence, voice))]


def remarks_of(judgement: Judgement) -> str:
    """The review, which is model text."""
    return "\n".join(map(remark_line, judgement.review.remarks)) if judgement.review else ""


def output_title(judgement: Judgement) -> str:
    return f"output of the {one_line(judgement.output_of)}" if judgement.output_of else "check output"


def describe(finding: Finding, *, names_are: str = "below") -> str:
    where = f"in {finding.check}" if finding.check else ""
    details = [where, finding.note, f"{len(finding.subjects)} named {names_are}" if finding.subjects else ""]
    extra = "; ".join(filter(None, details))
    return f"{finding.message.removesuffix('.')} ({extra})." if extra else finding.message


def remark_line(remark: Remark) -> str:
    where = f" {remark.file}:{remark.line}" if remark.file else ""
    return f"{remark.severity}{where}: {remark.text}"


def counts_of(tests: TestDelta) -> dict[str, int | None]:
    counts = {"passed": tests.passed, "skipped": tests.skipped, "unloadable": tests.unloadable}
    return counts | {name: len(getattr(tests, name)) for name in _LISTS}


def _tests_line(tests: TestDelta) -> str:
    counts = [f"{tests.passed} pass"]
    if tests.skipped is not None:
        counts.append(f"{tests.skipped} skipped")
    if tests.unloadable:
        counts.append(f"{counted(tests.unloadable, 'file')} did not load")
    if tests.moved:
        counts.append(f"{tests.moved} moved")
    for name in _LISTS:
        if number := len(getattr(tests, name)):
            counts.append(f"{number} {name.replace('_', ' ')}")
    return ", ".join(counts) + ("" if tests.fixed else "; no old test went from failing to passing")


def clip_words(text: str, limit: int) -> str:
    """A reply's conclusion is at its end."""
    return clip(text, limit, tail=0.8)
