"""The evidence for one round: computed fields first, then model text inside a fence."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from sol_kernel import disk
from sol_kernel.evidence.fence import Fence, clip, harmless, one_line
from sol_kernel.evidence.findings import Finding, Judgement, Remark, TestDelta
from sol_kernel.evidence.replay import Replay
from sol_kernel.money import Cost, dollars
from sol_kernel.vocabulary import Block, Degradation, Outcome, counted

if TYPE_CHECKING:
    from sol_kernel.ledger.record import Record

CORRECTIONS_BEFORE_RETHINK = 3
_LISTS = ("fixed", "broken", "added", "lost", "newly_skipped", "tolerated", "flaky")
_NOTED = {
    "assertions_removed": "assertions removed",
    "skips_added": "skips added",
    "test_files_deleted": "test files deleted",
    "runner_mentions": "new mentions of the test runner in source",
    "binary_files": "binary files",
    "manifests_changed": "dependency manifests changed (the check ran on the dependencies installed before)",
}


class Packet:
    def __init__(self, record: Record, task_cost: Cost | None = None, replay: Replay | None = None) -> None:
        self.record = record
        self.task_cost = task_cost or Cost.of([spent.usage.cost for spent in record.spent])
        self.replay = replay
        self.judgement = record.judgement or Judgement()
        self._fence = Fence()

    @property
    def blockers(self) -> list[Block]:
        """Empty, or why this cannot ship. Each is a word, with a `.message` and a `.remedy`."""
        return [finding.code for finding in self.judgement.findings]

    @property
    def degradations(self) -> list[Degradation]:
        return list(self.record.degradations)

    @property
    def verdict(self) -> Outcome | None:
        if not self.blockers:
            return None
        return Outcome.RETHINK if self.record.corrections >= CORRECTIONS_BEFORE_RETHINK else Outcome.FIX_FIRST

    @property
    def fence(self) -> str:
        return self._fence.opening

    @property
    def diff(self) -> str:
        """Model text, not fenced."""
        return self.judgement.patch

    @property
    def output(self) -> str:
        """The check's output: model text, not fenced."""
        return self.judgement.output

    @property
    def facts(self) -> dict[str, Any]:
        record, judgement, tests = self.record, self.judgement, self.judgement.tests
        opened, reply = record.opened, record.worked.reply if record.worked else None
        facts = {
            "episode": record.id,
            "outcome": record.outcome,
            "verdict": self.verdict,
            "blockers": [
                {"code": f.code, "count": len(f.subjects), "message": describe(f), "remedy": f.code.remedy}
                for f in judgement.findings
            ],
            "degradations": record.degradations,
            "model": record.model,
            "routing": opened.decision,
            "effort": {"asked": opened.terms.model.effort, "in_force": reply and reply.effort},
            "worker": {"kind": opened.terms.model.worker, "ending": reply and reply.ending},
            "round": len(record.rounds),
            "corrections": record.corrections,
            "parent": opened.lineage.parent,
            "files_changed": len(judgement.files),
            "check": {"name": record.spec.check, "ran": judgement.ran, "status": judgement.status},
            "tests": tests and _test_counts(tests),
            "proven": judgement.proven,
            "signals": msgspec.structs.asdict(judgement.signals),
            "review_findings": len(judgement.review.remarks) if judgement.review else None,
            "dependencies": record.environment.id,
            "secrets_masked": judgement.masked,
            "usage": msgspec.structs.asdict(record.usage),
            "cost": record.usage.cost,
            "task_cost": self.task_cost.total,
            "replay": self.replay,
            "seconds": record.worked and record.worked.seconds,
            "stopped": record.stopped and record.stopped.reason,
        }
        return dict(json.loads(disk.encode(facts)))

    @property
    def headline(self) -> str:
        record = self.record
        if record.closed:
            closing = "shipped, then undone" if record.undone else f"closed as {record.closed.outcome}"
            return f"{closing}, and forgotten" if record.forgotten else closing
        if self.blockers:
            return f"blocked, verdict {self.verdict}"
        return "no blockers" if record.check else "no blockers, but unverified"

    @property
    def _cost_line(self) -> str:
        own = dollars(self.record.usage.cost)
        if str(self.task_cost) == own:
            return own
        return f"{self.task_cost} for the task, of which {own} in this episode"

    def computed(self) -> list[tuple[str, str]]:
        """The labelled lines that stand before the fence, after the blockers."""
        record, judgement, signals = self.record, self.judgement, self.judgement.signals
        size = f"source +{signals.source_added} -{signals.source_removed}"
        size += f", tests +{signals.test_added} -{signals.test_removed}"
        noted = [f"{count} {words}" for name, words in _NOTED.items() if (count := getattr(signals, name))]
        if ignored := record.worked.capture.ignored if record.worked else ():
            noted.append(f"{counted(len(ignored), 'ignored path')} not kept")
        check = (
            f"{record.spec.check}, exit status {judgement.status}" if judgement.status is not None else "did not finish"
        )
        lines = [
            ("check", check if judgement.ran else "not run" if record.check else "none (unverified)"),
            ("tests", _tests_line(judgement.tests) if judgement.tests else ""),
            ("change", f"{counted(len(judgement.files), 'file')}; {size}"),
            ("signals", "; ".join(noted)),
            ("review", f"{counted(len(judgement.review.remarks), 'finding')}, advice only" if judgement.review else ""),
            ("model", f"{record.model} ({record.opened.decision.reason}), round {len(record.rounds)}"),
            ("cost", self._cost_line),
            ("secrets", "masked in the text below" if judgement.masked else ""),
            ("solve stopped", record.stopped.reason if record.stopped else ""),
            *(("degradation", f"{code}: {why}") for code, why in record.degradations.items()),
        ]
        return [(label, one_line(text, 400)) for label, text in lines if text]

    def named(self) -> list[tuple[str, Sequence[str]]]:
        """The file names and test ids behind the computed lines: model text."""
        judgement, worked = self.judgement, self.record.worked
        groups: list[tuple[str, Sequence[str]]] = [(finding.code, finding.subjects) for finding in judgement.findings]
        if judgement.tests:
            groups += [
                (f"tests {name}", getattr(judgement.tests, name)) for name in ("fixed", "added", "tolerated", "flaky")
            ]
        groups.append(("changed files", judgement.files))
        groups.append(("ignored files, not kept", worked.capture.ignored if worked else ()))
        groups.append(("left out of the workspace", self.record.opened.snapshot.omissions))
        return [(title, items) for title, items in groups if items]

    def render(self, limit: int = 8000) -> str:
        """Text for a model, in about `limit` bytes."""
        record, judgement = self.record, self.judgement
        head = [f"{record.id}: {self.headline}"]
        if self.replay:
            head.append(f"replay: {self.replay}")
        head += [f"blocker {f.code}: {describe(f)} {f.code.remedy}" for f in judgement.findings]
        head += [f"{label}: {text}" for label, text in self.computed()]
        top = "\n".join(head)
        remarks = judgement.review.remarks if judgement.review else ()
        ran = "output of the original tests" if judgement.from_originals else "check output"
        sections = [
            ("names", "\n".join(listed(title, items) for title, items in self.named()), 0.0),
            (f"{ran} (in full: packet.output)", judgement.output if self.blockers else "", 0.9),
            ("review", "\n".join(map(remark_line, remarks)), 0.0),
            ("diff (in full: packet.diff)", judgement.patch, 0.0),
            ("worker's last words", clip(record.worked.reply.text, 1000, tail=0.8) if record.worked else "", 0.8),
        ]
        return f"{top}\n{self._fence.around(_share(sections, limit - len(top.encode()) - 140))}"

    def __str__(self) -> str:
        return self.render()

    __repr__ = __str__

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from sol_kernel.display.cards import evidence_card

        return {"text/plain": self.render(), "text/html": evidence_card(self)}


def describe(finding: Finding) -> str:
    details = [finding.note, f"{len(finding.subjects)} named below" if finding.subjects else ""]
    extra = "; ".join(filter(None, details))
    return f"{finding.code.message.removesuffix('.')} ({extra})." if extra else finding.code.message


def listed(title: str, items: Sequence[str], most: int = 8) -> str:
    more = [f"[... {len(items) - most} more]"] if len(items) > most else []
    return "\n  ".join([f"{title}:", *map(one_line, items[:most]), *more])


def remark_line(remark: Remark) -> str:
    where = f" {remark.file}:{remark.line}" if remark.file else ""
    return f"{remark.severity}{where}: {remark.text}"


def _test_counts(tests: TestDelta) -> dict[str, int | None]:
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
