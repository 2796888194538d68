"""An episode's state: a pure fold of its events."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from sol_kernel.base.codes import Degradation, Ending, Outcome
from sol_kernel.domain import events as ev
from sol_kernel.domain.config import Check
from sol_kernel.domain.events import Event, Forgotten
from sol_kernel.domain.findings import Finding, Judgement, Review
from sol_kernel.domain.jobs import Environment
from sol_kernel.domain.rounds import Usage
from sol_kernel.domain.spec import Spec

Stage = Literal["working", "checking", "reviewing", "undecided", "closed"]


@dataclass(kw_only=True)
class Round:
    began: ev.Began
    at: float
    worked: ev.Worked | None = None
    judgement: Judgement | None = None


@dataclass(kw_only=True)
class Record:
    id: str
    opened: ev.Opened
    opened_at: float
    spec: Spec
    check: Check | None
    environment: Environment
    updated_at: float = 0
    rounds: list[Round] = field(default_factory=list)
    spent: list[ev.Spent] = field(default_factory=list)
    amendments: list[Spec] = field(default_factory=list)
    reviews: dict[str, Review | None] = field(default_factory=dict)  # by tree; None while one is under way
    watched: ev.Watched | None = None
    cancelling: ev.Cancelling | None = None
    unpinned: ev.Unpinned | None = None
    stopped: ev.Stopped | None = None
    shipped: ev.Shipped | None = None
    undone: ev.Undone | None = None
    closed: ev.Closed | None = None
    imported: ev.Imported | None = None
    halted: ev.Halted | None = None
    moved: ev.Moved | None = None
    forgotten: Forgotten | None = None

    @property
    def checkout(self) -> str:
        """Where the project is now."""
        return self.moved.checkout if self.moved else self.opened.checkout

    @property
    def model(self) -> str:
        return self.opened.decision.model

    @property
    def base(self) -> str:
        return self.opened.snapshot.tree

    @property
    def tree(self) -> str:
        """The work so far."""
        return next((r.worked.capture.tree for r in reversed(self.rounds) if r.worked), self.opened.start)

    @property
    def version(self) -> str:
        """Names this round's work. It differs after anything that changes what would ship."""
        return f"{self.id}-{len(self.rounds)}-{self.tree}"

    @property
    def trees(self) -> set[str]:
        """Every tree of the store that the episode may still need."""
        trees = {self.base, self.opened.start}
        trees.update(round_.worked.capture.tree for round_ in self.rounds if round_.worked)
        for earlier in self.opened.carried:
            trees.update((earlier.base, earlier.tree))
        if self.shipped:
            trees.update((self.shipped.before, self.shipped.after))
        if self.watched:
            trees.add(self.watched.tree)
        return trees

    @property
    def worked(self) -> ev.Worked | None:
        return self.rounds[-1].worked if self.rounds else None

    @property
    def judgement(self) -> Judgement | None:
        return self.rounds[-1].judgement if self.rounds else None

    @property
    def outcome(self) -> Outcome | None:
        return self.closed.outcome if self.closed else None

    @property
    def landed(self) -> bool:
        return bool(self.shipped and not self.undone)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.judgement.findings if self.judgement else ()

    @property
    def is_clean(self) -> bool:
        """Whether the latest round was judged, and nothing blocks it."""
        return self.judgement is not None and self.judgement.is_clean

    @property
    def left_its_task_undone(self) -> bool:
        """Whether it started from another task's work, and has added nothing to it."""
        return self.opened.must_differ and self.tree == self.opened.start

    @property
    def ending(self) -> Ending | None:
        return self.worked.reply.ending if self.worked else None

    @property
    def outside_changes(self) -> tuple[str, ...]:
        return self.worked.outside_changes if self.worked else ()

    @property
    def stage(self) -> Stage:
        if self.closed:
            return "closed"
        if self.judgement:
            return "undecided"
        if not self.worked:
            return "working"
        return "reviewing" if self.reviews.get(self.tree, True) is None else "checking"

    @property
    def settled(self) -> bool:
        return self.stage in ("undecided", "closed")

    @property
    def corrections(self) -> int:
        return self.opened.lineage.corrections + max(0, len(self.rounds) - 1)

    @property
    def tools_called(self) -> set[str]:
        return {tool for r in self.rounds if r.worked for tool in r.worked.reply.tools_called}

    @property
    def usage(self) -> Usage:
        return Usage.total([spent.usage for spent in self.spent])

    @property
    def degradations(self) -> dict[Degradation, str]:
        found = dict(self.opened.degradations)
        for round_ in self.rounds:
            found |= round_.worked.reply.degradations if round_.worked else {}
        found |= self.judgement.degradations if self.judgement else {}
        if self.worked and self.usage.cost is None:
            found[Degradation.COST_UNKNOWN] = "no price, or no usage, is known for some of the work"
        if self.usage.partial:
            found[Degradation.USAGE_PARTIAL] = "the agent reports only part of its usage"
        return found


def fold(episode: str, events: Sequence[tuple[float, Event]]) -> Record:
    at, opened = events[0]
    assert isinstance(opened, ev.Opened)
    record = Record(
        id=episode,
        opened=opened,
        opened_at=at,
        spec=opened.spec,
        check=opened.terms.check,
        environment=opened.environment,
    )
    for record.updated_at, event in events:
        match event:
            case ev.Began():
                record.rounds.append(Round(began=event, at=record.updated_at))
            case ev.Spent():
                record.spent.append(event)
            case ev.Worked():
                record.rounds[-1].worked = event
            case ev.Prepared():
                record.environment = event.environment
            case ev.Acknowledged() if record.worked:
                work = replace(record.worked.capture, tree=event.tree)
                record.rounds[-1].worked = replace(record.worked, capture=work, outside_changes=event.outside_changes)
                record.rounds[-1].judgement = None
            case ev.Amended():
                record.amendments.append(event.spec)
                record.spec, record.rounds[-1].judgement = event.spec, None
                record.check = record.check and replace(record.check, known_failures=event.known_failures)
            case ev.Reviewing():
                record.reviews[event.tree] = None
            case ev.Reviewed():
                record.reviews[event.tree] = event.review
            case ev.Judged():
                record.rounds[-1].judgement = event.judgement
            case _:
                setattr(record, event.kind(), event)
    return record
