"""What the lifecycle knows of a coding agent."""

from __future__ import annotations

import os
from importlib import import_module
from pathlib import Path

from sol_kernel.base import runtime
from sol_kernel.base.codes import Ending
from sol_kernel.base.masking import text_of
from sol_kernel.base.secret_rules.settings import assigned_secrets
from sol_kernel.workers.acp.access import NoAccess, access_for
from sol_kernel.workers.acp.profiles import login_of, profile_of
from sol_kernel.workers.command import why_not_found
from sol_kernel.workers.protocol import Worker, WorkOrder


class AgentWorker(Worker):
    makes_own_calls = True

    @property
    def takes_packages(self) -> bool:
        return self.model.tools

    @property
    def litter(self) -> tuple[str, ...]:
        return profile_of(self.model).litter

    def secrets(self) -> list[str]:
        login = login_of(self.model)
        in_login = assigned_secrets(text_of(login.read_bytes())) if login else []
        token = os.environ.get(profile_of(self.model).token_variable or "", "").strip()
        return [*super().secrets(), *in_login, token]

    def why_unusable(self, checkout: Path) -> str | None:
        model = self.model
        argv = model.argv or profile_of(model).argv
        if missing := why_not_found(argv[0], checkout):
            return missing
        return self.why_no_access(round_seconds=0)

    def why_no_access(self, *, round_seconds: float) -> str | None:
        """What keeps it from reaching its model for a round of this length, if anything."""
        try:
            access_for(self.selector, self.model, round_seconds=round_seconds)
        except NoAccess as error:
            return str(error)
        return None

    async def run(self, order: WorkOrder) -> Ending:
        # The protocol's library is slow to import, which must not stall the other episodes.
        await runtime.offload(import_module, f"{__package__}.session")
        from sol_kernel.workers.acp import session

        return await session.run(order)
