"""Opens an episode on a change that is already made. Its one round starts where a worker's would end."""

from __future__ import annotations

import posixpath

from msgspec.structs import replace

from sol_kernel.base import runtime
from sol_kernel.base.codes import Ending, RefusalCode
from sol_kernel.base.masking import text_of
from sol_kernel.base.refusal import Refusal
from sol_kernel.base.secret_rules import catalog
from sol_kernel.domain import events as ev
from sol_kernel.domain.config import Model, Project
from sol_kernel.domain.config_files import PROJECT_FILE, parse_project, read_project, read_settings
from sol_kernel.domain.decision import Decision
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.rounds import NOTHING_SPENT, Reply
from sol_kernel.domain.rules import RuleKind
from sol_kernel.domain.spec import Spec
from sol_kernel.domain.trees import Capture
from sol_kernel.lifecycle import preflight, recover
from sol_kernel.lifecycle.delegation import start_round
from sol_kernel.lifecycle.given_change import GivenChange, Wanted, store_change
from sol_kernel.lifecycle.maskers import masked_spec
from sol_kernel.lifecycle.open import masking_degradation, new_id, record_opening, require_a_check, with_required_grade
from sol_kernel.lifecycle.preflight import PreflightReport
from sol_kernel.lifecycle.rules_before import require_consent
from sol_kernel.lifecycle.services import Services
from sol_kernel.lifecycle.starting_point import holdout_files
from sol_kernel.lifecycle.trial import require_a_report
from sol_kernel.workers.kinds import Inspection
from sol_kernel.workspace.objects import LINK
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.usergit import head_of

_NO_MODEL = Decision(model="none", reason="no worker")


async def judge_given(services: Services, spec: Spec, wanted: Wanted) -> str:
    """Open an episode, start judging it in the background, and return its id. Raises a Refusal if it cannot work."""
    await runtime.offload(recover.tidy, services.journal, services.views, services.ledger)
    checkout = services.checkout
    config = read_settings(services.places.config, checkout)
    preflight.require_a_safe_place(services.places, services.scanner, checkout, config)
    catalog.load_ahead()
    now = await runtime.offload(services.scanner.snapshot, config.limits.untracked_file_mb)
    change = await runtime.offload(store_change, services.store, checkout, now, wanted)
    project = _project_in(services.store, change.base) or read_project(checkout)
    if not project.checks and not spec.checks and _only_the_change_has_a_project_file(services.store, change):
        problem = f"Only the change has a {PROJECT_FILE}, and a change does not choose its own check."
        remedy = f"Read that file, check the change out, and judge it with {PROJECT_FILE} allowed."
        raise Refusal(RefusalCode.CONFIG_MISSING, problem, remedy)
    uses_working_files = change.base_is_the_snapshot or change.tree_is_the_snapshot
    report = await preflight.report_on(
        services.places,
        services.workbench,
        config=config,
        project=project,
        checks=preflight.chosen_checks(checkout, project, spec.checks),
        inspection=Inspection(),
        needs_python=spec.has_hidden_tests,
        snapshot=replace(
            now,
            tree=change.base,
            left_out=now.left_out if uses_working_files else {},
            is_of_the_checkout=uses_working_files,  # they are compared with a commit of their own history
        ),
    )
    if report.rules.of_kind(RuleKind.PREFLIGHT):
        asked = replace(spec, check=report.check_of_the_spec)
        await require_consent(report.rules, asked, Origin.JUDGED, report.masker)

    episode = new_id(services.ledger)
    opened = await runtime.offload(_opening_event, services.store, spec, change, report, episode)
    await require_a_report(services.workbench, services.ledger, report, spec)
    worked = ev.Worked(reply=Reply(ending=Ending.FINISHED), capture=Capture(tree=change.tree), seconds=None)
    lock = record_opening(services, episode, [opened, ev.Began(), ev.Spent(usage=NOTHING_SPENT), worked])
    start_round(services, episode, lock)
    return episode


def _only_the_change_has_a_project_file(store: Store, change: GivenChange) -> bool:
    is_added = store.lookup(change.tree, PROJECT_FILE) and not store.lookup(change.base, PROJECT_FILE)
    return bool(is_added) and not change.tree_is_the_snapshot


def _project_in(store: Store, tree: str) -> Project | None:
    """The tree's sol.toml, or None if it has none. Raises a Refusal if it is wrong."""
    path = PROJECT_FILE
    entry = store.lookup(tree, path)
    if entry and entry.mode == LINK:
        path = posixpath.normpath(text_of(store.read(entry.oid)))
    data = store.contents(tree, path)
    return None if data is None else parse_project(data, f"The base's {PROJECT_FILE}")


def _opening_event(store: Store, asked: Spec, change: GivenChange, report: PreflightReport, episode: str) -> ev.Opened:
    require_a_check(report.checks, must_pass=asked.must_pass, holdout=asked.holdout)
    spec = masked_spec(asked, report.masker)
    holdout = holdout_files(store, change.base, spec.holdout)
    terms = ev.Terms(
        model=Model(),
        checks=report.checks,
        protect=report.project.protect,
        tests=report.project.tests,
        sandbox=report.config.sandbox,
        limits=report.config.limits,
    )
    return ev.Opened(
        lifecycle=ev.LIFECYCLE,
        checkout=str(report.checkout),
        origin=Origin.JUDGED,
        subject=change.description,
        spec=replace(with_required_grade(spec, report.project), check=report.check_of_the_spec, holdout=holdout),
        decision=_NO_MODEL,
        terms=terms,
        snapshot=report.snapshot,
        start=change.base,
        environment=report.environment,
        lineage=ev.Lineage(line=episode),
        surviving=0,
        degradations=report.degradations | masking_degradation(asked, spec),
        commit=head_of(report.checkout),
        rules=tuple(mark for mark in report.rules.marks if mark.kind is not RuleKind.ROUTE),
    )
