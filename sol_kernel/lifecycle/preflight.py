"""Finds out, without spending, whether a delegation can work."""

from __future__ import annotations

import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from sol_kernel import runtime, workers
from sol_kernel.checks import Environment, prepare
from sol_kernel.config import Check, Config, Model, Project, read_config, read_project
from sol_kernel.evidence.fence import one_line
from sol_kernel.lifecycle.station import Station
from sol_kernel.sandbox import Sandbox, find_sandbox
from sol_kernel.spec import NO_CHECK
from sol_kernel.vocabulary import Cause, Degradation, Refusal, choose, counted
from sol_kernel.workspace import Snapshot


@dataclass
class Report:
    checkout: Path
    config: Config
    project: Project
    models: dict[str, Model]  # those that survived, in the allowlist's order
    dropped: dict[str, str]
    jail: Sandbox
    snapshot: Snapshot
    degradations: dict[Degradation, str]
    host_degradations: dict[Degradation, str]  # for models that an RLM host runs
    checks: dict[str, tuple[Check | None, Environment]] = field(default_factory=dict)

    @property
    def sandbox(self) -> str:
        return self.jail.backend.name

    def __repr__(self) -> str:
        lines = [f"checkout: {self.checkout}", f"sandbox: {self.sandbox}"]
        lines += [f"model: {name} ({model.agent or model.worker})" for name, model in self.models.items()]
        for name, (check, environment) in self.checks.items():
            lines.append(
                f"check {name}: {shlex.join(check.argv) if check else 'nothing runs'} (dependencies: {environment.id})"
            )
        lines += [f"degradation {code}: {why}" for code, why in (self.degradations | self.host_degradations).items()]
        lines += [f"left out: {omission}" for omission in self.snapshot.omissions[:20]]
        if (more := len(self.snapshot.omissions) - 20) > 0:
            lines.append(f"left out: {more} more")
        return "\n".join(one_line(line, 500) for line in lines)


async def preflight(station: Station, check: str | None = None, *, every_check: bool = False) -> Report:
    checkout = station.checkout
    station.scanner.require_checkout()
    station.places.create()
    config, project = read_config(station.places.config), read_project(checkout)
    if not shutil.which("git"):
        raise Refusal(Cause.CHECKOUT_UNAVAILABLE, "git is not installed.", "Install git 2.32 or later.")
    _refuse_exposed_state(station, config)
    names = _chosen_checks(checkout, project, check, every_check)

    models = {selector: _settled(selector, config.models.get(selector, Model())) for selector in config.allowlist}
    inspection = await workers.inspect_models(models, config, checkout)
    dropped = "; ".join(f"{selector}: {why}" for selector, why in inspection.dropped.items())
    if len(inspection.dropped) == len(models):
        problem = f"No model that {station.places.config} allows is usable ({dropped})."
        raise Refusal(Cause.NO_USABLE_MODEL, problem, "Mend one of those, or add another.")
    jail = await find_sandbox(config.sandbox.backend, station.places.cache)
    snapshot = await runtime.offload(station.scanner.snapshot, config.limits.untracked_file_mb)

    omitted = len(snapshot.omissions)
    found = {
        **jail.degradations,
        Degradation.MODEL_DROPPED: dropped,
        Degradation.NETWORK_OPEN: "config.toml gives workers and checks the network" * config.sandbox.network,
        Degradation.FILES_LEFT_OUT: f"the workspace lacks {counted(omitted, 'file')} of the checkout" * bool(omitted),
    }
    report = Report(
        checkout,
        config,
        project,
        {s: m for s, m in models.items() if s not in inspection.dropped},
        inspection.dropped,
        jail,
        snapshot,
        {code: why for code, why in found.items() if why},
        inspection.host_degradations,
    )
    for name in names:
        chosen = project.checks.get(name)
        environment = await runtime.offload(
            prepare, checkout, station.store, snapshot, chosen, config.sandbox, station.copies
        )
        report.checks[name] = chosen, environment
        if not chosen:
            report.degradations[Degradation.UNVERIFIED] = "no check was asked for"
        if "PYTHONPATH" in environment.variables:
            why = "the project is installed as a copy, so the tree is put before it; `pip install -e .` is better"
            report.degradations[Degradation.INSTALLED_COPY] = why
    return report


def _settled(selector: str, model: Model) -> Model:
    usual = "rlm" if workers.in_rlm_host() and not model.base_url else "builtin"
    model = replace(model, worker=model.worker or ("acp" if model.agent else usual))
    return workers.through_gateway(selector, model)


def _chosen_checks(checkout: Path, project: Project, check: str | None, every_check: bool) -> list[str]:
    if check:
        return [choose("check", check, [*project.checks, NO_CHECK])]
    if not project.checks:
        problem = f"{checkout / 'sol.toml'} is missing, or names no check."
        remedy = f"Run `sol-kernel init`. For a project with no tests, ask for the check {NO_CHECK!r}."
        raise Refusal(Cause.CONFIG_MISSING, problem, remedy)
    if len(project.checks) > 1 and not every_check:
        raise Refusal(Cause.BAD_INPUT, "sol.toml has several checks.", f"Name one of: {', '.join(project.checks)}.")
    return list(project.checks)


def _refuse_exposed_state(station: Station, config: Config) -> None:
    guarded = [*station.places.private, *station.library(config).folders]
    for name in config.sandbox.read_only:
        path = (station.checkout / Path(name).expanduser()).resolve()
        if path in (Path.home(), station.checkout) or any(
            path.is_relative_to(g) or g.is_relative_to(path) for g in guarded
        ):
            problem = f"{station.places.config}: sandbox.read_only has {name!r}, which would show workers too much."
            raise Refusal(Cause.CONFIG_INVALID, problem, "Name a narrower folder, apart from sol-kernel's own.")
