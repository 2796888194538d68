"""Removes an episode's text and files for good. Its cost and its outcome stay, and the ledger still verifies."""

from __future__ import annotations

from pathlib import Path

from sol_kernel import disk, runtime
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.ledger.record import Record
from sol_kernel.ledger.redaction import redacted
from sol_kernel.lifecycle import deciding, recovery
from sol_kernel.lifecycle.station import Station
from sol_kernel.vocabulary import Cause, Outcome, Refusal


async def forget(station: Station, episode: str) -> None:
    """Close the episode if it is open, and forget it. Repeating the call completes one that was cut short.

    Raises a Refusal while any episode of the checkout runs, since its files are not on record yet.
    """
    await recovery.recover(station)
    async with station.journal.lock.held():
        if running := station.ledger.open_ids("running", station.checkout):
            problem = f"{', '.join(running)} is still running in this checkout."
            raise Refusal(Cause.BUSY, problem, "Wait for it or cancel it, and repeat the call.")
        await runtime.offload(recovery.mend_checkout, station)
        station.ledger.records_of(station.checkout)  # refuses now if we cannot tell which files the others need
        if not station.ledger.record(episode).closed:
            await deciding.close(station, episode, Outcome.ABANDON, "forgotten")
        await runtime.offload(_erase_text, station.ledger, episode)
        await runtime.offload(_erase_files, station, episode)
        await runtime.offload(station.ledger.compact)


def _erase_text(ledger: Ledger, episode: str) -> None:
    with ledger.transaction(durable=True):
        if not ledger.record(episode).forgotten:
            replacements = {seq: redacted(event) for seq, _, event in ledger.events(episode)}
            vouching = ledger.overwrite(episode, {**replacements, **dict.fromkeys(ledger.events_of_checks(episode))})
            ledger.append(episode, vouching)


def _erase_files(station: Station, episode: str) -> None:
    disk.remove(station.memory(episode))
    station.scanner.purge(lambda: {tree for r in station.ledger.records_of(station.checkout) for tree in r.trees})
    recovery.sweep(station, station.views)
    station.views.clear()


def sharers(ledger: Ledger, record: Record) -> list[str]:
    """The episodes, not yet forgotten, that have their own copy of this one's task or work."""
    others = ledger.records_of(Path(record.checkout)) if record.checkout else []
    return [
        other.id
        for other in others
        if not other.forgotten
        and (
            other.opened.lineage.line == record.opened.lineage.line
            or any(earlier.episode == record.id for earlier in other.opened.carried)
        )
    ]
