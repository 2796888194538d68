"""Makes one judgement of what a task's checks showed, each on its own."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sol_kernel.base.codes import SET_UP_BLOCKERS, Degradation
from sol_kernel.base.masking import Masker
from sol_kernel.domain.findings import CheckOutcome, Finding, Judgement, Section, TestDelta
from sol_kernel.judge.description import masked_findings
from sol_kernel.judge.ruling import Ruling
from sol_kernel.judge.runs import CheckRuns


@dataclass(frozen=True, kw_only=True)
class Checked:
    """One check's runs, and the ruling on them."""

    runs: CheckRuns
    ruling: Ruling
    label: str  # the check's name, or nothing where it is the task's only one


def with_rulings(description: Judgement, checked: Sequence[Checked], masker: Masker) -> Judgement:
    works = [one.runs.work for one in checked]
    source, output = telling_output(checked)
    return replace(
        description,
        findings=(*description.findings, *masked_findings(findings_of(checked), masker)),
        degradations=_degradations(checked),
        ran=checked[0].runs.has_check,
        status=next((work.status for work in works if work.status != 0), 0),
        seconds=max(work.seconds for work in works),
        checks=tuple(_outcome(one) for one in checked if one.runs.has_check),
        tests=_all_tests([one.ruling.tests for one in checked if one.ruling.tests]),
        output=output,
        output_of=source.title if source else "",
        output_is_private=bool(source and source.is_private),
        masked=description.masked or any(work.masked for work in works),
    )


def findings_of(checked: Sequence[Checked]) -> list[Finding]:
    """Those of the set-up come first, since they may be the cause of the others."""
    findings = [replace(finding, check=one.label) for one in checked for finding in one.ruling.findings]
    return sorted(findings, key=lambda finding: finding.code not in SET_UP_BLOCKERS)


def distinct_sections(labelled: Iterable[tuple[str, Section]]) -> list[Section]:
    """Each section once. Where checks differ under one title, each is named."""
    labels: dict[str, dict[Section, str]] = {}  # by title
    for label, section in labelled:
        plain = replace(section, users_tests=None)
        if plain != Section(title=section.title):
            labels.setdefault(section.title, {}).setdefault(plain, label)
    sections = []
    for title, alike in labels.items():
        for section, label in alike.items():
            sections.append(replace(section, title=f"{title} of {label}") if len(alike) > 1 else section)
    return sections


def telling_output(checked: Sequence[Checked]) -> tuple[Section | None, str]:
    """The section whose run explains the findings, or None for the checks themselves; and that output."""
    shown = [one for one in checked if one.ruling.findings] or checked
    told = [(one.label, *_output_of(one)) for one in shown]
    if len(told) == 1:
        _, source, output = told[0]
        return source, output
    # A worker is shown this text, so a private part cannot stand in it.
    parts = [f"[{label}]\n{output}" for label, source, output in told if not (source and source.is_private)]
    return None, "\n".join(parts)


def _output_of(one: Checked) -> tuple[Section | None, str]:
    ruling = one.ruling
    for section in ruling.sections:
        if section.output and section.findings and section.findings == ruling.findings:
            return section, section.output
    if ruling.findings and one.runs.onward:
        return None, one.runs.onward.output
    return None, one.runs.work.output


def _outcome(one: Checked) -> CheckOutcome:
    runs = one.runs
    tests = one.ruling.tests
    return CheckOutcome(
        name=runs.run.name,
        status=runs.work.status,
        base_status=runs.base.status,
        seconds=runs.work.seconds,
        summary=f"{tests.passed} pass, {len(runs.work.failing)} fail" if tests else one.ruling.summary,
    )


def _degradations(checked: Sequence[Checked]) -> dict[Degradation, str]:
    reasons: dict[Degradation, list[str]] = {}
    for one in checked:
        for code, why in (one.ruling.degradations | one.runs.run.sharding_of(one.runs.work)).items():
            reasons.setdefault(code, []).append(f"{one.label}: {why}" if one.label else why)
    return {code: "; ".join(whys) for code, whys in reasons.items()}


def _all_tests(deltas: Sequence[TestDelta]) -> TestDelta | None:
    """Counts add up, and lists are joined."""
    if len(deltas) < 2:
        return deltas[0] if deltas else None
    fields: dict[str, object] = {}
    for name in TestDelta.__struct_fields__:
        values = [getattr(delta, name) for delta in deltas]
        if isinstance(values[0], tuple):
            fields[name] = tuple(dict.fromkeys(test for tests in values for test in tests))
        else:
            fields[name] = sum(values)
    return replace(deltas[0], **fields)
