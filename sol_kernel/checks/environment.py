"""All that a check reads beside its tree, as a value that can be recorded."""

from __future__ import annotations

import glob
import os
import re
import site
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.build_output import take_build_output
from sol_kernel.checks.dependencies import Dependencies, fingerprint
from sol_kernel.checks.programs import Programs, find_programs, holds_a_copy
from sol_kernel.checks.runners import RUNNERS
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.config import Check, Confinement
from sol_kernel.domain.jobs import Environment
from sol_kernel.domain.trees import Snapshot
from sol_kernel.sandbox.toolchain import Toolchain, installation_of, is_installation
from sol_kernel.workspace.user_names import names_of

_DATA_ENTRIES = 20_000  # of a read_only folder that are looked at, since data sets can be huge


def manifests_among(paths: Iterable[str]) -> list[str]:
    """The files that list a project's dependencies."""
    manifest = re.compile("|".join(pattern for runner in RUNNERS for pattern in runner.manifests))
    return [path for path in paths if manifest.fullmatch(os.path.basename(path))]


def has_drifted(environment: Environment) -> bool:
    """Whether an environment outside the checkout has changed since it was recorded."""
    return any(fingerprint(path) != recorded for path, recorded in environment.outside.items())


@dataclass(kw_only=True)
class _Needs:
    """What a check needs of the host, as it is gathered."""

    checkout: Path
    snapshots: dict[str, str] = field(default_factory=dict)  # path in the tree: digest
    linked: dict[str, str] = field(default_factory=dict)  # path in the tree: path on the host
    read_only: set[str] = field(default_factory=set)
    watched: set[str] = field(default_factory=set)  # a change in one of these is drift
    variables: dict[str, str] = field(default_factory=dict)

    def is_outside(self, path: str) -> bool:
        return not Path(path).is_relative_to(self.checkout)

    def link(self, name: str, source: Path) -> None:
        self.linked[name] = str(source)
        self.watched.add(str(source))


def prepare(workbench: Workbench, snapshot: Snapshot, checks: Sequence[Check], settings: Confinement) -> Environment:
    """The one environment in which these checks, and a worker, would run. Raises a refusal if one plainly cannot."""
    checkout = workbench.checkout
    store = workbench.store
    entries = store.entries(snapshot.tree)
    manifests = {path: entries[path].oid for path in manifests_among(entries)}
    mounted = _mounted(checkout, settings)

    needs = _Needs(checkout=checkout, read_only=set(mounted))
    let_in = [name for name in _let_in(checkout, settings.include_ignored) if not store.lookup(snapshot.tree, name)]
    built, to_mount = take_build_output(workbench, snapshot, let_in)
    for name in to_mount:
        needs.link(name, (checkout / name).resolve())
    _add_installed(needs, snapshot.installed, workbench.dependencies, manifests)
    own_bins = [*_add_virtual_environments(needs), f"{checkout}/node_modules/.bin"]
    tools = Toolchain.find(checkout)
    _add_toolchain(needs, tools, own_bins)
    for check in checks:
        search = needs.variables["PATH"]
        programs = find_programs(workbench, snapshot.tree, check.argv, search=search, trusted=[*own_bins, *mounted])
        _add_programs(needs, programs, tools)
        if holds_a_copy(programs.site_folders, checkout):
            sources = checkout / "src" if store.lookup(snapshot.tree, "src") else checkout
            needs.variables["PYTHONPATH"] = str(sources)

    mounted_inside = [path for path in mounted if not needs.is_outside(path)]
    data_links = {os.path.relpath(path, checkout): os.path.realpath(path) for path in mounted_inside}
    return Environment(
        snapshots=needs.snapshots,
        linked=needs.linked | data_links,
        outside={path: fingerprint(path) for path in sorted(needs.watched)},
        read_only=tuple(sorted(filter(needs.is_outside, needs.read_only))),
        variables=needs.variables,
        manifests=manifests,
        git=names_of(checkout),
        built=built,
        data={path: fingerprint(path, most=_DATA_ENTRIES) for path in mounted},
    )


def variables_for(environment: Environment, check: Check) -> dict[str, str]:
    """The variables in which this check differs from the environment. Its own `env` goes before them."""
    return {}


def _mounted(checkout: Path, settings: Confinement) -> list[str]:
    """The absolute paths of `sandbox.read_only`. Raises a refusal if one is missing."""
    mounted = [os.path.abspath(checkout / os.path.expanduser(path)) for path in settings.read_only]
    for path in mounted:
        if not os.path.exists(path):
            problem = f"sandbox.read_only names {path}, which is missing."
            raise Refusal(RefusalCode.CONFIG_INVALID, problem, "Fix config.toml.")
    return mounted


def _let_in(checkout: Path, patterns: Sequence[str]) -> list[str]:
    """The paths in the checkout that `sandbox.include_ignored` matches."""
    names = []
    for pattern in patterns:
        for match in glob.glob(pattern, root_dir=checkout, include_hidden=True):
            name = match.rstrip("/")
            if os.path.exists(checkout / name):
                names.append(os.path.normpath(name))
    return sorted(names)


def _add_installed(needs: _Needs, names: Iterable[str], dependencies: Dependencies, manifests: dict[str, str]) -> None:
    """A folder of dependencies is copied. A link to one is mounted, and watched."""
    for name in names:
        folder = needs.checkout / name
        source = folder.resolve()
        if source == folder:
            needs.snapshots[name] = dependencies.snapshot(source, needs.checkout, manifests)
        elif source.name == "node_modules" or is_installation(source):  # a clone's link may point anywhere
            needs.link(name, source)
            needs.read_only.add(str(source))


def _add_virtual_environments(needs: _Needs) -> list[str]:
    """Add the Python that each of the project's environments is made from. Returns their folders of programs."""
    bins = []
    for name in (*needs.snapshots, *needs.linked):
        folder = needs.checkout / name
        if (folder / "pyvenv.cfg").exists():
            needs.read_only.update(installation_of(f"{folder}/bin/python"))
            needs.watched.add(os.path.realpath(folder / "bin/python"))
            bins.append(f"{folder}/bin")
    return bins


def _add_toolchain(needs: _Needs, tools: Toolchain, own_bins: Sequence[str]) -> None:
    needs.read_only.update(tools.read_only)
    for runner in RUNNERS:  # no package manager may install or download
        needs.variables.update(runner.offline)
    needs.variables.update(tools.env)
    needs.variables["PATH"] = os.pathsep.join([*own_bins, tools.search])


def _add_programs(needs: _Needs, programs: Programs, tools: Toolchain) -> None:
    for program in programs.paths:
        needs.read_only.update(installation_of(program, tools.search))
        if needs.is_outside(program):
            needs.watched.add(os.path.realpath(program))
    needs.watched.update(filter(needs.is_outside, programs.site_folders))
    if site.getusersitepackages() in programs.site_folders:
        needs.read_only.add(site.getusersitepackages())
        needs.variables["PYTHONUSERBASE"] = site.getuserbase()
