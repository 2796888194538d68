"""Holds a judged change to the user's verdict rules. They can only add blockers."""

from __future__ import annotations

import copy
import dataclasses
import textwrap
from collections.abc import Sequence

from msgspec.structs import replace

from sol_kernel.base import runtime
from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import Blocker, RefusalCode
from sol_kernel.base.fence import Fence, listed
from sol_kernel.base.refusal import Refusal
from sol_kernel.display.facts import facts_of
from sol_kernel.domain import events as ev
from sol_kernel.domain.findings import Finding, Judgement, Section
from sol_kernel.domain.record import Record
from sol_kernel.domain.rules import RuleKind, RuleMark, RuleOutcome, RuleResult
from sol_kernel.judge.description import patch_text
from sol_kernel.lifecycle.maskers import masker_of
from sol_kernel.lifecycle.rules_before import lacking, require_rules, rules_now
from sol_kernel.lifecycle.workshop import Workshop
from sol_kernel.rules.arguments import Change
from sol_kernel.rules.asking import InForce
from sol_kernel.rules.tracebacks import bounded

_LONGEST_LINE = 180  # a packet cuts a longer subject
_WORDS = {
    RuleOutcome.BLOCKED: (Blocker.RULE.message, Blocker.RULE.advice.template),
    RuleOutcome.FAILED: ("A rule failed, so it blocks.", "Fix it and {amend}, or {waive_rule}."),
    RuleOutcome.MISSING: ("A rule of this work is not defined here.", "Define it and {amend}, or {waive_rule}."),
}

_Ruling = tuple[RuleResult, Finding | None]


async def held_to_the_rules(workshop: Workshop, record: Record, judgement: Judgement) -> Judgement:
    """The judgement, with what each verdict rule says."""
    if record.tree == record.base:  # there is no change, and that blocks
        return judgement
    try:
        rules = await _rules_of(workshop, record)
    except Refusal as refusal:
        return _without_the_module(judgement, refusal)
    rulings = await _rulings(workshop, record, rules, judgement, old=record.base, new=record.tree)
    if not rulings:
        return judgement
    return replace(
        judgement,
        findings=(*judgement.findings, *_findings(rulings, waived=False)),
        waived=(*judgement.waived, *_findings(rulings, waived=True)),
        sections=(*judgement.sections, *_section(record, [result for result, _ in rulings])),
        rules=tuple(result for result, _ in rulings),
    )


def _without_the_module(judgement: Judgement, refusal: Refusal) -> Judgement:
    finding = Finding(
        code=Blocker.JUDGING_FAILED,
        note=refusal.problem,
        message="The module of rules could not be loaded.",
        advice=Advice("{amend} shows its traceback, and judges again once it is fixed."),
    )
    return replace(judgement, findings=(*judgement.findings, finding))


async def require_rules_to_pass(workshop: Workshop, records: Sequence[Record], trees: Sequence[str]) -> None:
    """Hold merged work to the rules in force. Raises a Refusal if one blocks it, or is missing.

    `trees[n]` is the checkout with the work of the first n records.
    """
    for record, old, new in zip(records, trees, trees[1:], strict=False):
        assert record.judgement
        rules = await _rules_of(workshop, record)
        require_rules(record, rules)
        if old == new:
            continue
        rulings = await _rulings(workshop, record, rules, record.judgement, old=old, new=new)
        if unrecorded := tuple(result.rule for result, _ in rulings if result.rule not in record.latest_rules):
            workshop.ledger.append(record.id, ev.Ruled(rules=unrecorded, excused=record.excused_rules))
        if findings := _findings(rulings, waived=False):
            raise _merged_refusal(record, findings)


def _merged_refusal(record: Record, findings: Sequence[Finding]) -> Refusal:
    notes = "; ".join(finding.note for finding in findings)
    problem = f"{record.id} fails with the checkout as it is now: {Blocker.RULE} ({notes})."
    waiver = findings[0].advice_for(record.id).value
    remedy = Advice("Nothing was written. Delegate with {start_from}, or {waive_rule}.", record.id, waiver)
    reasons = "\n".join(listed(finding.note, finding.subjects) for finding in findings)
    return Refusal(RefusalCode.MERGED_CHECK_FAILED, problem, remedy, Fence().around(reasons))


async def _rules_of(workshop: Workshop, record: Record) -> InForce:
    return await rules_now(workshop.workbench.checkout, workshop.places, record.opened.terms.limits)


async def _rulings(
    workshop: Workshop, record: Record, rules: InForce, judgement: Judgement, *, old: str, new: str
) -> list[_Ruling]:
    rulings = [_ruling(record, mark, RuleOutcome.MISSING) for mark in lacking(record, rules, [RuleKind.VERDICT])]
    defined = rules.of_kind(RuleKind.VERDICT)
    if not defined:
        return rulings
    change = await runtime.offload(_change, workshop, record, judgement, old, new)
    for rule in defined:
        answer = await rules.ask(rule, copy.deepcopy(change))
        if answer.failure:
            rulings.append(_ruling(record, rule.mark, RuleOutcome.FAILED, answer.text, answer.failure))
        else:
            outcome = RuleOutcome.BLOCKED if answer.text else RuleOutcome.PASSED
            rulings.append(_ruling(record, rule.mark, outcome, answer.text))
    return rulings


def _change(workshop: Workshop, record: Record, judgement: Judgement, old: str, new: str) -> Change:
    store = workshop.workbench.store
    masker = masker_of(record)
    patch = store.patch(old, new)
    judged = dataclasses.replace(record.rounds[-1], judgement=judgement)
    as_judged = dataclasses.replace(record, rounds=[*record.rounds[:-1], judged])
    return Change(
        files=[change.path for change in store.changes(old, new)],
        whole_diff=None if patch.cut else patch_text(patch, masker),
        facts=facts_of(workshop.ledger.evidence(as_judged)),
    )


def _ruling(record: Record, mark: RuleMark, outcome: RuleOutcome, text: str = "", failure: str = "") -> _Ruling:
    if outcome is RuleOutcome.PASSED:
        return RuleResult(rule=mark, outcome=outcome), None
    is_excused = outcome is RuleOutcome.MISSING and mark.name in record.excused_rules
    result = RuleResult(rule=mark, outcome=outcome, waived=is_excused or mark.waiver in record.spec.waive)
    message, template = _WORDS[outcome]
    lines = f"{mark.name}: {bounded(text, masker_of(record))}".splitlines() if text else []
    finding = Finding(
        code=Blocker.RULE,
        subjects=tuple(part for line in lines for part in textwrap.wrap(line, _LONGEST_LINE, break_on_hyphens=False)),
        note=f"{mark.name} {failure}".strip(),
        message=message,
        advice=Advice(template, value=mark.waiver),
    )
    return result, finding


def _findings(rulings: Sequence[_Ruling], *, waived: bool) -> list[Finding]:
    return [finding for result, finding in rulings if finding and result.waived is waived]


def _section(record: Record, results: Sequence[RuleResult]) -> list[Section]:
    """The rules that passed, and those whose source has changed since the work was first held to them."""
    asked = [result.rule for result in results if result.outcome is not RuleOutcome.MISSING]
    groups = {
        "passed": [result.rule for result in results if result.outcome is RuleOutcome.PASSED],
        "redefined": [mark for mark in asked if any(old.key == mark.key and old != mark for old in record.rules)],
    }
    parts = [f"{', '.join(mark.name for mark in marks)} {what}" for what, marks in groups.items() if marks]
    return [Section(title="rules", summary="; ".join(parts))] if parts else []
