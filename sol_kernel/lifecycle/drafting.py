"""Takes the tests that a model drafted, and runs them on the base. It stands where judging does in other episodes."""

from __future__ import annotations

import asyncio

from msgspec.structs import replace

from sol_kernel.base import runtime
from sol_kernel.base.code_blocks import code_blocks
from sol_kernel.base.codes import Ending
from sol_kernel.base.excerpts import clip_output
from sol_kernel.base.fence import clip
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain import events as ev
from sol_kernel.domain.acceptance import cleaned
from sol_kernel.domain.filekinds import is_test_module
from sol_kernel.domain.findings import Judgement
from sol_kernel.domain.record import Record
from sol_kernel.judge.acceptance_runs import run_acceptance
from sol_kernel.judge.roles import nearest
from sol_kernel.lifecycle.assess import findings_of_the_worker, runners_of_round
from sol_kernel.lifecycle.draft_prompt import DRAFT_FILE
from sol_kernel.lifecycle.maskers import masker_of
from sol_kernel.lifecycle.workshop import Workshop
from sol_kernel.sandbox.process import Sandbox
from sol_kernel.workspace.store import Store

LONGEST_DRAFT = 20_000  # characters
_LONGEST_OUTPUT = 6000


async def examine(workshop: Workshop, record: Record, sandbox: Sandbox, cancelled: asyncio.Task[Ending]) -> Judgement:
    """Record the draft, with how it fares on the base. The judgement says only how the model's round went."""
    if not record.drafted:
        drafted = await runtime.offload(_draft_of, workshop.workbench.store, record)
        if drafted.is_usable and not record.cancelling:
            drafted = await _tried_on_the_base(workshop, record, sandbox, drafted, cancelled)
        workshop.ledger.append(record.id, drafted)
    return Judgement(findings=tuple(findings_of_the_worker(record)))


async def _tried_on_the_base(
    workshop: Workshop, record: Record, sandbox: Sandbox, drafted: ev.Drafted, cancelled: asyncio.Task[Ending]
) -> ev.Drafted:
    """The draft is paid for, so it is kept even if this run fails or is cancelled."""
    run = nearest(runners_of_round(workshop, record, sandbox), record.spec.owns)
    trying = runtime.spawn(run_acceptance(run, record.base, drafted.source))
    await asyncio.wait([trying, cancelled], return_when=asyncio.FIRST_COMPLETED)
    if not trying.done():
        await runtime.stop(trying)
        return drafted
    if error := trying.exception():
        runtime.log.error("The draft of %s could not be run.", record.id, exc_info=error)
        return replace(drafted, output=masker_of(record).mask(f"{type(error).__name__}: {error}"))
    tried = trying.result()
    output = clip_output(tried.output, _LONGEST_OUTPUT)
    return replace(drafted, verdicts=tried.verdicts, errors=tried.errors, output=output)


def _draft_of(store: Store, record: Record) -> ev.Drafted:
    """The file that the model wrote. Without one, the last usable code block of its last words."""
    assert record.worked
    if written := _written_file(store, record):
        return _checked(masker_of(record).mask(written))
    words = record.worked.reply.text
    blocks = [_checked(words[block]) for block in code_blocks(words)]
    usable = [block for block in blocks if block.is_usable]
    return (usable or blocks or [ev.Drafted()])[-1]


def _written_file(store: Store, record: Record) -> str:
    """The named file or, from a model that chose its own name, the only new test file. Empty if there is neither."""
    added = [change.path for change in store.changes(record.base, record.tree) if not change.old]
    new_tests = [path for path in added if path.endswith(".py") and is_test_module(path)]
    if store.lookup(record.tree, DRAFT_FILE) != store.lookup(record.base, DRAFT_FILE):
        new_tests = [DRAFT_FILE]
    if len(new_tests) != 1:
        return ""
    return store.text(record.tree, new_tests[0])


def _checked(source: str) -> ev.Drafted:
    if len(source) > LONGEST_DRAFT:
        flaw = f"It has {len(source):,} characters, over the limit of {LONGEST_DRAFT:,}."
        return ev.Drafted(source=clip(source, LONGEST_DRAFT), flaw=flaw)
    try:
        return ev.Drafted(source=cleaned(source))
    except Refusal as refusal:
        return ev.Drafted(source=source, flaw=refusal.problem)
