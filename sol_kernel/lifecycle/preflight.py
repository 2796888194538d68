"""Finds out, without spending, whether a delegation can work."""

from __future__ import annotations

import dataclasses
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sol_kernel.base import runtime
from sol_kernel.base.codes import Degradation, RefusalCode
from sol_kernel.base.fence import one_line
from sol_kernel.base.masking import Masker
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import Refusal, bad_input, choose
from sol_kernel.base.secret_rules import catalog
from sol_kernel.base.wording import counted
from sol_kernel.checks.check_runner import BARE_PYTHON
from sol_kernel.checks.environment import prepare
from sol_kernel.checks.kernel_environment import for_a_node
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.config import Check, Config, Model, Project
from sol_kernel.domain.config_files import read_config, read_project, read_settings
from sol_kernel.domain.jobs import Environment, Setting
from sol_kernel.domain.live import Live
from sol_kernel.domain.spec import NO_CHECK, as_check
from sol_kernel.domain.trees import Snapshot
from sol_kernel.lifecycle.maskers import masker_for
from sol_kernel.live.trees import with_the_old_cell
from sol_kernel.packages.library import library_for
from sol_kernel.rules.asking import InForce, in_force
from sol_kernel.sandbox.probe import find_sandbox
from sol_kernel.sandbox.process import Sandbox
from sol_kernel.workers.kinds import Inspection, inspect_models, worker_for
from sol_kernel.workspace.objects import FOLDER
from sol_kernel.workspace.snapshot import Scanner
from sol_kernel.workspace.store import Store

if TYPE_CHECKING:
    from sol_kernel.checks.cluster.inspection import ClusterReport

_MOST_OMISSIONS_SHOWN = 20
_LONGEST_LINE = 500


@dataclass(frozen=True, repr=False, kw_only=True)
class PreflightReport:
    checkout: Path
    places: Places
    config: Config
    project: Project
    inspection: Inspection
    proven_sandbox: Sandbox
    snapshot: Snapshot
    checks: dict[str, Check]  # by name. Empty where no check was asked for
    environment: Environment
    degradations: dict[Degradation, str]  # for any model; the inspection has those of single ones
    rules: InForce
    cluster: ClusterReport | None = None

    @property
    def models(self) -> dict[str, Model]:
        """The usable ones, in the allowlist's order."""
        return {selector: worker.model for selector, worker in self.inspection.usable.items()}

    @property
    def sandbox(self) -> str:
        return self.proven_sandbox.backend.name

    @property
    def masker(self) -> Masker:
        """Knows the key of every model, and not only that of the one chosen."""
        configured = [worker_for(selector, model) for selector, model in self.config.models.items()]
        return masker_for([*configured, *self.inspection.usable.values()], self.config.sandbox, self.environment)

    @property
    def check_of_the_spec(self) -> str | tuple[str, ...]:
        return as_check(self.checks or [NO_CHECK])

    def __repr__(self) -> str:
        lines = [f"checkout: {self.checkout}", f"sandbox: {self.sandbox}"]
        lines += [f"model: {name} ({model.agent or model.worker})" for name, model in self.models.items()]
        commands = {name: check.command for name, check in self.checks.items()} or {NO_CHECK: "nothing runs"}
        lines += [
            f"check {name}: {command} (dependencies: {self.environment.id})" for name, command in commands.items()
        ]
        lines += self.cluster.lines if self.cluster else []
        lines += map(repr, self.rules.rules)
        degradations = list(self.degradations.items())
        for of_one_model in self.inspection.degradations.values():
            degradations += of_one_model.items()
        lines += [f"degradation {code}: {why}" for code, why in dict.fromkeys(degradations)]
        omissions = self.snapshot.omissions
        lines += [f"left out: {omission}" for omission in omissions[:_MOST_OMISSIONS_SHOWN]]
        if len(omissions) > _MOST_OMISSIONS_SHOWN:
            lines.append(f"left out: {len(omissions) - _MOST_OMISSIONS_SHOWN} more")
        return "\n".join(one_line(line, _LONGEST_LINE) for line in lines)


async def preflight(
    places: Places,
    scanner: Scanner,
    workbench: Workbench,
    names: Sequence[str],
    *,
    every_check: bool = False,
    needs_python: bool = False,
    timeout: float | None = None,
    live: Live | None = None,
) -> PreflightReport:
    """Raises a Refusal that names what to change. With no `names`, it takes the default, or `every_check`.

    `needs_python` says that there are tests to run even if no check is asked for. `live` is itself a check, so the
    project need have none.
    """
    checkout = workbench.checkout
    scanner.require_checkout()
    config = read_config(places.config, checkout)
    in_project = not live or live.in_project
    project = read_project(checkout) if in_project else Project()
    require_a_safe_place(places, scanner, checkout, config)
    if live and not names and not project.checks:
        names = [NO_CHECK]
    checks = chosen_checks(checkout, project, names, every_check=every_check)

    inspection = await usable_models(places, config, checkout, timeout=timeout)
    catalog.load_ahead()
    if live and not live.in_project:
        snapshot = Snapshot(tree=live.reference)
    else:
        snapshot = await runtime.offload(scanner.snapshot, config.limits.untracked_file_mb)
        snapshot = replace(
            snapshot, tree=await runtime.offload(with_the_old_cell, workbench.store, live, snapshot.tree)
        )
    return await report_on(
        places,
        workbench,
        config=config,
        project=project,
        checks=checks,
        inspection=inspection,
        snapshot=snapshot,
        needs_python=needs_python,
        live=live,
    )


async def usable_models(places: Places, config: Config, checkout: Path, *, timeout: float | None = None) -> Inspection:
    """Raises a Refusal if there is none."""
    inspection = await inspect_models(config, checkout, timeout=timeout)
    if not inspection.usable:
        problem = f"No model that {places.config} allows is usable ({reasons_for(inspection.dropped)})."
        raise Refusal(RefusalCode.NO_USABLE_MODEL, problem, "Fix one of those, or add another.")
    return inspection


async def preflight_of_checks(places: Places, scanner: Scanner, workbench: Workbench) -> PreflightReport:
    """Like `preflight` for every check, but with no word of models, so that it works before any is configured."""
    checkout = workbench.checkout
    config = read_settings(places.config, checkout)
    project = read_project(checkout)
    require_a_safe_place(places, scanner, checkout, config)
    return await report_on(
        places,
        workbench,
        config=config,
        project=project,
        checks=chosen_checks(checkout, project, (), every_check=True),
        inspection=Inspection(),
        snapshot=await runtime.offload(scanner.snapshot, config.limits.untracked_file_mb),
        needs_python=False,
    )


def require_a_safe_place(places: Places, scanner: Scanner, checkout: Path, config: Config) -> None:
    """Raises a Refusal if the checkout cannot be read, or the sandbox would show too much."""
    scanner.require_checkout()
    places.create()
    if not shutil.which("git"):
        raise Refusal(RefusalCode.CHECKOUT_UNAVAILABLE, "git is not installed.", "Install git 2.32 or later.")
    _refuse_exposed_state(checkout, places, config)


async def report_on(
    places: Places,
    workbench: Workbench,
    *,
    config: Config,
    project: Project,
    checks: Mapping[str, Check],
    inspection: Inspection,
    snapshot: Snapshot,
    needs_python: bool,
    live: Live | None = None,
) -> PreflightReport:
    """Prove the sandbox, and prepare each check for the snapshot. Raises a Refusal if one of those fails."""
    sandbox = await find_sandbox(config.sandbox.backend, places.cache)
    for name, check in checks.items():
        _require_folder(workbench.store, snapshot.tree, name, check)
    to_run = checks_to_run(checks, needs_python=needs_python)
    if live and not checks:
        environment = live.environment
    else:
        environment = await runtime.offload(prepare, workbench, snapshot, list(to_run.values()), config.sandbox)
    degradations = {**sandbox.degradations, **_degradations(config, inspection, snapshot, environment)}
    if not checks and not live:
        degradations[Degradation.UNVERIFIED] = "no check was asked for"
    report = PreflightReport(
        checkout=workbench.checkout,
        places=places,
        config=config,
        project=project,
        inspection=inspection,
        proven_sandbox=sandbox,
        snapshot=snapshot,
        checks=dict(checks),
        environment=environment,
        degradations=degradations,
        rules=await in_force(workbench.checkout, places, config),
    )
    return await _with_the_cluster(report, workbench, has_checks=bool(to_run), live=live)


async def _with_the_cluster(
    report: PreflightReport, workbench: Workbench, *, has_checks: bool, live: Live | None
) -> PreflightReport:
    if not report.config.cluster:
        return report
    from sol_kernel.checks.cluster.connections import pool_for
    from sol_kernel.checks.cluster.inspection import inspect_cluster

    pool = pool_for(workbench.cluster.current() or report.config.cluster)
    setting = Setting(environment=report.environment, backend=report.sandbox, sandbox=report.config.sandbox)
    cluster = await inspect_cluster(pool, workbench, setting, report.masker, has_checks=has_checks)
    degradations = cluster.degradations
    if live and pool.settings.send_variables:
        environment = await runtime.offload(for_a_node, live, report.checkout, report.config.sandbox)
        setting = Setting(environment=environment, backend=report.sandbox, sandbox=report.config.sandbox)
        of_the_values = await inspect_cluster(pool, workbench, setting, report.masker, has_checks=True)
        degradations = of_the_values.degradations | degradations
    elif live:
        why = "what runs on this kernel's values runs here, since cluster.send_variables is off"
        degradations.setdefault(Degradation.CHECKS_STAY_HERE, why)
    return dataclasses.replace(report, cluster=cluster, degradations=report.degradations | degradations)


def _require_folder(store: Store, tree: str, name: str, check: Check) -> None:
    if check.cwd == ".":
        return
    entry = store.lookup(tree, check.cwd)
    if not entry or entry.mode != FOLDER:
        problem = f"The check {name} in sol.toml runs in {check.cwd!r}, where git would list no file."
        raise Refusal(RefusalCode.CHECK_CANNOT_START, problem, "Fix its cwd, which is taken from the checkout's root.")


def checks_to_run(checks: Mapping[str, Check], *, needs_python: bool) -> Mapping[str, Check]:
    """The checks, or else what stands in for one where acceptance tests must run without any."""
    return checks or ({NO_CHECK: BARE_PYTHON} if needs_python else {})


def reasons_for(models: Mapping[str, str]) -> str:
    """Models that cannot be used, each with its reason, on one line."""
    return "; ".join(f"{selector}: {why}" for selector, why in models.items())


def _degradations(
    config: Config, inspection: Inspection, snapshot: Snapshot, environment: Environment
) -> dict[Degradation, str]:
    found = {}
    if inspection.dropped:
        found[Degradation.MODEL_DROPPED] = reasons_for(inspection.dropped)
    if config.sandbox.network:
        found[Degradation.NETWORK_OPEN] = "config.toml gives workers and checks the network"
    if snapshot.omissions:
        files = counted(len(snapshot.omissions), "file")
        found[Degradation.FILES_LEFT_OUT] = f"the workspace lacks {files} of the checkout"
    if environment.bypasses_copy:
        why = "the project is installed as a copy, so the tree is put before it; `pip install -e .` is better"
        found[Degradation.INSTALLED_COPY] = why
    return found


def chosen_checks(
    checkout: Path, project: Project, names: Sequence[str], *, every_check: bool = False
) -> dict[str, Check]:
    """The checks to prepare, by name. Raises a Refusal if a name is unknown, or one is needed to choose."""
    if names:
        return _named_checks(project, names)
    if not project.checks:
        problem = f"{checkout / 'sol.toml'} is missing, or names no check."
        remedy = f"Run `sol-kernel init`. For a project with no tests, ask for the check {NO_CHECK!r}."
        raise Refusal(RefusalCode.CONFIG_MISSING, problem, remedy)
    if every_check or len(project.checks) == 1:
        return project.checks
    if not project.default:
        remedy = f"Name one or more of: {', '.join(project.checks)}. Or list them under `default` in that file."
        raise bad_input("sol.toml has several checks.", remedy)
    return _named_checks(project, project.default)


def _named_checks(project: Project, names: Sequence[str]) -> dict[str, Check]:
    words: list[str] = []
    for name in names:  # people also type `lint,unit`
        words += [name] if name in project.checks else filter(str.strip, name.split(","))
    chosen = {choose("check", word.strip(), [*project.checks, NO_CHECK]): None for word in words or names}
    if NO_CHECK not in chosen:
        return {name: project.checks[name] for name in chosen}
    if len(chosen) > 1:
        raise bad_input(f"{NO_CHECK!r} means no check, so it cannot stand beside others.", "Leave it out.")
    return {}


def _refuse_exposed_state(checkout: Path, places: Places, config: Config) -> None:
    ours = [*places.private, *library_for(places, config).folders]
    for name in config.sandbox.read_only:
        path = (checkout / Path(name).expanduser()).resolve()
        overlaps_ours = any(path.is_relative_to(place) or place.is_relative_to(path) for place in ours)
        if overlaps_ours or path in (Path.home(), checkout):
            problem = f"{places.config}: sandbox.read_only has {name!r}, which would show workers too much."
            raise Refusal(RefusalCode.CONFIG_INVALID, problem, "Name a narrower folder, apart from sol-kernel's own.")
