"""Asks sol-kernel for a judgement, and writes down what its packets say."""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

import sol_kernel
from benchmarks.real_work.records import Block, Judged, Reading, Results
from benchmarks.real_work.scratch import Scratch

_PACKET_BYTES = 40_000


@dataclass(frozen=True, kw_only=True)
class Change:
    task: str
    patch: bytes
    holdout: Sequence[str] = ()
    # The files that its author would allow after reading a packet.
    to_allow: Callable[[Reading], set[str]] = lambda _: set()


def judge(scratch: Scratch, change: Change, row: Judged, results: Results) -> None:
    """Judge a change against the scratch checkout, and append `row` with its packets or its refusal."""
    try:
        row = replace(row, packets=asyncio.run(_packets(scratch, change, results.packets / row.id)))
    except sol_kernel.Refusal as refusal:
        row = replace(row, refusal=str(refusal))
    results.judged.append(row)
    seconds = sum(packet.seconds for packet in row.packets)
    codes = " ".join(block.code for block in row.blockers)
    print(f"{row.id} ({row.label}): {row.grade} {codes} {seconds:.1f} s", file=sys.stderr, flush=True)


async def _packets(scratch: Scratch, change: Change, stem: Path) -> list[Reading]:
    patch_file = scratch.folder / "change.patch"
    patch_file.write_bytes(change.patch)
    sol = sol_kernel.attach(scratch.checkout)
    started = time.monotonic()
    episode = await sol.judge(patch=patch_file, task=change.task, holdout=list(change.holdout))
    allowed: set[str] = set()
    readings = []
    while True:
        packet = await episode.wait()
        file = Path(f"{stem}.{len(readings) + 1}.txt")
        file.write_text(packet.render(_PACKET_BYTES), encoding="utf-8", errors="replace")
        readings.append(_read(packet, file, sorted(allowed), time.monotonic() - started))
        wanted = change.to_allow(readings[-1])
        if wanted <= allowed:
            break
        allowed |= wanted
        started = time.monotonic()
        await episode.amend(allow=sorted(allowed))
    if not episode.outcome:
        await episode.close("abandon")
    return readings


def _read(packet: sol_kernel.Packet, file: Path, allowed: list[str], seconds: float) -> Reading:
    judgement = packet.judgement
    return Reading(
        grade=str(packet.grade),
        blockers=[Block(code=str(f.code), subjects=list(f.subjects), note=f.note) for f in judgement.findings],
        sections={section.title: section.summary for section in judgement.sections},
        degradations=[str(degradation) for degradation in packet.degradations],
        fixed=list(judgement.tests.fixed) if judgement.tests else [],
        allowed=allowed,
        seconds=round(seconds, 2),
        packet_file=f"{file.parent.name}/{file.name}",
    )
