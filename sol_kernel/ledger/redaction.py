"""What stays of each event when its episode is forgotten: counts, costs and outcomes, and no text or file."""

from __future__ import annotations

from msgspec.structs import replace

from sol_kernel.domain import events as ev
from sol_kernel.domain.config import Check, Model
from sol_kernel.domain.events import Event
from sol_kernel.domain.findings import Judgement, Review, TestDelta
from sol_kernel.domain.grades import grade_of
from sol_kernel.domain.jobs import Environment
from sol_kernel.domain.spec import Spec
from sol_kernel.domain.trees import EMPTY, Capture, Snapshot

FORGOTTEN = "(forgotten)"


def redacted(event: Event, spec: Spec) -> Event:
    """Return the event without its text. An unknown kind raises, so that none keeps its text by an oversight.

    `spec` is the episode's latest, by which a judgement that was stored without a grade gets one while it still can.
    """
    match event:
        case ev.Opened():
            return _opened(event)
        case ev.Began():
            return ev.Began(correction=FORGOTTEN if event.correction else event.correction)
        case ev.Worked():
            reply = replace(event.reply, text="", served=None)
            return ev.Worked(reply=reply, capture=Capture(tree=EMPTY), seconds=event.seconds)
        case ev.Judged():
            return ev.Judged(judgement=_judgement(event.judgement, spec))
        case ev.Drafted() | ev.Answered():
            return type(event)()
        case ev.Amended():
            return ev.Amended(spec=_spec(event.spec))
        case ev.Revised():
            return _revision(event)
        case ev.Prepared():
            return ev.Prepared(environment=Environment())
        case ev.Watched():
            return ev.Watched(tree=EMPTY, marks={}, seq=event.seq)
        case ev.Acknowledged():
            return ev.Acknowledged(tree=EMPTY, outside_changes=())
        case ev.Reviewing():
            return ev.Reviewing(tree=EMPTY)
        case ev.Reviewed():
            return ev.Reviewed(tree=EMPTY, review=Review())
        case ev.Stopped() | ev.Unpinned():
            return type(event)(reason=FORGOTTEN)
        case ev.Shipped():
            return type(event)(before=EMPTY, after=EMPTY, rechecked=event.rechecked)
        case ev.Undone():
            return type(event)(before=EMPTY, after=EMPTY)
        case ev.Imported():
            return replace(event, original={})
        case ev.Spent() | ev.Cancelling() | ev.Halted() | ev.Moved() | ev.Closed() | ev.Ruled():
            return event
    raise NotImplementedError(f"no redaction is defined for {event.kind()}")


def _spec(spec: Spec) -> Spec:
    return Spec(task=FORGOTTEN, owns=(), check=spec.check, domain=spec.domain, difficulty=spec.difficulty)


def _revision(revision: ev.Revised) -> ev.Revised:
    return ev.Revised(
        episode=revision.episode,
        round=revision.round,
        before=EMPTY,
        tree=EMPTY,
        dropped=_blank(revision.dropped),
        edited=revision.edited and FORGOTTEN,
    )


def _opened(opened: ev.Opened) -> ev.Opened:
    model = opened.terms.model
    terms = ev.Terms(
        model=Model(worker=model.worker, effort=model.effort),
        checks=dict.fromkeys(opened.terms.checks, Check(argv=(FORGOTTEN,))),
    )
    return replace(
        opened,
        spec=_spec(opened.spec),
        terms=terms,
        snapshot=Snapshot(tree=EMPTY),
        start=EMPTY,
        environment=Environment(),
        carried=(),
        revisions=tuple(map(_revision, opened.revisions)),
        subject=opened.subject and FORGOTTEN,
    )


def _judgement(judgement: Judgement, spec: Spec) -> Judgement:
    return Judgement(
        findings=tuple(replace(finding, subjects=()) for finding in judgement.findings),
        degradations=judgement.degradations,
        files=_blank(judgement.files),
        signals=judgement.signals,
        ran=judgement.ran,
        status=judgement.status,
        seconds=judgement.seconds,
        checks=judgement.checks,
        tests=_tests(judgement.tests) if judgement.tests else None,
        proven=judgement.proven,
        earned=grade_of(judgement, spec) if judgement.is_clean else judgement.earned,
        waived=tuple(replace(finding, subjects=()) for finding in judgement.waived),
        rules=judgement.rules,
    )


def _tests(tests: TestDelta) -> TestDelta:
    values = {name: getattr(tests, name) for name in tests.__struct_fields__}
    return replace(tests, **{name: _blank(ids) for name, ids in values.items() if isinstance(ids, tuple)})


def _blank(names: tuple[str, ...]) -> tuple[str, ...]:
    return (FORGOTTEN,) * len(names)
