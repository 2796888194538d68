"""A packet as text: computed lines first, then model text inside a fence."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sol_kernel.base.fence import Fence, clip, harmless, listed, one_line
from sol_kernel.base.money import dollars
from sol_kernel.base.wording import counted
from sol_kernel.domain.evidence import Evidence
from sol_kernel.domain.findings import Finding, Judgement, Remark, TestDelta

_LISTS = ("fixed", "broken", "added", "lost", "newly_skipped", "tolerated", "flaky")
_NOTED = {
    "assertions_removed": "assertions removed",
    "skips_added": "skips added",
    "test_files_deleted": "test files deleted",
    "runner_mentions": "new mentions of the test runner in source",
    "binary_files": "binary files",
    "manifests_changed": "dependency manifests changed (the check ran on the dependencies installed before)",
}


def headline(evidence: Evidence) -> str:
    record = evidence.record
    if record.closed:
        closing = "shipped, then undone" if record.undone else f"closed as {record.closed.outcome}"
        return f"{closing}, and forgotten" if record.forgotten else closing
    if not evidence.judgement.is_clean:
        return f"blocked, verdict {evidence.verdict}"
    return "no blockers" if record.check else "no blockers, but unverified"


def _cost_line(evidence: Evidence) -> str:
    own = dollars(evidence.record.usage.cost)
    if str(evidence.task_cost) == own:
        return own
    return f"{evidence.task_cost} for the task, of which {own} in this episode"


def computed(evidence: Evidence) -> list[tuple[str, str]]:
    """The labelled lines that stand before the fence, after the blockers."""
    record, judgement, signals = evidence.record, evidence.judgement, evidence.judgement.signals
    size = f"source +{signals.source_added} -{signals.source_removed}"
    size += f", tests +{signals.test_added} -{signals.test_removed}"
    noted = [f"{count} {words}" for name, words in _NOTED.items() if (count := getattr(signals, name))]
    if ignored := record.worked.capture.ignored if record.worked else ():
        noted.append(f"{counted(len(ignored), 'ignored path')} not kept")
    check = f"{record.spec.check}, exit status {judgement.status}" if judgement.status is not None else "did not finish"
    lines = [
        ("check", check if judgement.ran else "not run" if record.check else "none (unverified)"),
        ("tests", _tests_line(judgement.tests) if judgement.tests else ""),
        *((section.title, section.summary) for section in judgement.sections),
        ("change", f"{counted(len(judgement.files), 'file')}; {size}"),
        ("signals", "; ".join(noted)),
        ("review", f"{counted(len(judgement.review.remarks), 'finding')}, advice only" if judgement.review else ""),
        ("model", f"{record.model} ({record.opened.decision.reason}), round {len(record.rounds)}"),
        ("cost", _cost_line(evidence)),
        ("secrets", "masked in the text below" if judgement.masked else ""),
        ("solve stopped", record.stopped.reason if record.stopped else ""),
        *(("degradation", f"{code}: {why}") for code, why in record.degradations.items()),
    ]
    return [(label, one_line(text, 400)) for label, text in lines if text]


def named(evidence: Evidence) -> list[tuple[str, Sequence[str]]]:
    """The file names and test ids behind the computed lines: model text."""
    judgement, worked = evidence.judgement, evidence.record.worked
    groups: list[tuple[str, Sequence[str]]] = [(finding.code, finding.subjects) for finding in judgement.findings]
    if judgement.tests:
        groups += [
            (f"tests {name}", getattr(judgement.tests, name)) for name in ("fixed", "added", "tolerated", "flaky")
        ]
    groups.append(("changed files", judgement.files))
    groups.append(("ignored files, not kept", worked.capture.ignored if worked else ()))
    groups.append(("left out of the workspace", evidence.record.opened.snapshot.omissions))
    return [(title, items) for title, items in groups if items]


def render(evidence: Evidence, fence: Fence, limit: int) -> str:
    """Text for a model, in about `limit` bytes."""
    record, judgement = evidence.record, evidence.judgement
    head = [f"{record.id}: {headline(evidence)}"]
    if evidence.replay:
        head.append(f"replay: {evidence.replay}")
    head += [f"blocker {f.code}: {describe(f)} {f.remedy}" for f in judgement.findings]
    head += [f"{label}: {text}" for label, text in computed(evidence)]
    top = "\n".join(head)
    remarks = judgement.review.remarks if judgement.review else ()
    ran = output_title(judgement)
    sections = [
        ("names", "\n".join(listed(title, items) for title, items in named(evidence)), 0.0),
        (f"{ran} (in full: packet.output)", judgement.output if not evidence.judgement.is_clean else "", 0.9),
        ("review", "\n".join(map(remark_line, remarks)), 0.0),
        ("diff (in full: packet.diff)", judgement.patch, 0.0),
        ("worker's last words", clip(record.worked.reply.text, 1000, tail=0.8) if record.worked else "", 0.8),
    ]
    return f"{top}\n{fence.around(_share(sections, limit - len(top.encode()) - 140))}"


def output_title(judgement: Judgement) -> str:
    return f"output of the {judgement.output_of}" if judgement.output_of else "check output"


def describe(finding: Finding) -> str:
    details = [finding.note, f"{len(finding.subjects)} named below" if finding.subjects else ""]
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
    for name in _LISTS:
        if number := len(getattr(tests, name)):
            counts.append(f"{number} {name.replace('_', ' ')}")
    return ", ".join(counts) + ("" if tests.fixed else "; no test went from failing to passing")


def _share(sections: Iterable[tuple[str, str, float]], room: int) -> str:
    """Short sections stay whole, and long ones split what is left."""
    present = [(title, text.strip("\n"), tail) for title, text, tail in sections if text.strip()]
    room -= sum(len(title) + 10 for title, _, _ in present)
    fitted = {}
    for done, (title, text, tail) in enumerate(sorted(present, key=lambda section: len(section[1]))):
        share = max(80, room // (len(present) - done))
        short = clip(text, share, tail=tail)
        # Escapes lengthen text, so cut the original until its harmless form fits.
        allowed = share
        while (size := len(harmless(short).encode())) > share and allowed > 40:
            short = clip(text, allowed := min(allowed - 1, allowed * share // size), tail=tail)
        fitted[title] = short
        room -= size
    return "\n".join(f"--- {title} ---\n{fitted[title]}" for title, _, _ in present)
