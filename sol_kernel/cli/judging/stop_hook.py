"""The stop hook of Claude Code and Codex. Both send an event as JSON, and read an answer as JSON.

`decision: block` sends the agent back to work with `reason`. Only the user sees a `systemMessage`.
"""

from __future__ import annotations

import json
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from sol_kernel.api.packet import Packet
from sol_kernel.api.sol import Sol, attach
from sol_kernel.base import disk
from sol_kernel.base.advice import Voice
from sol_kernel.base.codes import SET_UP_BLOCKERS, Blocker
from sol_kernel.base.fence import Fence, clip
from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.base.value import Value
from sol_kernel.cli.judging import report
from sol_kernel.cli.judging.once import Values, changes_nothing, judge_once, terms_of
from sol_kernel.domain.config_files import read_settings
from sol_kernel.domain.rules import RuleOutcome
from sol_kernel.lifecycle.feedback import feedback_on
from sol_kernel.workspace.usergit import head_of

Answer = dict[str, str]

MOST_RETURNS = 3  # in a row
_FEEDBACK_BYTES = 6_000
_SESSION_KEPT_SECONDS = 7 * 24 * 60 * 60
_STOPS = ("Stop", "SubagentStop")
_FRESH_STARTS = ("startup", "clear")  # and not a resumed or a compacted session, which may have work behind it
# Beside a fault of the set-up, these say nothing of the change.
_FOLLOW_FROM_THE_SET_UP = (Blocker.CHECK_FAILED, Blocker.STILL_FAILING)
_TO_THE_AGENT = (
    "Fix the cause, and then finish. Do not weaken the tests, the checks or this hook. If a blocker is not your doing, "
    "or the user asked for that very change, leave it as it is, tell the user, and finish."
)


class Event(Value, frozen=True, kw_only=True):
    hook_event_name: str = "Stop"
    session_id: str = ""
    cwd: str = "."
    source: str = ""  # of a session's start
    stop_hook_active: bool = True  # the agent goes on because of a hook. If it does not say, the count never restarts


class _Session(Value, frozen=True, kw_only=True):
    """What the hook remembers of one agent's session."""

    seen: str = ""  # a digest of the files that need no new judgement, and of the terms
    blocked: str = ""  # what the user is told of those files. Empty if nothing blocks them
    returns: int = 0  # how often in a row the agent was sent back
    head: str | None = None  # the commit that was checked out when that began


def event_in(data: bytes) -> Event:
    """Raises a Refusal if it is not a hook's."""
    try:
        return msgspec.convert(json.loads(data.decode("utf-8-sig", "replace").strip() or "{}"), Event)
    except (ValueError, msgspec.ValidationError):
        raise bad_input("The input is not the JSON that an agent gives its hook.", "Leave --hook out.") from None


def answer_to(event: Event, values: Values) -> Answer:
    """Raises a Refusal, or an OSError, if the work cannot be judged."""
    starts = event.hook_event_name == "SessionStart"
    if not starts and event.hook_event_name not in _STOPS:
        raise bad_input("--hook answers only Stop, SubagentStop and SessionStart.", "Take it off other events.")
    if starts and event.source not in _FRESH_STARTS:
        return {}
    sol = attach(event.cwd)
    file = sol.places.data_of(sol.checkout) / "sessions" / disk.digest(event.session_id)
    files_now = _digest_of_the_files(sol, values)
    if starts:
        answer: Answer = {}
        session = _Session(seen=files_now)
    else:
        session = disk.load(file, _Session) or _Session()
        if not event.stop_hook_active:
            session = _Session(seen=session.seen, blocked=session.blocked)
        answer, session = _on_stop(sol, values, session, files_now)
    disk.save(file, session)  # before the answer, so that no return goes uncounted
    _drop_old_sessions(file.parent)
    return answer


def of_refusal(refusal: Refusal) -> Answer:
    return _to_the_user(f"the work was not judged. {refusal.worded(Voice.COMMAND)}")


def _on_stop(sol: Sol, values: Values, session: _Session, files_now: str) -> tuple[Answer, _Session]:
    if files_now == session.seen:
        still = f"no file has changed, so the work is still blocked.\n{session.blocked}"
        return _to_the_user(still) if session.blocked else {}, session

    # An agent that was sent back cannot take its work out of sight by committing it.
    head = session.head or head_of(sol.checkout)
    packet = judge_once(sol, {**values, "base": values.get("base") or session.head})
    told = "\n".join(report.decision(packet))
    if changes_nothing(packet):
        hint = "" if values.get("base") else " Committed work is judged only with --base."
        return _to_the_user(f"there is no change to judge.{hint}"), _Session(seen=files_now)
    if not packet.blockers:
        return _to_the_user(told), _Session(seen=files_now)

    told += f"\nFor the evidence: `sol-kernel wait {packet.record.id}`"
    if not _agent_can_mend(packet):  # it is not marked as seen, since the user can mend it without changing a file
        return _to_the_user(f"the set-up blocks the work.\n{told}"), _Session(returns=session.returns, head=head)
    if session.returns >= MOST_RETURNS:
        answer = _to_the_user(f"the work is still blocked after {MOST_RETURNS} more tries.\n{told}")
    else:
        answer = {"decision": "block", "reason": _for_the_agent(packet)}
    return answer, _Session(seen=files_now, blocked=told, returns=session.returns + 1, head=head)


def _digest_of_the_files(sol: Sol, values: Values) -> str:
    limits = read_settings(sol.places.config, sol.checkout).limits
    snapshot = sol.services.scanner.snapshot(limits.untracked_file_mb)
    return disk.digest([snapshot.tree, terms_of(values)])


def _agent_can_mend(packet: Packet) -> bool:
    blockers = set(packet.blockers)
    if not any(result.outcome is RuleOutcome.BLOCKED and not result.waived for result in packet.judgement.rules):
        blockers.discard(Blocker.RULE)  # a rule that fails is the user's to mend
    if blockers & SET_UP_BLOCKERS:
        return bool(blockers.difference(SET_UP_BLOCKERS, _FOLLOW_FROM_THE_SET_UP))
    return bool(blockers)


def _for_the_agent(packet: Packet) -> str:
    """What a worker would be told: no hidden test, and no way round a blocker."""
    codes = ", ".join(dict.fromkeys(packet.blockers))
    evidence = Fence().around(clip(feedback_on(packet.record), _FEEDBACK_BYTES, tail=0.5))
    return f"sol-kernel judged the working files, and they are blocked: {codes}.\n{_TO_THE_AGENT}\n{evidence}"


def _to_the_user(text: str) -> Answer:
    return {"systemMessage": f"sol-kernel: {text}"}


def _drop_old_sessions(folder: Path) -> None:
    for file in disk.children(folder):
        with suppress(FileNotFoundError):  # another session's hook was quicker
            if time.time() - file.stat().st_mtime > _SESSION_KEPT_SECONDS:
                file.unlink()
