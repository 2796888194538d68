"""Waits for an episode's round to end."""

from __future__ import annotations

import asyncio

from sol_kernel.domain.record import Record
from sol_kernel.lifecycle.adopt import adopt
from sol_kernel.lifecycle.services import Services

_OTHER_KERNEL_POLL_SECONDS = 0.1


async def settled(services: Services, episode: str) -> Record:
    """Wait for the round to be judged, by whichever kernel, and return the episode as it then stands."""
    while True:
        if running := services.running.get(episode):
            await asyncio.shield(running.task)
            continue
        record = services.ledger.record(episode)
        if record.settled:
            return record
        if not adopt(services, episode):
            await asyncio.sleep(_OTHER_KERNEL_POLL_SECONDS)
