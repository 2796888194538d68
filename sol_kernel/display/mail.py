"""A change as the mail that `git am` reads. Its message is the task and computed lines, and holds no model text."""

from __future__ import annotations

import base64
import re
from email.header import Header
from email.utils import formatdate, quote

from sol_kernel.base.fence import harmless, one_line
from sol_kernel.display.grades import LOOKS
from sol_kernel.display.packet_text import Topic, computed
from sol_kernel.domain.evidence import Evidence
from sol_kernel.domain.findings import Finding
from sol_kernel.domain.spec import NO_TASK

_SEPARATOR = f"From {'0' * 40} Mon Sep 17 00:00:00 2001"  # the fixed date by which tools know git's patches
_LONGEST_SUBJECT = 72
_LONGEST_LINE_BYTES = 400
# At the start of a line, git takes these for the patch, the next mail or a header. A space before them prevents that.
_MISREAD = re.compile(r"^(?=---|diff -|Index: |>?From[ :]|Subject:|Date:|\[PATCH\])", re.MULTILINE | re.IGNORECASE)
_CUT_FROM_A_SUBJECT = re.compile(r"\[|re:|:", re.IGNORECASE)
_WORDED_FOR_A_PACKET = (Topic.SECRETS, Topic.WAIVED)


def as_mail(evidence: Evidence, diff: bytes, *, name: str, address: str, number: int, total: int) -> bytes:
    """The mail for one patch of a series. `name` and `address` are its author's."""
    record = evidence.record
    task = f"Apply {record.id}" if record.spec.task == NO_TASK else record.spec.task
    subject, rest = _split(task)
    message = "\n\n".join(filter(None, [rest, _warning(evidence), _evidence_lines(evidence)]))
    body = f"{_MISREAD.sub(' ', message)}\n---\n".encode() + diff
    needs_encoding = b"\r" in diff or b"\0" in diff  # `git am` strips a plain mail of its carriage returns
    tag = f"[PATCH {number}/{total}]" if total > 1 else "[PATCH]"
    author = f'"{quote(name)}"' if _is_plain(name) else _encoded(name)
    headers = [
        _SEPARATOR,
        f"From: {author} <{address}>",
        f"Date: {formatdate(record.updated_at, localtime=True)}",
        f"Subject: {tag} {subject if _is_plain(subject) else _encoded(subject)}",
        "MIME-Version: 1.0",
        "Content-Type: text/plain; charset=UTF-8",
        f"Content-Transfer-Encoding: {'base64' if needs_encoding else '8bit'}",
    ]
    head = "\n".join(headers).encode()
    return head + b"\n\n" + (base64.encodebytes(body) if needs_encoding else body)


def _split(task: str) -> tuple[str, str]:
    """The subject, and what follows it. That is the whole task where the subject would lose some of its first line."""
    whole = harmless(task.replace("\r\n", "\n").removeprefix("\ufeff").strip())
    first, _, rest = whole.partition("\n")
    subject = " ".join(first.split())
    if len(subject) > _LONGEST_SUBJECT:
        return f"{subject[:_LONGEST_SUBJECT].rsplit(' ', 1)[0]}...", whole
    return subject, whole if _CUT_FROM_A_SUBJECT.match(subject) else rest.strip("\n")


def _is_plain(text: str) -> bool:
    return text.isascii() and "=?" not in text  # which opens an encoded word


def _encoded(text: str) -> str:
    return Header(text, "utf-8").encode()


def _warning(evidence: Evidence) -> str:
    if evidence.judgement.is_clean:
        return ""
    return "This work is BLOCKED: sol-kernel would not ship it."


def _evidence_lines(evidence: Evidence) -> str:
    record = evidence.record
    judgement = evidence.judgement
    lines = [f"grade: {record.grade}"]
    if record.grade and judgement.is_clean and not record.spec.live:  # the sections of live work say what ran
        lines.append(f"meaning: {LOOKS[record.grade].meaning}")
    lines += [f"blocker {_described(finding)}" for finding in judgement.findings]
    lines += [f"waived {_described(finding)}" for finding in judgement.waived]
    lines += [f"{line.label}: {line.text}" for line in computed(evidence) if line.topic not in _WORDED_FOR_A_PACKET]
    if record.closed:
        lines.append(f"outcome: {'undone' if record.undone else record.outcome}")
    return "\n  ".join([f"Evidence that sol-kernel computed for {record.id}, on its own base:", *lines])


def _described(finding: Finding) -> str:
    return one_line(f"{finding.code}: {finding.message} {finding.note}".strip(), _LONGEST_LINE_BYTES)
