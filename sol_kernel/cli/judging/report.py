"""A packet for a person who cannot amend its episode, and can only run the command again."""

from __future__ import annotations

from sol_kernel.api.packet import Packet
from sol_kernel.base.advice import Voice
from sol_kernel.base.codes import SUSPICIONS, Blocker
from sol_kernel.display import packet_text
from sol_kernel.display.grades import LOOKS
from sol_kernel.domain.config_files import PROJECT_FILE
from sol_kernel.domain.findings import Finding

_IF_IT_IS_MEANT = "If that is meant, read those files, and judge again with `--allow PATH` for each."
_ASK_THE_DOCTOR = "This is a fault of the set-up. `sol-kernel doctor` shows what the check lacks."
_NEXT_STEPS = {
    **{code: f"Fix it, or read those lines and judge again with `--waive {code}`." for code in SUSPICIONS},
    Blocker.TAMPER: _IF_IT_IS_MEANT,
    Blocker.SECRET: "Take it out. For a false alarm, judge again with `--allow PATH`.",
    Blocker.CHECK_ALTERED_TREE: _IF_IT_IS_MEANT,
    Blocker.TESTS_LOST: _IF_IT_IS_MEANT,
    Blocker.TESTS_SKIPPED: _IF_IT_IS_MEANT,
    Blocker.ORIGINALS_FAIL: _IF_IT_IS_MEANT,
    Blocker.STILL_FAILING: "Fix them, or list them under `known_failures` in the base's `sol.toml`.",
    Blocker.GRADE_TOO_LOW: "Add one.",
    Blocker.NEEDS_YOUR_TEST: "Judge again with `--accept FILE`, or with a lower `--require GRADE`.",
    Blocker.CHANGE_NOT_RUN: "Give those tests what they lack, or read the file and judge again with `--allow PATH`.",
    Blocker.STALE_BUILD: "Make the check build first, or read each file and judge again with `--allow PATH`.",
    Blocker.BASE_STOPPED: "Judge again, or raise that limit.",
    Blocker.ENVIRONMENT_DRIFT: "Judge again.",
    Blocker.JUDGING_FAILED: "Judge again.",
    Blocker.CHECK_CANNOT_START: _ASK_THE_DOCTOR,
    Blocker.SANDBOX_LACKS: _ASK_THE_DOCTOR,
    Blocker.NOTHING_PASSED: "`sol-kernel doctor` shows why.",
}
_ON_THE_PROJECT_FILE = (
    f"The base's `{PROJECT_FILE}` decides, and the checkout's counts only if the base has none yet. "
    f"Read it and any other of those files, and judge again with `--allow {PROJECT_FILE}` and their paths."
)


def next_step(finding: Finding) -> str:
    """One of our own fixed sentences, or nothing where the remedy is to fix the change."""
    if finding.code is Blocker.TAMPER and PROJECT_FILE in finding.subjects:
        return _ON_THE_PROJECT_FILE
    return _NEXT_STEPS.get(finding.code, "")


def meaning(packet: Packet) -> str:
    """What the grade means. Empty where blockers say that."""
    return "" if packet.blockers or not packet.grade else LOOKS[packet.grade].meaning


def decision(packet: Packet) -> list[str]:
    """The grade, and each blocker with what can be done about it."""
    lines = [f"{packet.record.id}: {packet.grade}. {meaning(packet)}".rstrip()]
    for finding in packet.judgement.findings:
        lines.append(f"blocker {finding.code}: {packet_text.describe(finding)} {next_step(finding)}".rstrip())
    return lines


def computed(packet: Packet) -> list[str]:
    return [f"{line.label}: {line.text}" for line in packet_text.computed(packet.evidence)]


def as_text(packet: Packet) -> str:
    """A clean change gets no model text, since its author knows the diff."""
    lines = [*decision(packet), *computed(packet)]
    if packet.blockers:
        _, opening, rest = packet.render(voice=Voice.COMMAND).partition(packet.fence)
        lines.append(opening + rest)
    return "\n".join(lines)
