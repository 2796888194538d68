"""One function for each command that works on episodes. Each runs on sol-kernel's loop, and may raise a Refusal."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Coroutine
from typing import Any

from sol_kernel.api import arguments
from sol_kernel.api.batch import Batch
from sol_kernel.api.commands.shared import DEFAULT_GROUPING
from sol_kernel.api.episode import Episode
from sol_kernel.api.front_ends import delegate_or_solve
from sol_kernel.api.options import AMEND_OPTIONS, ASK_OPTIONS, DRAFT_OPTIONS, JUDGE_OPTIONS, TASK_OPTIONS
from sol_kernel.api.packet import Packet
from sol_kernel.base import runtime
from sol_kernel.base.advice import Voice
from sol_kernel.base.codes import Outcome
from sol_kernel.base.refusal import bad_input, choose
from sol_kernel.display.listing import USUAL_ROWS, listing
from sol_kernel.domain.rules import RuleOutcome
from sol_kernel.lifecycle.solve import is_being_solved, outcome_of
from sol_kernel.serving import replies
from sol_kernel.serving.call import Call
from sol_kernel.serving.replies import Reply, as_json
from sol_kernel.serving.status import Status


async def _result_of(call: Call, subject: Episode | Batch) -> Reply:
    call.follow(subject)
    if isinstance(subject, Batch):
        return replies.of_batch(await subject.wait(), call.voice)
    return replies.of_episode(subject, await subject.wait(), call.voice)


async def _preflight(call: Call) -> Reply:
    report = await call.sol.preflight(call["check"])
    facts = {
        "checkout": str(report.checkout),
        "sandbox": report.sandbox,
        "models": list(report.models),
        "checks": list(report.checks),
        "degradations": report.degradations,
    }
    return Reply(text=repr(report), facts=as_json(facts), result=report)


async def _delegate(call: Call) -> Reply:
    sol = call.sol
    options = call.options(TASK_OPTIONS)
    if call["dry_run"]:
        plan = await sol.plan(call["task"], **options)
        return Reply(text=repr(plan), facts=as_json({"model": plan.model, "routing": plan.decision}), result=plan)
    return await _result_of(call, await delegate_or_solve(sol, call["task"], call.values.get, options, call.follow))


async def _batch(call: Call) -> Reply:
    batch = await call.sol.batch(
        call["task"],
        each=call["each"],
        concurrency=call["concurrency"],
        batch_budget=call["batch_budget"],
        escalate=call["escalate"],
        again=call["again"],
        **call.options(TASK_OPTIONS),
    )
    return await _result_of(call, batch)


async def judge_and_waive(call: Call) -> Packet:
    """The packet on the change that the call names. A waiver is recorded only for a suspicion or a rule that blocks."""
    options = call.options(JUDGE_OPTIONS)
    waivers = arguments.waivers(call["waive"] or ())
    episode = await call.sol.judge(call["ref"], patch=call["patch"], base=call["base"], task=call["task"], **options)
    call.follow(episode)
    packet = await episode.wait()
    if arisen := [waiver for waiver in waivers if _would_clear(waiver, packet)]:
        return await episode.amend(waive=arisen)
    return packet


def _would_clear(waiver: str, packet: Packet) -> bool:
    objecting = [result.rule for result in packet.judgement.rules if result.outcome is not RuleOutcome.PASSED]
    return waiver in packet.blockers or any(waiver.casefold() == rule.waiver.casefold() for rule in objecting)


async def _judge(call: Call) -> Reply:
    return replies.of_packet(await judge_and_waive(call), call.voice)


async def _draft(call: Call) -> Reply:
    options = call.options(DRAFT_OPTIONS)
    draft = await call.sol.draft_tests(call["task"], replay=not call["again"], on_open=call.follow, **options)
    return replies.of_draft(draft, call.voice)


async def _ask(call: Call) -> Reply:
    options = call.options(ASK_OPTIONS)
    answer = await call.sol.ask(call["question"], replay=not call["again"], on_open=call.follow, **options)
    return replies.of_answer(answer, call.voice)


async def _wait(call: Call) -> Reply:
    sol = call.sol
    subject = sol.find(call["id"]) if call["id"] else _latest(call)
    if call["page"] is not None and not call["show"]:
        raise bad_input("A page is given, and no part to show.", "Name the part too.")
    if not (call["show"] or call["history"]):
        return await _result_of(call, await _where_it_ends(call, subject))
    episode = sol.episode(subject.id)
    if call["history"]:
        history = episode.history()
        return Reply(text=repr(history), facts={"episode": episode.id}, result=history)
    call.follow(episode)
    packet = await episode.wait()
    page = 1 if call["page"] is None else call["page"]
    text = await runtime.offload(packet.part, call["show"], page=page, voice=call.voice)
    return dataclasses.replace(replies.of_packet(packet, call.voice), text=text, result=None)


def _latest(call: Call) -> Episode:
    latest = call.sol.episodes(1)
    if not latest:
        raise bad_input("This project has no episode yet.", "Delegate a task, or judge a change.")
    return latest[0]


async def _where_it_ends(call: Call, subject: Episode | Batch) -> Episode | Batch:
    """A task that is being corrected and escalated, by any process, has no result until that stops."""
    if isinstance(subject, Batch):
        return subject
    services = call.sol.services
    if not is_being_solved(services, subject.id):
        return subject.live
    call.follow(subject.live)
    return call.sol.episode((await outcome_of(services, subject.id)).id)


async def _correct(call: Call) -> Reply:
    return await _result_of(call, await call.episode().correct(call["text"], replay=not call["again"]))


async def _amend(call: Call) -> Reply:
    options = call.options(AMEND_OPTIONS)
    episode = call.episode(as_shown=bool(call["waive"] or call["edit"]))
    if not call["edit"]:
        return replies.of_packet(await episode.amend(**options, replay=True), call.voice)
    path, line, text = arguments.typed_edit(call["edit"], with_other_options=bool(options))
    return replies.of_packet(await episode.edit(path, line, text, replay=not call["again"]), call.voice)


async def _acknowledge(call: Call) -> Reply:
    return replies.of_packet(await call.episode().acknowledge(as_work=call["as_work"]), call.voice)


async def _verdict(call: Call) -> Reply:
    if call["save_accept"] is None:
        subject = call.live(as_shown=True)
        reply = replies.of_decision(subject, await subject.close(call["outcome"]), call.voice)
        if isinstance(subject, Batch) and choose("outcome", call["outcome"], map(str, Outcome)) == Outcome.SHIP:
            # It ships only its clean tasks, and a script must learn that others are left.
            return dataclasses.replace(reply, status=replies.status_of(subject))
        return reply
    episode = call.episode(as_shown=True)
    return replies.of_decision(
        episode, await episode.close(call["outcome"], save_accept=call["save_accept"]), call.voice
    )


async def _cancel(call: Call) -> Reply:
    subject = call.live()
    if isinstance(subject, Episode):
        return replies.of_decision(subject, await subject.cancel(), call.voice)
    return dataclasses.replace(replies.of_batch(await subject.cancel(), call.voice), status=Status.CLEAR)


async def _undo(call: Call) -> Reply:
    episode = call.episode()
    return replies.of_decision(episode, await episode.undo(), call.voice)


async def _compare(call: Call) -> Reply:
    comparison = await runtime.offload(call.sol.compare, *call["ids"] or [_latest(call)])
    packets = [call.sol.episode(record.id).packet for record in comparison.records]
    facts = {"episodes": [packet.facts_for(call.voice) for packet in packets if packet]}
    return Reply(text=comparison.render(voice=call.voice), facts=facts, result=comparison)


async def _episodes(call: Call) -> Reply:
    filters = {name: call[name] for name in ("model", "domain", "since", "until", "limit")}
    here = arguments.only_here(every_project=call["all"], here=call["here"], exports=bool(call["export"]))
    corpus = await runtime.offload(call.sol.corpus, **filters, by=call["by"] or DEFAULT_GROUPING, here=here)
    text = corpus.render(voice=call.voice)
    if corpus.rows and call.voice is Voice.COMMAND:
        latest = dataclasses.replace(corpus, rows=corpus.rows[-(call["limit"] or USUAL_ROWS) :])
        text += "\n\n" + listing(list(latest.exported()), of=len(corpus))
    if call["export"]:
        text = f"Wrote the episodes of {'this' if here else 'every'} project to {corpus.to_jsonl(call['export'])}"
    is_text_enough = call["json"] is False  # masking the task of every episode takes long
    facts = {} if is_text_enough else as_json({"episodes": list(corpus.exported())})
    return Reply(text=text, facts=facts, result=corpus)


HANDLERS: dict[str, Callable[[Call], Coroutine[Any, Any, Reply]]] = {
    "preflight": _preflight,
    "delegate": _delegate,
    "batch": _batch,
    "judge": _judge,
    "draft": _draft,
    "ask": _ask,
    "wait": _wait,
    "correct": _correct,
    "amend": _amend,
    "acknowledge": _acknowledge,
    "verdict": _verdict,
    "cancel": _cancel,
    "undo": _undo,
    "compare": _compare,
    "episodes": _episodes,
}


async def carry_out(call: Call) -> Reply:
    return await HANDLERS[call.name](call)
