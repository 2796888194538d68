"""What the lifecycle knows of a model that the kernel calls itself."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path

from sol_kernel.base import runtime
from sol_kernel.base.codes import Ending
from sol_kernel.workers.endpoints import endpoint_of
from sol_kernel.workers.protocol import Worker, WorkOrder


class BuiltinWorker(Worker):
    @property
    def takes_packages(self) -> bool:
        return self.model.tools

    def why_unusable(self, checkout: Path) -> str | None:
        endpoint = endpoint_of(self.selector, self.model)
        if not endpoint:
            return "its provider needs a base_url"
        if endpoint.key_env and not endpoint.key:
            return f"{endpoint.key_env} is not set"
        return None

    async def run(self, order: WorkOrder) -> Ending:
        # Model libraries take seconds to import, which must not stall the other episodes.
        await runtime.offload(import_module, f"{__package__}.conversation")
        from sol_kernel.workers.builtin import conversation

        return await conversation.run(order)
