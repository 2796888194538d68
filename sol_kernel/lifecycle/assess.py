"""Hands an episode's work to the judge, with what only the episode knows: how its round went."""

from __future__ import annotations

import asyncio
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import TypeGuard

from msgspec.structs import replace

from sol_kernel.base import globs, runtime
from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import Blocker, Ending, RefusalCode
from sol_kernel.base.fence import clip
from sol_kernel.base.masking import Masker, text_of
from sol_kernel.base.refusal import Refusal
from sol_kernel.base.secret_rules.hit import MASK
from sol_kernel.checks.admission import Reuse
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.checks.local_runners import local_runners
from sol_kernel.domain import events as ev
from sol_kernel.domain.findings import Finding, Judgement
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record
from sol_kernel.judge.candidate import Candidate, JudgingTerms
from sol_kernel.judge.description import describe_change
from sol_kernel.judge.gates import STOPS_THE_CHECK
from sol_kernel.judge.judging import judge
from sol_kernel.lifecycle import set_up
from sol_kernel.lifecycle.first_failure import FailureWatch
from sol_kernel.lifecycle.live.checking import live_check_of
from sol_kernel.lifecycle.maskers import masker_of
from sol_kernel.lifecycle.preflight import checks_to_run
from sol_kernel.lifecycle.review import review_change
from sol_kernel.lifecycle.rules_verdict import held_to_the_rules
from sol_kernel.lifecycle.workshop import Workshop
from sol_kernel.sandbox.process import Sandbox
from sol_kernel.workspace.store import Store

_HOW_TO_JUDGE_COMMITS = Advice("If the work is committed, judge it with a {base} from before it. Abandon this one.")
_LONGEST_DIFF_SINCE_LAST = 100_000
_AFTER_A_LIMIT = Advice("{Correct_it}, or raise that limit and use {start_from}.")
_LONGEST_ERROR = 1000


async def assess(
    workshop: Workshop,
    record: Record,
    sandbox: Sandbox,
    cancelled: asyncio.Task[Ending],
    note_failure: Callable[[str], None],
) -> Judgement:
    """The judgement of the latest round, with a review if it is clean. A cancellation cuts it short.

    `note_failure` hears of the first test that the work fails, as soon as it does.
    """
    store = workshop.workbench.store
    known = list(_findings_of_the_round(record))
    candidate = dataclasses.replace(_candidate(store, record), live=live_check_of(workshop, record, sandbox))
    watch = FailureWatch(candidate=candidate, previous_tree=record.previous_tree, tell=note_failure)
    runners = [dataclasses.replace(run, watch=watch) for run in runners_of_round(workshop, record, sandbox)]

    async def in_full() -> Judgement:
        judgement = await _judge(candidate, record, runners, known)
        judgement = await set_up.explained(judgement, record, runners, masker_of(record))
        judgement = await held_to_the_rules(workshop, record, judgement)
        if not record.opened.terms.reviewer or not judgement.is_clean:
            return judgement
        findings = await review_change(workshop, record, sandbox, judgement.patch)
        return replace(judgement, review=findings, degradations=judgement.degradations | findings.degradations)

    judging = runtime.spawn(in_full())
    await asyncio.wait([judging, cancelled], return_when=asyncio.FIRST_COMPLETED)
    if judging.done():
        return judging.result()
    await runtime.stop(judging)
    if not any(finding.code in STOPS_THE_CHECK for finding in known):
        known.append(Finding(code=Blocker.CHECK_STOPPED, note="cancelled"))
    return await _judge(candidate, record, runners, known)


def is_the_cluster_down(error: Exception) -> TypeGuard[Refusal]:
    return isinstance(error, Refusal) and error.code is RefusalCode.CLUSTER_UNAVAILABLE


async def failed_judgement(store: Store, record: Record, error: Exception) -> Judgement:
    """The judgement of work that could not be judged: a blocker, with the diff if that much can be had."""
    terms = judging_terms(record)
    message = clip(terms.masker.mask(str(error)), _LONGEST_ERROR)  # it may quote model text
    failure = Finding(code=Blocker.JUDGING_FAILED, subjects=(message,), note=type(error).__name__)
    if is_the_cluster_down(error):
        failure = Finding(code=Blocker.CLUSTER_UNAVAILABLE, subjects=(terms.masker.mask(error.problem),))
    try:
        return await runtime.offload(describe_change, _candidate(store, record), terms, [failure])
    except Exception:
        runtime.log.exception("The change of %s could not be described.", record.id)
        return Judgement(findings=(failure,))


def judging_terms(record: Record) -> JudgingTerms:
    terms = record.opened.terms
    return JudgingTerms(protect=terms.protect, tests=terms.tests, masker=masker_of(record))


def runners_of_round(workshop: Workshop, record: Record, sandbox: Sandbox) -> list[CheckRunner]:
    """One for each check. With no check, there is one that serves only for acceptance tests and analyses."""
    # A failure holds for the round in which it ran. A timeout or a crash holds only until the next amendment.
    reuse = Reuse(
        failures_after=workshop.ledger.last_seq(record.id, ev.Began),
        accidents_after=workshop.ledger.last_seq(record.id, ev.Began, ev.Amended),
    )
    return local_runners(
        workshop.workbench,
        sandbox,
        checks=checks_to_run(record.checks, needs_python=True),
        base=record.base,
        base_is_the_users=record.opened.snapshot.is_of_the_checkout,
        environment=record.environment,
        settings=record.opened.terms.sandbox,
        masker=masker_of(record),
        episode=record.id,
        reuse=reuse,
        apart=record.file_kept_from_checks,
    )


def _candidate(store: Store, record: Record) -> Candidate:
    spec = replace(record.spec, owns=(*record.spec.owns, *_carried_as_they_were(store, record)))
    return Candidate(base=record.base, tree=record.tree, spec=spec, store=store)


def _carried_as_they_were(store: Store, record: Record) -> Iterator[str]:
    """The files of a judged change that the worker started from and left alone. It need not own those."""
    for earlier in record.opened.carried:
        if not earlier.had_no_owner:
            continue
        for path, _, _ in store.changes(earlier.base, earlier.tree):
            is_untouched = store.lookup(record.tree, path) == store.lookup(record.opened.start, path)
            if is_untouched and not globs.is_glob(path):
                yield path


async def _judge(
    candidate: Candidate, record: Record, runners: Sequence[CheckRunner], known: Sequence[Finding]
) -> Judgement:
    terms = judging_terms(record)
    judgement = await judge(candidate, terms, runners, known)
    return replace(
        judgement,
        since_last=await runtime.offload(_diff_since_last_round, candidate.store, record, terms.masker),
        masked=judgement.masked or (record.worked is not None and MASK in record.worked.reply.text),
    )


def _diff_since_last_round(store: Store, record: Record, masker: Masker) -> str:
    previous = record.previous_tree
    if not previous:
        return ""
    diff = text_of(store.patch(previous, record.tree).text)
    return clip(masker.mask(diff), _LONGEST_DIFF_SINCE_LAST)


def _findings_of_the_round(record: Record) -> Iterator[Finding]:
    assert record.worked
    yield from findings_of_the_worker(record)
    is_empty = record.tree == record.base or record.left_its_task_undone
    if record.worked.capture.too_large:
        yield Finding(code=Blocker.TOO_LARGE, note=record.worked.capture.too_large)
    elif is_empty and record.ending not in (Ending.DECLINED, *set_up.STOPS):
        advice = _HOW_TO_JUDGE_COMMITS if record.origin is Origin.JUDGED else None
        yield Finding(code=Blocker.EMPTY_CHANGE, advice=advice)


def findings_of_the_worker(record: Record) -> Iterator[Finding]:
    """What stands against the way in which the work was made, whatever the work is."""
    assert record.worked
    ending = record.worked.reply.ending
    opened = record.opened
    if ending in set_up.STOPS:
        yield Finding(code=set_up.STOPS[ending])
    elif ending is Ending.DECLINED:
        yield Finding(code=Blocker.WORKER_DECLINED)
    elif limit := record.worked.reply.limit:
        yield Finding(code=Blocker.WORKER_UNFINISHED, note=f"it passed the {limit}", advice=_AFTER_A_LIMIT)
    elif ending is not Ending.FINISHED:
        yield Finding(code=Blocker.WORKER_UNFINISHED, note=ending)
    elif opened.pin and opened.pin.first_tool and opened.pin.first_tool not in record.tools_called:
        yield Finding(code=Blocker.FIRST_TOOL, note=opened.pin.first_tool)

    # Another model's work stays in the tree through later rounds.
    replies = [round_.worked.reply for round_ in record.rounds if round_.worked]
    other_models = tuple(reply.served or "" for reply in replies if reply.wrong_model)
    if other_models:
        yield Finding(code=Blocker.WRONG_MODEL, subjects=other_models)
    if record.outside_changes:
        yield Finding(code=Blocker.INTEGRITY, subjects=record.outside_changes)
