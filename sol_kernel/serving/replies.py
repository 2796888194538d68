"""What a command gives back: text for a reader, facts for a program, and a status."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from sol_kernel.api.answer import Answer
from sol_kernel.api.batch import Batch
from sol_kernel.api.decided import Decided
from sol_kernel.api.draft import Draft
from sol_kernel.api.episode import Episode
from sol_kernel.api.packet import Packet
from sol_kernel.base import disk
from sol_kernel.base.advice import Advice, Voice
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.answers import AnswerState
from sol_kernel.serving.status import Status


@dataclass(frozen=True, kw_only=True)
class Reply:
    text: str  # bounded, with all model text inside the fence
    facts: dict[str, Any]  # ready for JSON, and free of model text
    status: Status = Status.CLEAR
    result: object = None  # what the API gave, for a front end that draws more than text


def as_json(facts: dict[str, Any]) -> dict[str, Any]:
    return dict(json.loads(disk.encode(facts)))


def of_refusal(refusal: Refusal, voice: Voice) -> Reply:
    return Reply(text=refusal.worded(voice), facts=refusal.as_facts(voice), status=Status.REFUSED, result=refusal)


def of_packet(packet: Packet, voice: Voice) -> Reply:
    status = Status.BLOCKED if packet.blockers else Status.CLEAR
    return Reply(text=packet.render(voice=voice), facts=packet.facts_for(voice), status=status, result=packet)


def of_answer(answer: Answer[Episode], voice: Voice) -> Reply:
    status = Status.CLEAR if answer.state is AnswerState.ANSWERED else Status.BLOCKED
    return Reply(text=answer.render(voice=voice), facts=answer.facts, status=status, result=answer)


def of_draft(draft: Draft, voice: Voice) -> Reply:
    verdicts = list(draft.verdicts.values())
    counts = {verdict: verdicts.count(verdict) for verdict in verdicts}
    facts = as_json({"episode": draft.id, "on_the_base": counts, "cost": draft.cost})
    try:
        draft.require_usable()
    except Refusal:
        return Reply(text=draft.render(voice=voice), facts=facts, status=Status.BLOCKED, result=draft)
    return Reply(text=draft.render(voice=voice), facts=facts, result=draft)


def of_batch(batch: Batch, voice: Voice) -> Reply:
    return Reply(text=batch.render(voice=voice), facts=_facts_of(batch, voice), status=status_of(batch), result=batch)


def status_of(batch: Batch) -> Status:
    packets = _packets_of(batch)
    is_clear = len(packets) == len(batch.tasks) and not any(packet.blockers for packet in packets)
    return Status.CLEAR if is_clear else Status.BLOCKED


def _facts_of(batch: Batch, voice: Voice) -> dict[str, Any]:
    episodes = [packet.facts_for(voice) for packet in _packets_of(batch)]
    return {"batch": batch.id, "tasks": len(batch.tasks), "episodes": episodes}


def _packets_of(batch: Batch) -> list[Packet]:
    return [packet for episode in batch.episodes if (packet := episode.packet)]


def of_episode(episode: Episode, packet: Packet, voice: Voice) -> Reply:
    """For an episode that has settled, whatever it was opened for."""
    if answer := episode.answer:
        return of_answer(answer, voice)
    if draft := episode.draft:
        return of_draft(draft, voice)
    return of_packet(packet, voice)


def of_decision(subject: Episode | Batch, decided: Decided, voice: Voice) -> Reply:
    if isinstance(subject, Batch):
        facts = _facts_of(subject, voice)
    else:
        packet = subject.packet
        facts = packet.facts_for(voice) if packet else {"episode": subject.id}
        facts["undone"] = bool(subject.record.undone)
    return Reply(text=decided.render(voice=voice), facts={**facts, "summary": decided.summary}, result=decided)


def of_running_work(subject: Episode | Batch, voice: Voice, status: Status) -> Reply:
    next_step = Advice("It goes on. For its result: {wait}. To stop it: {cancel}.").about(subject.id).worded(voice)
    if isinstance(subject, Batch):
        facts: dict[str, Any] = {"batch": subject.id, "running": True, "tasks": len(subject.tasks)}
        return Reply(text=f"{subject.id}: running. {next_step}", facts=facts, status=status, result=subject)
    progress = subject.progress()
    facts = {
        "episode": subject.id,
        "running": True,
        "stage": progress.stage,
        "model": progress.model,
        "seconds": progress.seconds,
        "task_cost": progress.spent,
    }
    return Reply(text=f"{progress}\n{next_step}", facts=as_json(facts), status=status, result=subject)


def of_an_unfinished_call(name: str, voice: Voice, *, ticket: str, episode: str | None) -> Reply:
    next_step = Advice("For its result: {wait}.").about(episode or ticket).worded(voice)
    facts = {"running": True, "episode": episode} if episode else {"running": True, "call": ticket}
    return Reply(text=f"{name} is still running, and goes on. {next_step}", facts=facts, status=Status.RUNNING)


def of_a_call_not_begun(name: str) -> Reply:
    text = f"{name} did not get its turn in time, and did nothing. Call it again."
    return Reply(text=text, facts={"running": True}, status=Status.RUNNING)
