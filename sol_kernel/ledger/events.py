"""The events of an episode. Those of checks and dependencies are declared beside their code."""

from __future__ import annotations

from typing import Any, Literal

from sol_kernel.checks import Environment
from sol_kernel.config import Budgets, Check, Confinement, Limits, Model, Value
from sol_kernel.evidence.findings import Judgement, Review
from sol_kernel.ledger.log import Event, Forgotten
from sol_kernel.packages import Pin
from sol_kernel.routing.rules import Decision
from sol_kernel.spec import Spec
from sol_kernel.vocabulary import Degradation, Outcome
from sol_kernel.workers import Reply, Usage
from sol_kernel.workspace import Attributes, Capture, Snapshot, Standing

LIFECYCLE = 2  # raise it when the order or the meaning of the durable steps changes

Link = Literal["start-from", "correction", "escalation", "race"]


class Carried(Value, frozen=True):
    """Earlier work, not shipped at the time, that an episode's starting tree includes."""

    episode: str
    base: str
    tree: str


class Lineage(Value, frozen=True):
    line: str = ""  # the first episode of this task; the task's budget covers the whole line
    parent: str | None = None
    link: Link | None = None
    corrections: int = 0  # along the line, before this episode
    batch: str | None = None


class Terms(Value, frozen=True):
    """The settings that an episode keeps from its opening."""

    model: Model
    check: Check | None = None
    protect: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    reviewer: tuple[str, Model] | None = None
    sandbox: Confinement = Confinement()
    limits: Limits = Limits()
    budget: Budgets = Budgets()


class Opened(Event, frozen=True):
    lifecycle: int
    checkout: str
    spec: Spec
    decision: Decision
    terms: Terms
    snapshot: Snapshot
    start: str  # the snapshot's tree, with the carried work
    environment: Environment
    lineage: Lineage
    surviving: int
    carried: tuple[Carried, ...] = ()
    must_differ: bool = False  # from `start`, and not only from the snapshot
    pin: Pin | None = None
    degradations: dict[Degradation, str] = {}
    commit: str | None = None  # the checkout's HEAD


class Began(Event, frozen=True):
    correction: str | None = None
    feedback: str = ""


class Spent(Event, frozen=True):
    usage: Usage
    role: Literal["worker", "reviewer"] = "worker"
    ref: str | None = None  # lets a resumed worker count a call once


class Worked(Event, frozen=True):
    reply: Reply
    capture: Capture
    seconds: float | None
    strays: tuple[str, ...] = ()


class Prepared(Event, frozen=True):
    environment: Environment


class Watched(Event, frozen=True):
    """How things stood outside the workspace as an unconfined worker began."""

    tree: str
    marks: dict[str, str]
    seq: int


class Acknowledged(Event, frozen=True):
    tree: str  # the work, with any stray edits that were taken as the worker's
    strays: tuple[str, ...]  # what still stands


class Amended(Event, frozen=True):
    spec: Spec
    known_failures: tuple[str, ...] = ()


class Reviewing(Event, frozen=True):
    tree: str


class Reviewed(Event, frozen=True):
    tree: str
    review: Review


class Judged(Event, frozen=True):
    judgement: Judgement


class Cancelling(Event, frozen=True):
    outcome: Outcome
    reason: str


class Halted(Event, frozen=True):
    """The orchestrator cancelled the task, so `solve` starts nothing more for it."""


class Moved(Event, frozen=True):
    """The checkout's folder was renamed."""

    checkout: str


class Unpinned(Event, frozen=True):
    reason: str


class Stopped(Event, frozen=True):
    """Why `solve` ended on this episode."""

    reason: str


class Shipped(Event, frozen=True):
    before: str
    after: str
    rechecked: bool
    standing: Standing = {}  # the files and folders that it touched, as they stood before
    modes: dict[str, int] = {}  # all that lifecycle 1 recorded of them

    @property
    def to_restore(self) -> Standing:
        return {path: Attributes(mode) for path, mode in self.modes.items()} | self.standing


class Undone(Event, frozen=True):
    before: str
    after: str


class Closed(Event, frozen=True):
    outcome: Outcome
    reason: str = "verdict"
    successor: str | None = None


class Imported(Event, frozen=True):
    """A record of sol-orchestration, whole."""

    original: dict[str, Any]
    summary: dict[str, Any]


KINDS = {
    kind.kind(): kind
    for kind in (
        Opened, Began, Spent, Worked, Prepared, Watched, Acknowledged, Amended, Reviewing, Reviewed, Judged,
        Cancelling, Unpinned, Stopped, Shipped, Undone, Closed, Imported, Halted, Moved, Forgotten,
    )
}  # fmt: skip
