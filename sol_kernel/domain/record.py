"""An episode's state: a pure fold of its events."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from sol_kernel.base.codes import Degradation, Ending, Grade, Outcome
from sol_kernel.domain import events as ev
from sol_kernel.domain.config import Check
from sol_kernel.domain.events import Event, Forgotten
from sol_kernel.domain.findings import Finding, Judgement, Review
from sol_kernel.domain.grades import grade_of
from sol_kernel.domain.jobs import Environment
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.rounds import Usage
from sol_kernel.domain.rules import RuleMark, RuleOutcome
from sol_kernel.domain.spec import Spec

Stage = Literal["working", "checking", "reviewing", "undecided", "closed"]


@dataclass(kw_only=True)
class Round:
    began: ev.Began
    at: float
    worked: ev.Worked | None = None
    judgement: Judgement | None = None
    revisions: list[ev.Revised] = field(default_factory=list)
    before_edit: Judgement | None = None  # of the worker's own work, if it was then edited by hand


@dataclass(kw_only=True)
class Record:
    id: str
    opened: ev.Opened
    opened_at: float
    spec: Spec
    checks: dict[str, Check]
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
    undone: ev.Undone | None = None  # None again after a redo
    redone: int = 0  # how often
    closed: ev.Closed | None = None
    imported: ev.Imported | None = None
    halted: ev.Halted | None = None
    moved: ev.Moved | None = None
    forgotten: Forgotten | None = None
    drafted: ev.Drafted | None = None
    answered: ev.Answered | None = None
    worked_beside_hidden_tests: bool = False  # a round began while the spec had acceptance tests, or a draft
    rules: list[RuleMark] = field(default_factory=list)  # each version that the work was held to, the latest last
    excused_rules: tuple[str, ...] = ()  # missing and waived, by name

    @property
    def latest_rules(self) -> list[RuleMark]:
        return list({mark.key: mark for mark in self.rules}.values())

    @property
    def checkout(self) -> str:
        """Where the project is now."""
        return self.moved.checkout if self.moved else self.opened.checkout

    @property
    def origin(self) -> Origin:
        return self.opened.origin

    @property
    def subject(self) -> str:
        """What a judged episode compares, such as "feature (1a2b3c4d5e) against HEAD (6f7a8b9c0d)". Else empty."""
        return self.opened.subject

    @property
    def model(self) -> str:
        return self.opened.decision.model

    @property
    def base(self) -> str:
        return self.opened.snapshot.tree

    @property
    def tree(self) -> str:
        """The work so far."""
        work = self.finished_work
        return work[-1].capture.tree if work else self.opened.start

    @property
    def finished_work(self) -> list[ev.Worked]:
        """What each round's worker left, oldest first. A round that is still working has none."""
        return [round_.worked for round_ in self.rounds if round_.worked]

    @property
    def revisions(self) -> list[ev.Revised]:
        """What the orchestrator dropped or edited, here and in the work that this starts from, oldest first."""
        return [*self.opened.revisions, *self.own_revisions]

    @property
    def own_revisions(self) -> list[ev.Revised]:
        return [revision for round_ in self.rounds for revision in round_.revisions]

    @property
    def file_kept_from_checks(self) -> str | None:
        """The project's own checks must not meet a cell. Without any, acceptance tests may import it."""
        return self.spec.cell_file if self.checks else None

    @property
    def sees_the_checkout(self) -> bool:
        """False where the tree holds only a cell, and the modules that it imports."""
        return not self.spec.live or self.spec.live.in_project

    @property
    def version(self) -> str:
        """Names this round's work. It differs after anything that changes what would ship."""
        return f"{self.id}-{len(self.rounds)}-{self.tree}"

    @property
    def trees(self) -> set[str]:
        """Every tree of the store that the episode may still need."""
        trees = {self.base, self.opened.start}
        trees.update(worked.capture.tree for worked in self.finished_work)
        for revision in self.own_revisions:
            trees.update((revision.before, revision.tree))
        for earlier in self.opened.carried:
            trees.update((earlier.base, earlier.tree))
        if self.shipped:
            trees.update((self.shipped.before, self.shipped.after))
        if self.watched:
            trees.add(self.watched.tree)
        if self.spec.live:
            trees.update((self.spec.live.before, self.spec.live.reference))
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
    def grade(self) -> Grade | None:
        """None until the latest round is judged, and for a draft or a question, which change nothing."""
        if not self.judgement or not self.origin.makes_a_change:
            return None
        return grade_of(self.judgement, self.spec)

    @property
    def left_its_task_undone(self) -> bool:
        """Whether it started from another task's work, and has added nothing to it."""
        return self.opened.must_differ and self.tree == self.opened.start

    @property
    def previous_tree(self) -> str | None:
        """The work before this round, which may be an earlier episode's. None if there was none."""
        if len(self.rounds) > 1 and (last := self.rounds[-2].worked):
            return last.capture.tree
        return self.opened.start if self.opened.carried else None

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
        tree = self.tree
        is_under_review = tree in self.reviews and self.reviews[tree] is None
        return "reviewing" if is_under_review else "checking"

    @property
    def settled(self) -> bool:
        return self.stage in ("undecided", "closed")

    @property
    def corrections(self) -> int:
        return self.opened.lineage.corrections + max(0, len(self.rounds) - 1)

    @property
    def tools_called(self) -> set[str]:
        tools: set[str] = set()
        for worked in self.finished_work:
            tools.update(worked.reply.tools_called)
        return tools

    @property
    def usage(self) -> Usage:
        return Usage.total([spent.usage for spent in self.spent])

    @property
    def degradations(self) -> dict[Degradation, str]:
        found = dict(self.opened.degradations)
        for worked in self.finished_work:
            found.update(worked.reply.degradations)
        if self.judgement:
            found.update(self.judgement.degradations)
        if self.worked_beside_hidden_tests and Degradation.UNCONFINED in found:
            found[Degradation.ACCEPT_READABLE] = "an unconfined worker could read the acceptance tests in the ledger"
        usage = self.usage
        if self.worked and usage.cost is None:
            found[Degradation.COST_UNKNOWN] = "no price, or no usage, is known for some of the work"
        if usage.partial:
            found[Degradation.USAGE_PARTIAL] = "some usage was not reported, so the totals are partial or estimated"
        return found


def fold(episode: str, events: Sequence[tuple[float, Event]]) -> Record:
    """Return the state that these events lead to. Each comes with its time, and the first is the Opened."""
    opened_at, opened = events[0]
    assert isinstance(opened, ev.Opened)
    record = Record(
        id=episode,
        opened=opened,
        opened_at=opened_at,
        spec=opened.spec,
        checks=dict(opened.terms.checks),
        environment=opened.environment,
    )
    for at, event in events:
        record.updated_at = at
        _apply(record, event)
    return record


def _apply(record: Record, event: Event) -> None:
    match event:
        case ev.Opened():
            _hold_to(record, event.rules, event.excused_rules)
        case ev.Ruled():
            _hold_to(record, event.rules, event.excused)
        case ev.Began():
            _begin(record, event)
        case ev.Spent():
            record.spent.append(event)
        case ev.Worked():
            record.rounds[-1].worked = event
        case ev.Prepared():
            record.environment = event.environment
        case ev.Acknowledged():
            _acknowledge(record, event)
        case ev.Revised():
            _revise(record, event)
        case ev.Amended():
            _amend(record, event)
        case ev.Reviewing():
            record.reviews[event.tree] = None
        case ev.Reviewed():
            record.reviews[event.tree] = event.review
        case ev.Judged():
            _judge(record, event.judgement)
        case ev.Watched():
            record.watched = event
        case ev.Cancelling():
            record.cancelling = event
        case ev.Unpinned():
            record.unpinned = event
        case ev.Stopped():
            record.stopped = event
        case ev.Shipped():
            _ship(record, event)
        case ev.Undone():
            record.undone = event
        case ev.Closed():
            record.closed = event
        case ev.Imported():
            record.imported = event
        case ev.Halted():
            record.halted = event
        case ev.Moved():
            record.moved = event
        case ev.Drafted():
            record.drafted = event
        case ev.Answered():
            record.answered = event
        case Forgotten():
            record.forgotten = event


def _hold_to(record: Record, rules: Sequence[RuleMark], excused: Sequence[str]) -> None:
    for mark in rules:
        if mark not in record.latest_rules:
            record.rules = [*(other for other in record.rules if other != mark), mark]
    record.excused_rules = tuple(excused)


def _judge(record: Record, judgement: Judgement) -> None:
    """A waiver for a missing rule ends once that rule has been asked again."""
    record.rounds[-1].judgement = judgement
    asked = [result.rule for result in judgement.rules if result.outcome is not RuleOutcome.MISSING]
    names = {mark.name for mark in asked}
    _hold_to(record, asked, [name for name in record.excused_rules if name not in names])


def _begin(record: Record, event: ev.Began) -> None:
    """Start a round. A waiver was for work that the orchestrator had seen, so none carries over."""
    record.rounds.append(Round(began=event, at=record.updated_at))
    record.spec = replace(record.spec, waive=())
    if record.spec.has_hidden_tests:
        record.worked_beside_hidden_tests = True


def _acknowledge(record: Record, event: ev.Acknowledged) -> None:
    """Replace the latest round's work, which must then be judged again."""
    worked = record.worked
    if not worked:
        return
    if event.tree != worked.capture.tree:
        record.spec = replace(record.spec, waive=())
    latest = record.rounds[-1]
    capture = replace(worked.capture, tree=event.tree)
    latest.worked = replace(worked, capture=capture, outside_changes=event.outside_changes)
    latest.judgement = None


def _revise(record: Record, event: ev.Revised) -> None:
    """Replace the latest round's tree, which must then be judged again. No waiver was given for that tree."""
    latest = record.rounds[-1]
    assert latest.worked
    if event.edited and not latest.before_edit:
        latest.before_edit = latest.judgement
    latest.revisions.append(event)
    latest.worked = replace(latest.worked, capture=replace(latest.worked.capture, tree=event.tree))
    latest.judgement = None
    record.spec = replace(record.spec, waive=())


def _ship(record: Record, event: ev.Shipped) -> None:
    record.shipped = event
    record.undone = None
    if isinstance(event, ev.Redone):
        record.redone += 1


def _amend(record: Record, event: ev.Amended) -> None:
    """Replace the spec, under which the latest round must then be judged again."""
    record.amendments.append(event.spec)
    record.spec = event.spec
    record.rounds[-1].judgement = None
    for name, check in record.checks.items():
        record.checks[name] = replace(check, known_failures=event.known_failures.get(name, ()))
