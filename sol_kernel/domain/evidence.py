"""All that a packet shows of an episode."""

from __future__ import annotations

from dataclasses import dataclass, field

from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import Outcome
from sol_kernel.base.money import Cost
from sol_kernel.domain.findings import Judgement
from sol_kernel.domain.live import Details
from sol_kernel.domain.record import Record
from sol_kernel.domain.replay import Replay
from sol_kernel.domain.task_view import TaskView

CORRECTIONS_BEFORE_RETHINK = 3


@dataclass(frozen=True, kw_only=True)
class Evidence:
    record: Record
    task_cost: Cost
    replay: Replay | None = None
    details: Details | None = None  # of work on the kernel's own code, while its episode is open
    task: TaskView = field(default_factory=TaskView)

    @property
    def judgement(self) -> Judgement:
        """Empty for an imported episode, which was never judged here."""
        return self.record.judgement or Judgement()

    @property
    def round(self) -> int:
        """The number of the latest round, counted from the start of the task."""
        return self.task.rounds_before + len(self.record.rounds)

    @property
    def verdict(self) -> Outcome | None:
        """What the kernel advises for blocked work. It never advises a ship."""
        if self.judgement.is_clean:
            return None
        if self.record.corrections >= CORRECTIONS_BEFORE_RETHINK:
            return Outcome.RETHINK
        return Outcome.FIX_FIRST


@dataclass(frozen=True, kw_only=True)
class Nodes:
    """Where on a cluster an episode's checks run, by the nodes' names."""

    running: tuple[str, ...] = ()  # admitted there, with no result yet
    finished: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class BatchRow:
    """How one task of a batch stands."""

    task: str
    evidence: Evidence | None  # None until it starts
    skipped: str | None  # why it did not start
    owns: tuple[str, ...] = ()
    nodes: Nodes = field(default_factory=Nodes)
    advice: Advice | None = None  # for one that did not start
