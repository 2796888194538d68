"""One row for each episode: what listing, routing and export read."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

import msgspec

from sol_kernel.base.codes import SET_UP_BLOCKERS, Blocker, CloseReason, Ending, Grade, Outcome
from sol_kernel.domain.events import dropped_files, edited_lines
from sol_kernel.domain.grades import grade_of
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record

SCHEMA = 1
_MAX_TASK_LENGTH = 200

# The endings that are the model's own doing, and the blockers that are not.
_OWN_ENDINGS = {Ending.FINISHED, Ending.FAILED, Ending.TURN_LIMIT, Ending.COST_LIMIT, Ending.TIMEOUT, None}
_OUTSIDE_BLOCKERS = {*SET_UP_BLOCKERS, Blocker.WRONG_MODEL}


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """Documented in docs/formats.md. Null means unknown. No field holds model text."""

    id: str
    grade: str | None = None
    model: str
    schema: int = SCHEMA
    checkout: str | None = None
    task: str | None = None
    opened_at: float | None = None
    stage: str = "closed"
    outcome: str | None = None
    reason: str | None = None
    undone: bool = False
    worker: str | None = None
    effort_asked: str | None = None
    effort: str | None = None
    surviving: int | None = None
    domain: str | None = None
    difficulty: str | None = None
    line: str | None = None
    parent: str | None = None
    link: str | None = None
    batch: str | None = None
    failed_before: tuple[str, ...] = ()
    spent_before: tuple[float | None, ...] = ()
    cost_limit: float | None = None
    ending: str | None = None
    blockers: tuple[str, ...] | None = None
    degradations: tuple[str, ...] = ()
    proven: bool = False
    rounds: int = 0
    corrections: int = 0
    seconds: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost: float | None = None
    imported: bool = False
    origin: str = Origin.DELEGATED
    tested: bool | None = None
    corrected_grade: str | None = None
    dropped_files: int = 0
    edited_lines: int = 0
    edited_grade: str | None = None
    rules: tuple[str, ...] = ()

    @property
    def is_clean(self) -> bool:
        """`Judgement.is_clean`, as this row keeps it."""
        return self.blockers == ()


def summarise(record: Record) -> Summary:
    if record.imported:
        return msgspec.convert(record.imported.summary, Summary)
    opened = record.opened
    usage = record.usage
    worked = record.worked
    judgement = record.judgement
    times = [work.seconds for work in record.finished_work if work.seconds is not None]
    revisions = record.own_revisions if opened.must_differ else record.revisions  # those of this task
    return Summary(
        id=record.id,
        model=record.model,
        checkout=record.checkout,
        task=record.spec.task[:_MAX_TASK_LENGTH],
        opened_at=record.opened_at,
        stage=record.stage,
        outcome=record.outcome,
        reason=record.closed.reason if record.closed else None,
        undone=bool(record.undone),
        worker=opened.terms.model.worker,
        effort_asked=opened.terms.model.effort,
        effort=worked.reply.effort if worked else None,
        surviving=opened.surviving,
        domain=record.spec.domain,
        difficulty=record.spec.difficulty,
        line=opened.lineage.line,
        parent=opened.lineage.parent,
        link=opened.lineage.link,
        batch=opened.lineage.batch,
        failed_before=opened.decision.failed,
        spent_before=opened.decision.spent,
        cost_limit=opened.decision.cost_limit,
        ending=worked.reply.ending if worked else None,
        blockers=tuple(finding.code for finding in judgement.findings) if judgement else None,
        degradations=tuple(record.degradations),
        proven=bool(judgement and judgement.proven),
        rounds=len(record.rounds),
        corrections=record.corrections,
        seconds=sum(times) if times else None,
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        cost=usage.cost,
        origin=record.origin,
        grade=record.grade,
        tested=opened.decision.tested,
        corrected_grade=_corrected_grade(record),
        dropped_files=len(dropped_files(revisions)),
        edited_lines=len(edited_lines(revisions)),
        edited_grade=_edited_grade(record),
        rules=tuple(map(str, record.rules)),
    )


def _corrected_grade(record: Record) -> Grade | None:
    """Return the grade of the first clean work that was sent back with a correction."""
    if _began_with_a_hand_edit(record):
        return None
    for earlier, later in itertools.pairwise(record.rounds):
        if earlier.before_edit:  # from here on, the work is not the model's alone
            return None
        if earlier.judgement and earlier.judgement.is_clean and later.began.correction:
            return grade_of(earlier.judgement, record.spec)
    return None


def _edited_grade(record: Record) -> Grade | None:
    """Return the grade of the model's own work, as it stood at the first edit by hand. None if it had no fair try."""
    edited = next((round_ for round_ in record.rounds if round_.before_edit), None)
    if not edited or not edited.before_edit or not edited.worked or _began_with_a_hand_edit(record):
        return None
    blockers = [finding.code for finding in edited.before_edit.findings]
    if _was_hindered(edited.worked.reply.ending, blockers):
        return None
    return grade_of(edited.before_edit, record.spec)


def _began_with_a_hand_edit(record: Record) -> bool:
    return not record.opened.must_differ and bool(edited_lines(record.opened.revisions))


def _was_hindered(ending: str | None, blockers: Iterable[str]) -> bool:
    """A rule may block for any cause, such as the day of the week. Alone, it says nothing of the model."""
    codes = set(blockers)
    return ending not in _OWN_ENDINGS or not _OUTSIDE_BLOCKERS.isdisjoint(codes) or codes == {Blocker.RULE}


def accepted(episode: Summary) -> bool | None:
    """Return whether the model did well, or None if the episode does not say.

    The orchestrator's word outranks the check's.
    """
    if not says_something(episode):
        return None
    if episode.edited_lines:
        return False if episode.edited_grade else None
    if episode.outcome == Outcome.SHIP:
        return not episode.undone
    was_turned_down = episode.outcome and episode.reason != CloseReason.RACE
    if episode.blockers or was_turned_down:
        return False
    return True if episode.proven else None


def says_something(episode: Summary) -> bool:
    """Return whether a model had a fair try at a task, and the check or the orchestrator has answered."""
    if episode.origin != Origin.DELEGATED:
        return False
    if episode.outcome == Outcome.SHIP:
        return True
    blockers = episode.blockers or ()
    was_hindered = _was_hindered(episode.ending, blockers)
    is_unjudged = episode.blockers is None and not episode.outcome
    was_outrun = episode.reason == CloseReason.RACE and (episode.blockers is None or Blocker.CHECK_STOPPED in blockers)
    return not (was_hindered or is_unjudged or was_outrun or episode.reason == CloseReason.CANCELLED)
