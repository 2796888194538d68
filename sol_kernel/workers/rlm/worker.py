"""What the lifecycle knows of a child that the RLM host starts."""

from __future__ import annotations

from pathlib import Path

from sol_kernel.base.codes import Ending
from sol_kernel.workers.protocol import Worker, WorkOrder
from sol_kernel.workers.rlm import child, host


class HostedWorker(Worker):
    confined = False
    survives_restart = True
    makes_own_calls = True
    reply_reaches_orchestrator = True

    def can_be_resumed_here(self) -> bool:
        return host.in_rlm_host()

    def is_priced(self) -> bool:
        return True  # the host reports what each call cost

    def why_unusable(self, checkout: Path) -> str | None:
        return None if host.in_rlm_host() else "this kernel is not in an RLM host"

    async def run(self, order: WorkOrder) -> Ending:
        return await child.run(order)
