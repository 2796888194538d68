"""What is asked of a new episode."""

from __future__ import annotations

from dataclasses import dataclass, field

from msgspec.structs import replace

from sol_kernel.domain import events as ev
from sol_kernel.domain.config import Budgets, Config
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.pin import Pin
from sol_kernel.domain.record import Record
from sol_kernel.domain.rules import RuleMark
from sol_kernel.domain.spec import Spec
from sol_kernel.live.inputs import Inputs


@dataclass(frozen=True, kw_only=True)
class Request:
    spec: Spec
    origin: Origin = Origin.DELEGATED
    key: str | None = None  # finds the episode again, for a replay
    lineage: ev.Lineage = field(default_factory=ev.Lineage)
    starts: tuple[Record, ...] = ()  # work to build on, beside the spec's `start_from`
    began: ev.Began = field(default_factory=ev.Began)  # with the correction, if this episode is one
    pin: Pin | None = None  # of the task, which never resolves its agent twice
    supersedes: str | None = None  # an episode that closes as this one opens
    failed: tuple[str, ...] = ()  # models that have failed the task
    spent: tuple[float | None, ...] = ()  # what each of those cost
    avoid: tuple[str, ...] = ()  # models that are racing or unavailable, which is not failing
    may_escalate: bool = False
    batch_budget: float | None = None
    inputs: Inputs | None = None  # of work on the kernel's own code
    consented: tuple[RuleMark, ...] = ()  # rules that were already asked about this task

    def budgets(self, config: Config) -> Budgets:
        """The operator's budgets, with those that this request sets in their place."""
        task = self.spec.budget or config.budget.task
        batch = self.batch_budget or config.budget.batch
        return replace(config.budget, task=task, batch=batch)
