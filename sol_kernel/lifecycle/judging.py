"""Computes the evidence: gates first, then the check, then the review."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator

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
from sol_kernel.masking import MASK, Masker, text_of
from sol_kernel.vocabulary import Block, Ending
from sol_kernel.workspace import LINK, Store


async def judge(station: Station, record: Record, examiner: Examiner, standing: Finding | None = None) -> Judgement:
    examiner = dataclasses.replace(examiner, record=record)
    findings = await runtime.offload(_gates, station, record)
    codes = {finding.code for finding in findings}
    describing = runtime.spawn(runtime.offload(_describe, station, record, findings))
    if Block.CHECK_CANNOT_START in codes:
        return replace(await describing, output=(await examiner.run(record.base)).output)
    if codes & gates.STOPS_THE_CHECK:
        return await describing
    if standing:
        return replace(await describing, findings=(*findings, standing))
    trial = await examiner.trial(record.tree) if record.check else None
    judgement = _with_ruling(await describing, trial, station.masker(record)) if trial else await describing
    if record.opened.terms.reviewer and not judgement.findings:
        review = await reviewing.review(station, record, examiner.jail, judgement.patch)
        judgement = replace(judgement, review=review, degradations=judgement.degradations | review.degradations)
    return judgement


async def failure(station: Station, record: Record, error: Exception) -> Judgement:
    """The judgement of work that could not be judged: a blocker, with the diff if that much can be had."""
    message = clip(station.masker(record).mask(str(error)), 1000)  # it may quote model text
    findings = (Finding(Block.JUDGING_FAILED, (message,), type(error).__name__),)
    try:
        return await runtime.offload(_describe, station, record, findings)
    except Exception:
        runtime.log.exception("The change of %s could not be described.", record.id)
        return Judgement(findings)


def _masked(findings: Iterable[Finding], masker: Masker) -> tuple[Finding, ...]:
    return tuple(replace(finding, subjects=tuple(map(masker.mask, finding.subjects))) for finding in findings)


def _with_ruling(judgement: Judgement, trial: results.Trial, masker: Masker) -> Judgement:
    ruling, work = results.rule(trial), trial.work
    only_originals = [finding.code for finding in ruling.findings] == [Block.ORIGINALS_FAIL]
    return replace(
        judgement,
        findings=(*judgement.findings, *_masked(ruling.findings, masker)),
        degradations=ruling.degradations,
        ran=True,
        status=work.status,
        seconds=work.seconds,
        tests=ruling.tests,
        proven=ruling.proven,
        output=((trial.originals if only_originals else trial.onward if ruling.findings else None) or work).output,
        from_originals=only_originals,
        masked=judgement.masked or work.masked,
    )


def _edits(store: Store, record: Record) -> Iterator[gates.Edit]:
    """One file in memory at a time."""
    for path, old, new in store.changes(record.base, record.tree):
        yield gates.Edit(path, *(store.read(entry.oid) if entry else None for entry in (old, new)))


def _gates(station: Station, record: Record) -> tuple[Finding, ...]:
    store, masker = station.store, station.masker(record)
    found = station.checker.trace(record.check.argv, record.base) if record.check else None
    findings = [*_of_the_round(record)]
    findings += gates.gate(_edits(store, record), record.spec, found, record.opened.terms.protect, masker)
    links = (path for path, _, new in store.changes(record.base, record.tree) if new and new.mode == LINK)
    if escaping := tuple(link for link in links if _escapes(store, record.tree, link)):
        findings.append(Finding(Block.LINK_ESCAPES, escaping))
    return _masked(findings, masker)


def _describe(station: Station, record: Record, findings: tuple[Finding, ...]) -> Judgement:
    store, masker = station.store, station.masker(record)
    paths = [change.path for change in store.changes(record.base, record.tree)]
    patch = store.patch(record.base, record.tree)
    text = masker.mask(text_of(patch.text))
    if patch.cut:
        text = f"{text[:-4096]}\n[... the diff is cut at {len(patch.text) >> 20} MiB; the change itself is whole ...]\n"
    return Judgement(
        findings,
        files=tuple(map(masker.mask, paths)),
        patch=text,
        cells={
            masker.mask(path): masker.mask(cell_diff(*(store.contents(t, path) for t in (record.base, record.tree))))
            for path in [path for path in paths if path.endswith(".ipynb")][:20]
        },
        since_last=clip(masker.mask(text_of(store.patch(_previous_tree(record), record.tree).text)), 100_000),
        signals=gates.signals(_edits(store, record), patch.lines, record.opened.terms.tests),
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
