"""The events that the ledger stores."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import CloseReason, Degradation, Outcome
from sol_kernel.base.value import Value
from sol_kernel.domain.acceptance import Verdict
from sol_kernel.domain.answers import Citation
from sol_kernel.domain.config import Budgets, Check, Confinement, Limits, Model
from sol_kernel.domain.decision import Decision
from sol_kernel.domain.findings import Judgement, Review
from sol_kernel.domain.jobs import Environment, Job, Result, Setting
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.pin import Pin
from sol_kernel.domain.rounds import Reply, Usage
from sol_kernel.domain.rules import RuleMark
from sol_kernel.domain.spec import Spec
from sol_kernel.domain.trees import Capture, Snapshot, Standing

LIFECYCLE = 2  # raise it when the order or the meaning of the durable steps changes

Link = Literal["start-from", "correction", "escalation", "race"]


class Event(Value, frozen=True):
    """Its class name, in lower case, is its kind in the ledger."""

    @classmethod
    def kind(cls) -> str:
        return cls.__name__.lower()


class Forgotten(Event, frozen=True, kw_only=True):
    """The episode's earlier events were overwritten on purpose."""

    rows: dict[str, str]  # by number: the digest of the row as it now stands


class Revised(Event, frozen=True, kw_only=True):
    """The orchestrator changed the candidate itself: it dropped files, or edited one line."""

    episode: str  # these two say where, since a later episode that starts from the work keeps a copy
    round: int
    before: str
    tree: str
    dropped: tuple[str, ...] = ()  # model text, masked
    edited: str = ""  # a path: model text, masked
    line: int = 0
    edit: str = ""  # a digest of the edit, by which a replay knows it

    @property
    def place(self) -> str:
        return f"{self.edited}:{self.line}"


def dropped_files(revisions: Iterable[Revised]) -> list[str]:
    return [path for revision in revisions for path in revision.dropped]


def edited_lines(revisions: Iterable[Revised]) -> list[str]:
    """Each as PATH:LINE, numbered as it was at the time."""
    return [revision.place for revision in revisions if revision.edited]


class Carried(Value, frozen=True, kw_only=True):
    """Earlier work, not shipped at the time, that an episode's starting tree includes."""

    episode: str
    base: str
    tree: str
    had_no_owner: bool = False  # it was judged with no bounds, so its files may stay as they are without being owned


class Lineage(Value, frozen=True, kw_only=True):
    line: str = ""  # the first episode of this task; the task's budget covers the whole line
    parent: str | None = None
    link: Link | None = None
    corrections: int = 0  # along the line, before this episode
    batch: str | None = None


class Terms(Value, frozen=True, kw_only=True):
    """The settings that an episode keeps from its opening."""

    model: Model
    checks: dict[str, Check] = {}  # by name
    protect: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    reviewer: tuple[str, Model] | None = None
    sandbox: Confinement = Confinement()
    limits: Limits = Limits()
    budget: Budgets = Budgets()


class Opened(Event, frozen=True, kw_only=True):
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
    revisions: tuple[Revised, ...] = ()  # of the carried work
    must_differ: bool = False  # from `start`, and not only from the snapshot
    pin: Pin | None = None
    degradations: dict[Degradation, str] = {}
    commit: str | None = None  # the checkout's HEAD
    origin: Origin = Origin.DELEGATED
    subject: str = ""  # of a judged episode: what was judged, against what. It holds no model text
    rules: tuple[RuleMark, ...] = ()  # those of the carried work, and then all those in force
    excused_rules: tuple[str, ...] = ()  # as in `Ruled`, of the carried work


class Began(Event, frozen=True, kw_only=True):
    correction: str | None = None
    feedback: str = ""


class Spent(Event, frozen=True, kw_only=True):
    usage: Usage
    role: Literal["worker", "reviewer"] = "worker"
    ref: str | None = None  # lets a resumed worker count a call once


class Worked(Event, frozen=True, kw_only=True):
    reply: Reply
    capture: Capture
    seconds: float | None
    outside_changes: tuple[str, ...] = msgspec.field(default=(), name="strays")


class Prepared(Event, frozen=True, kw_only=True):
    environment: Environment


class Watched(Event, frozen=True, kw_only=True):
    """How things stood outside the workspace as an unconfined worker began."""

    tree: str
    marks: dict[str, str]
    seq: int


class Acknowledged(Event, frozen=True, kw_only=True):
    tree: str  # the work, with any stray edits that were taken as the worker's
    outside_changes: tuple[str, ...] = msgspec.field(name="strays")  # what still stands


class Amended(Event, frozen=True, kw_only=True):
    spec: Spec
    known_failures: dict[str, tuple[str, ...]] = {}  # by the check's name


class Ruled(Event, frozen=True, kw_only=True):
    """The rules that the work is held to have changed."""

    rules: tuple[RuleMark, ...]  # new, or with other source
    excused: tuple[str, ...]  # every rule, by name, that is missing and was waived


class Reviewing(Event, frozen=True, kw_only=True):
    tree: str


class Reviewed(Event, frozen=True, kw_only=True):
    tree: str
    review: Review


class Judged(Event, frozen=True, kw_only=True):
    judgement: Judgement


class Drafted(Event, frozen=True, kw_only=True):
    """The tests that a model drafted, and how each ended on the base. All of its text is model text."""

    source: str = ""
    flaw: str = ""  # why the source cannot be used
    verdicts: dict[str, Verdict] = {}  # by the test's name; empty if none could be run
    errors: dict[str, str] = {}
    output: str = ""

    @property
    def is_usable(self) -> bool:
        return bool(self.source) and not self.flaw

    def named(self, verdict: Verdict) -> list[str]:
        return [test for test, ended in self.verdicts.items() if ended is verdict]


class Answered(Event, frozen=True, kw_only=True):
    """The places that an answer cites, and whether each exists. The answer itself is the round's reply."""

    citations: tuple[Citation, ...] = ()


class Cancelling(Event, frozen=True, kw_only=True):
    outcome: Outcome
    reason: str


class Halted(Event, frozen=True, kw_only=True):
    """The orchestrator cancelled the task, so `solve` starts nothing more for it."""


class Moved(Event, frozen=True, kw_only=True):
    """The checkout's folder was renamed."""

    checkout: str


class Unpinned(Event, frozen=True, kw_only=True):
    reason: str


class Stopped(Event, frozen=True, kw_only=True):
    """Why `solve` ended on this episode."""

    reason: str
    advice: Advice | None = None


class Shipped(Event, frozen=True, kw_only=True):
    before: str
    after: str
    rechecked: bool
    standing: Standing = {}  # the files and folders that it touched, as they stood before
    saved_tests: str | None = None  # the file that the acceptance tests were written to


class Undone(Event, frozen=True, kw_only=True):
    before: str
    after: str


class Redone(Shipped, frozen=True, kw_only=True):
    """Undone work was applied again. The ledger takes one `shipped` and one `undone` for an episode, and no more."""


class UndoneAgain(Undone, frozen=True, kw_only=True):
    """A redo was taken back."""


class Closed(Event, frozen=True, kw_only=True):
    outcome: Outcome
    reason: str = CloseReason.VERDICT
    successor: str | None = None


class Imported(Event, frozen=True, kw_only=True):
    """A record of sol-orchestration, whole."""

    original: dict[str, Any]
    summary: dict[str, Any]


# The kinds that an episode's record is folded from. Those below are looked up by key.
KINDS = {
    kind.kind(): kind
    for kind in (
        Opened, Began, Spent, Worked, Prepared, Watched, Acknowledged, Amended, Reviewing, Reviewed, Judged,
        Cancelling, Unpinned, Stopped, Shipped, Undone, Closed, Imported, Halted, Moved, Forgotten, Drafted,
        Answered, Revised, Redone, UndoneAgain, Ruled,
    )
}  # fmt: skip


class Admitted(Event, frozen=True, kw_only=True):
    job: Job
    setting: Setting
    node: str | None = None  # of a cluster


class Reassigned(Event, frozen=True, kw_only=True):
    """An admitted check lost its node, and starts again on this one."""

    node: str


class Checked(Event, frozen=True, kw_only=True):
    result: Result
    node: str | None = None


class Receipt(Event, frozen=True, kw_only=True):
    digest: str
    name: str
    size: int
    entries: int
    movable: tuple[str, ...]
    seal: str  # the fingerprint of the published copy
    shape: str = ""  # the same without change times, which move when a later copy shares its files
    manifests: dict[str, str]
    files: tuple[str, ...] = ()  # of a copy of build output
