"""Sets a model up in a workspace of its own, to work, to review or to answer."""

from __future__ import annotations

import dataclasses
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass
from typing import Literal

from sol_kernel.base import runtime
from sol_kernel.base.fence import one_line
from sol_kernel.base.places import Places
from sol_kernel.checks.confinement import confine
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record
from sol_kernel.domain.steps import Step, StepKind
from sol_kernel.ledger.budget import LedgerMeter
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.ledger.transcripts import append_step
from sol_kernel.lifecycle.hidden_files import hidden_files
from sol_kernel.lifecycle.maskers import masker_of
from sol_kernel.sandbox.process import Sandbox
from sol_kernel.workers.protocol import Worker, WorkOrder
from sol_kernel.workspace.views import View

Role = Literal["worker", "reviewer"]


@dataclass(frozen=True, kw_only=True)
class Workshop:
    workbench: Workbench
    ledger: Ledger
    places: Places

    @asynccontextmanager
    async def order_for(
        self,
        record: Record,
        worker: Worker,
        sandbox: Sandbox,
        *,
        role: Role,
        prompt: str,
        show: Callable[[str], None] = lambda _: None,
        adopting: bool = False,
    ) -> AsyncIterator[WorkOrder]:
        """An order that holds only what any worker may have. A package is bound afterwards, or not at all."""
        terms = record.opened.terms
        reviewing = role == "reviewer"
        name = f"{record.id}-review-{len(record.reviews)}" if reviewing else record.id
        # An overlay exists only inside one sandbox. An unconfined worker has none, and a package's server has its own.
        overlay = sandbox.overlays and worker.confined and not record.opened.pin
        hidden = await runtime.offload(hidden_files, self.workbench.store, record)
        opening = self._view(record, role, hidden, overlay=overlay, adopting=adopting)

        def record_step(kind: StepKind, tool: str | None, text: str) -> None:
            if not reviewing:
                append_step(self.places, record.id, Step(round=len(record.rounds), kind=kind, tool=tool, text=text))

        async with (
            runtime.entered(opening) as view,
            runtime.entered(
                confine(self.workbench, view, record.environment, terms.sandbox, base=record.base, hidden=hidden)
            ) as sandbox_spec,
        ):
            masker = masker_of(record)
            yield WorkOrder(
                name=name,
                selector=worker.selector,
                model=worker.model,
                prompt=prompt,
                sandbox=sandbox,
                sandbox_spec=dataclasses.replace(sandbox_spec, frozen=reviewing or record.origin is Origin.QUESTION),
                memory=self.places.memory(record.id, name),
                meter=LedgerMeter(self.ledger, record, role),
                masker=masker,
                turns=terms.limits.turns,
                show=lambda text: show(one_line(masker.mask(text))),
                record_step=record_step,
                adopting=adopting,
            )

    def _view(
        self, record: Record, role: Role, hidden: Collection[str], *, overlay: bool, adopting: bool
    ) -> AbstractContextManager[View]:
        views = self.workbench.views
        if adopting and (left := views.left_by(record.id)):
            return nullcontext(left)
        episode = record.id if role == "worker" else None
        owns = record.spec.owns if role == "worker" else ()
        names = record.environment.git
        return views.open(
            record.tree, record.base, overlay=overlay, names=names, owns=owns, hidden=hidden, episode=episode
        )
