"""Finds the environments that a check's wrappers ask for. The user builds them; the sandbox never does."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from sol_kernel.checks.locate import conda, managers, pythons, tox_settings
from sol_kernel.checks.locate.sessions import built_in, nox_environments, tox_settings_in
from sol_kernel.checks.runners.runner import Wanted
from sol_kernel.workspace.scan_environments import is_environment

_TOX_OWN = ".tox"  # where tox installs a newer tox, if the project requires one


@dataclass(frozen=True, kw_only=True)
class Built:
    environments: list[Path] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)  # that tell the wrapper where they are
    to_build: str = ""  # the command that builds what is missing; empty if nothing is
    is_entered: bool = True  # the first is the project's own, and goes first on PATH
    skipped: str = ""  # its name, if tox was tried and found no Python for it


def find(wanted: Wanted, checkout: Path) -> Built:
    project = Path(os.path.normpath(checkout / wanted.folder))
    return _FINDERS.get(wanted.tool, _of_manager)(wanted, project, checkout)


def _of_tox(wanted: Wanted, project: Path, _checkout: Path) -> Built:
    settings = tox_settings_in(project) or tox_settings.ToxSettings(sections={})
    store = Path(os.path.normpath(project / settings.work_folder))
    own = [store / _TOX_OWN] if is_environment(store / _TOX_OWN) else []
    if not wanted.name:
        found = built_in(store)
        return Built(environments=found + own, to_build="" if found else "tox --notest", is_entered=False)
    folder = Path(os.path.normpath(project / settings.folder_of(wanted.name)))
    if is_environment(folder):
        return Built(environments=[folder, *own], is_entered=False)
    if folder.is_dir() and not wanted.is_named and built_in(store):
        return Built(skipped=folder.name, is_entered=False)
    return Built(to_build=f"tox -e {shlex.quote(wanted.name)} --notest")


def _of_nox(wanted: Wanted, project: Path, _checkout: Path) -> Built:
    found = nox_environments(project, wanted.name)
    to_build = f"nox -s {shlex.quote(wanted.name)} --install-only" if wanted.name and not found else ""
    return Built(environments=found, to_build=to_build, is_entered=False)


def _of_pixi(wanted: Wanted, project: Path, _checkout: Path) -> Built:
    found = [folder for folder in built_in(project / ".pixi/envs") if wanted.name in ("", folder.name)]
    found.sort(key=lambda folder: folder.name != "default")
    to_build = f"pixi install -e {shlex.quote(wanted.name or 'default')}"
    return Built(environments=found, to_build="" if found else to_build)


def _of_conda(wanted: Wanted, project: Path, _checkout: Path) -> Built:
    is_path = "/" in wanted.name
    prefix = Path(os.path.normpath(project / wanted.name)) if is_path else conda.named(wanted.name)
    if not prefix or not conda.is_conda(prefix):
        return Built(to_build=f"conda env create {'-p' if is_path else '-n'} {shlex.quote(wanted.name)}")
    root = prefix if wanted.name == "base" else prefix.parent.parent
    variables = {"CONDA_ENVS_PATH": str(prefix.parent), "MAMBA_ROOT_PREFIX": str(root)}
    return Built(environments=[prefix], variables={} if is_path else variables)


def _of_hatch(wanted: Wanted, project: Path, _checkout: Path) -> Built:
    found = managers.hatch_environments(project, wanted.name)
    if not found:
        is_for_tests = wanted.name == "hatch-test"
        return Built(to_build="hatch test" if is_for_tests else f"hatch env create {shlex.quote(wanted.name)}")
    return Built(environments=found[:1], variables={"HATCH_ENV_TYPE_VIRTUAL_PATH": str(found[0])})


def _of_manager(wanted: Wanted, project: Path, checkout: Path) -> Built:
    """Poetry, PDM and Pipenv each run in the activated environment, so that is how they are told of theirs."""
    managed = pythons.managed_by(wanted.tool, project)
    in_project = pythons.inside(project, project)
    usual = [folder for folder in in_project if folder.name == ".venv"]
    found = [*managed, *usual] if wanted.tool == "pdm" else [*usual, *managed]
    if active := pythons.activated():
        found.append(active)
    found += pythons.inside(project, checkout)
    if found:
        variables = {"VIRTUAL_ENV": str(found[0]), "PDM_IGNORE_SAVED_PYTHON": "1", "PIPENV_VERBOSITY": "-1"}
        return Built(environments=found[:1], variables=variables)
    if wanted.tool == "poetry" and not managers.poetry_makes_environments(project):
        return Built()
    return Built(to_build="pipenv install --dev" if wanted.tool == "pipenv" else f"{wanted.tool} install")


_FINDERS: dict[str, Callable[[Wanted, Path, Path], Built]] = {
    "tox": _of_tox,
    "nox": _of_nox,
    "pixi": _of_pixi,
    "conda": _of_conda,
    "hatch": _of_hatch,
}
