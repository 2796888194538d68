"""The kernels that this process keeps for one checkout: at most one for each side of an episode."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from sol_kernel.base import runtime
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.domain.record import Record
from sol_kernel.domain.tried import CellRun, Side
from sol_kernel.lifecycle.trying.session import EPISODE_CLOSED, EPISODE_FORGOTTEN, Session
from sol_kernel.lifecycle.workshop import Workshop

MOST_KERNELS = 6


class Sessions:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        self._sessions: dict[tuple[str, Side], Session] = {}  # one that has ended stays, to tell the next run why
        self._turns: defaultdict[tuple[str, Side], asyncio.Lock] = defaultdict(asyncio.Lock)

    async def run(
        self, episode: str, side: Side, code: str, variables: Mapping[str, Any], interrupt: asyncio.Event
    ) -> CellRun:
        """Run a cell, after those that were asked for before it. Setting `interrupt` stops it.

        Raises a Refusal if the episode is running, or has no files.
        """
        key = (episode, side)
        async with self._turns[key]:
            record = self._workshop.ledger.record(episode)
            _require_triable(record)
            notes = []
            session = self._sessions.get(key)
            if session and (session.why_ended or not session.fits(record)):
                await session.end(_why_it_does_not_fit(record, session))
                if not session.is_new:
                    notes.append(f"The last kernel has ended, and its variables are gone: {session.why_ended}.")
                session = None
            if not session:
                await self._make_room()
                session = Session(self._workshop, record, side)
                self._sessions[key] = session
            if record.closed and record.closed.successor:
                notes.append(f"This episode is closed. The work went on in {record.closed.successor}.")
            run = await session.run(record, code, variables, interrupt)
            return replace(run, notes=(*notes, *run.notes))

    async def _make_room(self) -> None:
        living = [session for session in self._sessions.values() if not session.why_ended]
        idle = [session for session in living if not session.is_busy]
        if len(living) >= MOST_KERNELS and idle:
            oldest = min(idle, key=lambda session: session.last_used)
            await oldest.end(f"only {MOST_KERNELS} kernels are kept at once")

    async def end_for_close(self, episode: str) -> None:
        """Returns once the episode's kernels are gone. A cell that is running says why it was cut short."""
        await self._end(EPISODE_CLOSED, episode)

    async def end_for_forget(self, episode: str) -> None:
        await self._end(EPISODE_FORGOTTEN, episode)

    def end_all(self) -> None:
        """Call it from any thread. It waits until they are gone, unless that would hold up the loop that ends them."""
        if not self._sessions:
            return
        ending = runtime.submit(self._end("sol.close() was called"))
        with suppress(RuntimeError):  # this thread runs no loop
            if asyncio.get_running_loop() is runtime.loop():
                return
        runtime.wait_for(ending)

    async def _end(self, why: str, episode: str | None = None) -> None:
        ending = [session for session in self._sessions.values() if episode in (None, session.record.id)]
        await asyncio.gather(*(session.end(why) for session in ending))


def _require_triable(record: Record) -> None:
    if record.forgotten:
        raise Refusal(RefusalCode.FORGOTTEN, f"{record.id} was forgotten, with its files.", "Delegate the task again.")
    if record.imported:
        raise bad_input(f"{record.id} was imported, and has no files.", "Try an episode that ran here.")
    if not record.settled:
        raise Refusal(RefusalCode.BUSY, f"{record.id} is still running.", "Wait for its packet, or cancel it.")


def _why_it_does_not_fit(record: Record, session: Session) -> str:
    if record.environment != session.record.environment:
        return "the episode's dependencies have changed"
    return f"round {len(record.rounds)} has changed the work"
