"""What a worker is told of the evidence against its work. It never quotes a test that the worker may not see."""

from __future__ import annotations

from sol_kernel.base.codes import Blocker
from sol_kernel.base.excerpts import clip_output
from sol_kernel.base.fence import listed
from sol_kernel.display.details import details_as_text
from sol_kernel.domain.findings import Finding, Judgement
from sol_kernel.domain.live import Details
from sol_kernel.domain.record import Record
from sol_kernel.domain.rules import RuleOutcome

_LONGEST_OUTPUT = 4000
_SHORTEST_TELLING_LINE = 8  # of a hidden test, without its spaces
# These get a fixed text. Their own is written for the orchestrator, and their subjects may quote its tests.
_FOR_THE_WORKER = {
    Blocker.ACCEPT_FAILED: "Acceptance tests that you cannot see did not pass. Read the task again, and do all of it.",
    Blocker.ACCEPT_NOT_RUN: "Acceptance tests that you cannot see could not be run.",
    Blocker.SANDBOX_LACKS: "Some tests need a thing that the sandbox does not have.",
    Blocker.GRADE_TOO_LOW: "Add a test that fails without your change, and passes with it. There is none yet.",
}


def feedback_on(record: Record, details: Details | None = None) -> str:
    """Empty for clean work. With a holdout it has no text from the check: tested code could copy the holdout there."""
    judgement = record.judgement
    if not judgement or judgement.is_clean:
        return ""
    may_quote = not (record.spec.holdout and judgement.ran)
    lines = [_told(finding, may_quote=may_quote) for finding in judgement.findings if finding.code is not Blocker.RULE]
    lines += _of_the_rules(record, judgement)
    if may_quote and not judgement.output_is_private:
        lines.append(clip_output(judgement.output, _LONGEST_OUTPUT))
    if details and not record.spec.has_private_inputs:
        lines.append(clip_output(details_as_text(details), _LONGEST_OUTPUT))
    return "\n".join(lines).strip()


def _of_the_rules(record: Record, judgement: Judgement) -> list[str]:
    """The reason of each rule that blocks. A traceback is the orchestrator's business."""
    standing = [result for result in judgement.rules if result.outcome is not RuleOutcome.PASSED and not result.waived]
    findings = [finding for finding in judgement.findings if finding.code is Blocker.RULE]
    return [
        _told(finding, may_quote=not record.spec.holdout and not _quotes_hidden_tests(record, finding))
        for result, finding in zip(standing, findings, strict=True)
        if result.outcome is RuleOutcome.BLOCKED
    ]


def _quotes_hidden_tests(record: Record, finding: Finding) -> bool:
    reason = "".join("".join(finding.subjects).split())
    sources = filter(None, (record.spec.accept, record.spec.draft))
    lines = ("".join(line.split()).removeprefix("assert") for source in sources for line in source.splitlines())
    return any(len(line) >= _SHORTEST_TELLING_LINE and line in reason for line in lines)


def _told(finding: Finding, *, may_quote: bool) -> str:
    if finding.code in _FOR_THE_WORKER:
        return _FOR_THE_WORKER[finding.code]
    if not may_quote:
        return finding.message
    where = f"[{finding.check}]" if finding.check else ""
    title = f"{where} {finding.message} {finding.note}".strip()
    return listed(title, finding.subjects) if finding.subjects else title
