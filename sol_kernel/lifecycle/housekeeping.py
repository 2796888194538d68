"""Frees disk space, and examines the installation."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path

from sol_kernel import disk
from sol_kernel.checks import Job, Result
from sol_kernel.evidence.fence import clip, harmless, one_line
from sol_kernel.evidence.results import cannot_start
from sol_kernel.evidence.testids import names
from sol_kernel.lifecycle import recovery
from sol_kernel.lifecycle.preflight import Report
from sol_kernel.lifecycle.station import Station
from sol_kernel.masking import Masker
from sol_kernel.spec import Spec
from sol_kernel.vocabulary import Cause, Refusal
from sol_kernel.workspace import Views


def size_of(folder: Path) -> int:
    total = 0
    for parent, _, files in os.walk(folder):
        for name in files:
            with suppress(OSError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total


def collect(station: Station, keep_bytes: int) -> int:
    """Shrink the cache toward a size, sparing what is in use or undecided. Returns the bytes freed."""
    cache, ledger = station.places.cache, station.ledger
    before = size_of(cache)
    open_ids = {*ledger.open_ids("running"), *ledger.open_ids("undecided")}
    for folder in sorted(disk.children(cache / "checkouts"), key=os.path.getmtime):
        views = Views(station.store, folder)
        recovery.sweep(station, views)
        if size_of(cache) > keep_bytes:
            views.clear()
    with suppress(Refusal):  # an episode that this release cannot read may need any of them
        needed = {digest for episode in open_ids for digest in ledger.record(episode).environment.snapshots.values()}
        station.copies.evict(keep_bytes - size_of(cache / "checkouts"), needed)
    for memory in disk.children(station.memory("")):
        if (summary := ledger.summary(memory.name)) and summary.stage == "closed":
            disk.remove(memory)
    return max(0, before - size_of(cache))


async def baseline_notes(station: Station, report: Report) -> list[str]:
    """Run each check on the checkout as it is, and say which tests already fail."""
    notes, tree = [], report.snapshot.tree
    for name, (check, environment) in report.checks.items():
        if check:
            job = Job(
                tree, tree, check.argv, check.timeout, check.report, environment, report.sandbox, report.config.sandbox
            )
            result = await station.checker.run(job, report.jail, Masker(), f"doctor-{os.urandom(4).hex()}", shared=True)
            if cannot_start(result, Spec("", ())):
                problem = f"The check {name} in sol.toml cannot start: {one_line(result.output[-300:], 400)}"
                raise Refusal(Cause.CHECK_CANNOT_START, problem, "Install its runner, or mend argv.")
            notes.append(f"check {name}: {_state(result, check.known_failures)}")
    return notes


def _state(result: Result, known: tuple[str, ...]) -> str:
    if not result.tests:
        how = f"stopped at the {result.stopped}" if result.stopped else f"exit status {result.status}"
        return f"{how}; no test report" + (
            f"\n{harmless(clip(result.output, 1000, tail=1))}" if result.status != 0 else ""
        )
    failing = [
        t for t, status in result.tests.items() if status.failing and not any(names(t, pattern) for pattern in known)
    ]
    if not failing:
        return f"{len(result.tests)} tests, and no unknown failure"
    rows = "".join(f"  {json.dumps(test)},\n" for test in failing[:200])
    advice = f"If they always do, add this to the check in sol.toml:\nknown_failures = [\n{rows}]"
    return f"{len(failing)} of {len(result.tests)} tests fail. {advice}"
