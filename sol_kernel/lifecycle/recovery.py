"""Picks up after a kernel that died."""

from __future__ import annotations

import warnings
from contextlib import suppress
from pathlib import Path

from sol_kernel import runtime, sandbox
from sol_kernel.lifecycle import driver
from sol_kernel.lifecycle.station import Station
from sol_kernel.vocabulary import Refusal
from sol_kernel.workers import in_rlm_host
from sol_kernel.workspace import Views


def mend_checkout(station: Station) -> None:
    """Complete or take back a ship or an undo that was cut short. The caller holds the journal's lock."""
    if edited := station.journal.recover(lambda token: bool(station.ledger.episode_with(token))):
        warnings.warn(
            f"A ship or undo that was cut short was taken back, except in files edited since: {edited!a}", stacklevel=1
        )


def mend_if_cut_short(station: Station) -> None:
    if station.journal.pending:
        with station.journal.lock.if_free() as free:  # else a living kernel is writing
            if free:
                mend_checkout(station)


def sweep(station: Station, views: Views) -> None:
    """Remove what dead kernels left, but for work that has not been captured yet."""

    def needed(run: Path) -> bool:
        if not (summary := station.ledger.summary(run.name)) or summary.stage != "working":
            sandbox.reap(run)
            return False
        return True

    views.sweep(needed)


async def recover(station: Station) -> None:
    def tidy() -> None:
        mend_if_cut_short(station)
        sweep(station, station.views)

    await runtime.offload(tidy)
    for episode in station.ledger.open_ids("running", station.checkout):
        with suppress(Refusal):  # from a newer release, or damaged: reported when someone asks for it
            # A host's child works on without us, and only that host can say how it ended.
            if episode not in station.drives and (in_rlm_host() or not station.ledger.record(episode).unconfined):
                driver.adopt(station, episode)
