"""A packet's computed fields."""

from __future__ import annotations

import json
from typing import Any

import msgspec

from sol_kernel.base import disk
from sol_kernel.base.advice import Voice
from sol_kernel.display import packet_text
from sol_kernel.display.advising import worded_for
from sol_kernel.domain.events import dropped_files, edited_lines
from sol_kernel.domain.evidence import Evidence
from sol_kernel.domain.findings import Finding
from sol_kernel.domain.record import Record


def facts_of(evidence: Evidence, voice: Voice = Voice.API) -> dict[str, Any]:
    """Ready for JSON. No field holds model text."""
    record = evidence.record
    opened = record.opened
    judgement = evidence.judgement
    tests = judgement.tests
    reply = record.worked.reply if record.worked else None
    facts = {
        "episode": record.id,
        "grade": record.grade,
        "required": record.spec.require,
        "origin": record.origin,
        "subject": record.subject or None,
        "outcome": record.outcome,
        "verdict": evidence.verdict,
        "blockers": [_blocker(record, finding, voice) for finding in judgement.findings],
        "waived": [finding.code for finding in judgement.waived],
        "rules": record.latest_rules,
        "sections": [{"title": section.title, "summary": section.summary} for section in judgement.sections],
        "degradations": record.degradations,
        "model": record.model,
        "routing": opened.decision,
        "effort": {"asked": opened.terms.model.effort, "in_force": reply and reply.effort},
        "worker": {"kind": opened.terms.model.worker, "ending": reply and reply.ending},
        "round": evidence.round,
        "corrections": record.corrections,
        "parent": opened.lineage.parent,
        "files_changed": len(judgement.files),
        "dropped_files": len(dropped_files(record.revisions)),
        "edited_lines": len(edited_lines(record.revisions)),
        "check": {"name": ", ".join(record.spec.checks) or None, "ran": judgement.ran, "status": judgement.status},
        "checks": judgement.checks,
        "tests": tests and packet_text.counts_of(tests),
        "proven": judgement.proven,
        "signals": msgspec.structs.asdict(judgement.signals),
        "review_findings": len(judgement.review.remarks) if judgement.review else None,
        "dependencies": "kernel" if record.spec.live and not record.checks else record.environment.id,
        "secrets_masked": judgement.masked,
        "usage": msgspec.structs.asdict(record.usage),
        "cost": record.usage.cost,
        "task_cost": evidence.task_cost.total,
        "replay": evidence.replay,
        "seconds": record.worked and record.worked.seconds,
        "stopped": packet_text.why_stopped(record, voice) or None,
    }
    return dict(json.loads(disk.encode(facts)))


def _blocker(record: Record, finding: Finding, voice: Voice) -> dict[str, Any]:
    return {
        "code": finding.code,
        "count": len(finding.subjects),
        "message": packet_text.describe(finding, names_are="in the packet"),
        "remedy": worded_for(record, finding.advice_for(record.id), voice),
    }
