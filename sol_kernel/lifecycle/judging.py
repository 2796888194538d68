"""Computes the evidence: gates first, then the check, then the review."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from msgspec.structs import replace

from sol_kernel import runtime
from sol_kernel.evidence import gates, results
from sol_kernel.evidence.cells import cell_diff
from sol_kernel.evidence.fence import clip
from sol_kernel.evidence.findings import Finding, Judgement
from sol_kernel.ledger.record import Record
from sol_kernel.lifecycle import reviewing
from sol_kernel.lifecycle.examiner import Examiner
from sol_kernel.lifecycle.station import Station
from sol_kernel.masking import MASK, text_of
from sol_kernel.vocabulary import Block, Ending
from sol_kernel.workspace import LINK, Store


async def judge(station: Station, record: Record, examiner: Examiner, standing: Finding | None = None) -> Judgement:
    examiner = dataclasses.replace(examiner, record=record)
    judgement = await runtime.offload(_without_running, station, record)
    codes = {finding.code for finding in judgement.findings}
    if Block.CHECK_CANNOT_START in codes:
        return replace(judgement, output=(await examiner.run(record.base)).output)
    if codes & gates.STOPS_THE_CHECK:
        return judgement
    if standing:
        return replace(judgement, findings=(*judgement.findings, standing))
    if record.check:
        trial = await examiner.trial(record.tree)
        ruling, work = results.rule(trial), trial.work
        only_originals = [finding.code for finding in ruling.findings] == [Block.ORIGINALS_FAIL]
        judgement = replace(
            judgement,
            findings=(*judgement.findings, *ruling.findings),
            degradations=ruling.degradations,
            ran=True,
            status=work.status,
            seconds=work.seconds,
            tests=ruling.tests,
            proven=ruling.proven,
            output=trial.originals.output if only_originals and trial.originals else work.output,
            from_originals=only_originals,
            masked=judgement.masked or work.masked,
        )
    if record.opened.terms.reviewer and not judgement.findings:
        review = await reviewing.review(station, record, examiner.jail, judgement.patch)
        judgement = replace(judgement, review=review, degradations=judgement.degradations | review.degradations)
    return judgement


def _without_running(station: Station, record: Record) -> Judgement:
    store, terms, masker = station.store, record.opened.terms, station.masker(record)
    changes = list(store.changes(record.base, record.tree))

    def edits() -> Iterator[gates.Edit]:  # one file in memory at a time
        return (gates.Edit(path, *(store.read(e.oid) if e else None for e in (old, new))) for path, old, new in changes)

    found = station.checker.trace(record.check.argv, record.base) if record.check else None
    findings = [*_of_the_round(record), *gates.gate(edits(), record.spec, found, terms.protect, masker)]
    if links := [path for path, _, new in changes if new and new.mode == LINK and _escapes(store, record.tree, path)]:
        findings.append(Finding(Block.LINK_ESCAPES, tuple(links)))
    patch = store.patch(record.base, record.tree)
    text = masker.mask(text_of(patch.text))
    if patch.cut:
        text = f"{text[:-4096]}\n[... the diff is cut at {len(patch.text) >> 20} MiB; the change itself is whole ...]\n"
    return Judgement(
        tuple(replace(f, subjects=tuple(map(masker.mask, f.subjects))) for f in findings),
        files=tuple(masker.mask(change.path) for change in changes),
        patch=text,
        cells={
            masker.mask(path): masker.mask(
                cell_diff(store.contents(record.base, path), store.contents(record.tree, path))
            )
            for path in [change.path for change in changes if change.path.endswith(".ipynb")][:20]
        },
        since_last=clip(masker.mask(text_of(store.patch(_previous_tree(record), record.tree).text)), 100_000),
        signals=gates.signals(edits(), patch.lines, terms.tests),
        masked=MASK in text or bool(record.worked and MASK in record.worked.reply.text),
    )


def _previous_tree(record: Record) -> str:
    if len(record.rounds) > 1 and (worked := record.rounds[-2].worked):
        return worked.capture.tree
    return record.opened.start if record.opened.carried else record.tree


def _of_the_round(record: Record) -> Iterator[Finding]:
    assert record.worked
    reply, capture, opened = record.worked.reply, record.worked.capture, record.opened
    if reply.ending is Ending.CHECK_CANNOT_START:
        yield Finding(Block.CHECK_CANNOT_START)
    elif reply.ending is not Ending.FINISHED:
        yield Finding(Block.WORKER_UNFINISHED, note=reply.ending)
    elif opened.pin and opened.pin.first_tool and opened.pin.first_tool not in record.tools_called:
        yield Finding(Block.FIRST_TOOL, note=opened.pin.first_tool)
    # Its work stays in the tree through later rounds.
    if others := [r.worked.reply.served or "" for r in record.rounds if r.worked and r.worked.reply.wrong_model]:
        yield Finding(Block.WRONG_MODEL, tuple(others))
    if record.worked.strays:
        yield Finding(Block.INTEGRITY, record.worked.strays)
    if capture.too_large:
        yield Finding(Block.TOO_LARGE, note=capture.too_large)
    elif record.tree == record.base or (opened.must_differ and record.tree == opened.start):
        yield Finding(Block.EMPTY_CHANGE)


def _escapes(store: Store, tree: str, link: str) -> bool:
    def target_of(path: str) -> bytes | None:
        entry = store.lookup(tree, path)
        return store.read(entry.oid) if entry and entry.mode == LINK else None

    return gates.escapes(link, target_of, lambda path: store.lookup(tree, path) is not None)
