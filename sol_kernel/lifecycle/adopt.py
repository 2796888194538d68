"""Takes over the episodes whose kernel died."""

from __future__ import annotations

from contextlib import ExitStack, suppress

from sol_kernel.base import runtime
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.origin import Origin
from sol_kernel.lifecycle import recover
from sol_kernel.lifecycle.delegation import start_round
from sol_kernel.lifecycle.services import Services
from sol_kernel.workers.kinds import worker_of


async def pick_up(services: Services) -> None:
    """Tidy up after dead kernels, and go on with the episodes that they left."""
    await runtime.offload(recover.tidy, services.journal, services.views, services.ledger)
    adopt_crashed(services)


def adopt_crashed(services: Services) -> None:
    for episode in services.ledger.open_ids("running", services.checkout):
        if episode in services.running:
            continue
        with suppress(Refusal):  # from a newer release, or damaged: reported when someone asks for it
            record = services.ledger.record(episode)
            worker = worker_of(record)
            # One that survives is still at work, and only a kernel that can reach it can say how it ends.
            if record.origin is Origin.JUDGED or worker.can_be_resumed_here() or not worker.survives_restart:
                adopt(services, episode)


def adopt(services: Services, episode: str) -> bool:
    """Take over a running episode. Returns False if another kernel has it, or it has settled."""
    lock = services.places.lock(episode)
    if not lock.acquire(wait=False):
        return False
    with ExitStack() as unless_started:
        unless_started.callback(lock.release)
        if services.ledger.record(episode).settled:
            return False
        start_round(services, episode, lock, adopted=True)
        unless_started.pop_all()
    return True
