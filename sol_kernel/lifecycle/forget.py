"""Removes an episode's text and files for good. Its cost and its outcome stay, and the ledger still verifies."""

from __future__ import annotations

from pathlib import Path

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import Outcome, RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.record import Record
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.ledger.redaction import redacted
from sol_kernel.ledger.transcripts import erase_steps
from sol_kernel.lifecycle import decide
from sol_kernel.lifecycle.adopt import pick_up
from sol_kernel.lifecycle.recover import recover_write, sweep
from sol_kernel.lifecycle.services import Services


async def forget(services: Services, episode: str) -> None:
    """Close the episode if it is open, and forget it. Repeating the call completes one that was cut short.

    Raises a Refusal while any episode of the checkout runs, since its files are not on record yet.
    """
    await pick_up(services)
    async with services.journal.lock.held():
        if running := services.ledger.open_ids("running", services.checkout):
            problem = f"{', '.join(running)} is still running in this checkout."
            raise Refusal(RefusalCode.BUSY, problem, "Wait for it or cancel it, and repeat the call.")
        await runtime.offload(recover_write, services.journal, services.ledger)
        services.ledger.records_of(services.checkout)  # refuses now if we cannot tell which files the others need
        if not services.ledger.record(episode).closed:
            await decide.close(services, episode, Outcome.ABANDON, "forgotten")
        await runtime.offload(_erase_text, services.ledger, episode)
        await services.tries.end_for_forget(episode)
        await runtime.offload(_erase_files, services, episode)
        await runtime.offload(services.ledger.compact)


def _erase_text(ledger: Ledger, episode: str) -> None:
    with ledger.transaction(durable=True):
        record = ledger.record(episode)
        if not record.forgotten:
            replacements = {seq: redacted(event, record.spec) for seq, _, event in ledger.events(episode)}
            of_runs = [*ledger.events_of_checks(episode), *ledger.events_of_trials(record.trees)]
            vouching = ledger.overwrite({**replacements, **dict.fromkeys(of_runs)})
            ledger.append(episode, vouching)


def _erase_files(services: Services, episode: str) -> None:
    disk.remove(services.places.memory(episode))
    erase_steps(services.places, episode)
    services.scanner.purge(lambda: {tree for r in services.ledger.records_of(services.checkout) for tree in r.trees})
    sweep(services.views, services.ledger)
    services.views.clear()


async def forget_on_the_cluster(services: Services) -> set[str]:
    """Have each node delete the checkout's files. Returns the names of those that did."""
    chosen = services.workbench.cluster.current()
    if not chosen:
        return set()
    from sol_kernel.checks.cluster.forgetting import forget_on_nodes

    return await forget_on_nodes(chosen, services.checkout)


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
