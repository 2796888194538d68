"""Holds an episode that awaits a decision, so that no other kernel decides it meanwhile."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sol_kernel.base import disk
from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record
from sol_kernel.ledger.episodes import Ledger

_POLL_SECONDS = 0.02
_WITH_NO_WORK = {
    Origin.DRAFT: ("a draft of tests", Advice("Pass the draft as {accept}, or draft again.")),
    Origin.QUESTION: ("a question", Advice("Ask another, or delegate a task.")),
}


class HeldEpisode:
    def __init__(self, record: Record, lock: disk.Lock) -> None:
        self.record = record
        self.lock: disk.Lock | None = lock

    def hand_over(self) -> disk.Lock:
        """The lock, which is then the caller's to release."""
        lock = self.lock
        assert lock
        self.lock = None
        return lock


@asynccontextmanager
async def undecided(places: Places, ledger: Ledger, episode: str) -> AsyncIterator[HeldEpisode]:
    """Raises a Refusal if the episode is running or closed."""
    lock = places.lock(episode)
    while not lock.acquire(wait=False):
        if not ledger.record(episode).settled:
            remedy = Advice("Wait for its packet with {wait}, or stop it with {cancel}.", episode)
            raise Refusal(RefusalCode.BUSY, f"{episode} is still running.", remedy)
        await asyncio.sleep(_POLL_SECONDS)
    held = None
    try:
        held = HeldEpisode(ledger.record(episode), lock)
        _require_undecided(held.record)
        yield held
    finally:
        if not held or held.lock:
            lock.release()


def _require_undecided(record: Record) -> None:
    if not record.origin.makes_a_change:
        what, remedy = _WITH_NO_WORK[record.origin]
        raise Refusal(RefusalCode.CLOSED, f"{record.id} is {what}, and has no work to decide on.", remedy)
    if record.closed:
        remedy = Advice("To go on from its work, delegate with {start_from_it}.", record.id)
        if record.closed.successor:
            remedy = Advice.of(f"Its successor is {record.closed.successor}.")
        raise Refusal(RefusalCode.CLOSED, f"{record.id} is closed, as {record.closed.outcome}.", remedy)
    if not record.settled:
        raise Refusal(RefusalCode.BUSY, f"{record.id} was interrupted.", "Wait for its packet first.")
