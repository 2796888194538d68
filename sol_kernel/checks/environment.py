"""All that a check reads beside its tree, as a value that can be recorded."""

from __future__ import annotations

import glob
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.build_output import take_build_output
from sol_kernel.checks.check_setup import set_up
from sol_kernel.checks.dependencies import fingerprint
from sol_kernel.checks.needs import Needs
from sol_kernel.checks.runners import RUNNERS
from sol_kernel.checks.unused import unused_by
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.config import Check, Confinement
from sol_kernel.domain.jobs import Environment
from sol_kernel.domain.trees import Snapshot
from sol_kernel.sandbox.toolchain import Toolchain
from sol_kernel.workspace.scan_environments import is_in_tool_folder
from sol_kernel.workspace.user_names import names_of

_DATA_ENTRIES = 20_000  # of a read_only folder that are looked at, since data sets can be huge
_REGIONAL = re.compile(r"TZ|TZDIR|LANG|LANGUAGE|LC_[A-Z]+|LOCALE_ARCHIVE")
SYSTEM_ZONE = "/etc/localtime"
# The program that starts a sandbox would obey these. Only a check gets them, since its own never reach that program.
_OBEYED_BY_THE_LOADER = re.compile(r"(?:LD|DYLD|GLIBC|MALLOC)_\w*|GCONV_PATH|LOCPATH|NLSPATH")
_JUST_NOW_SECONDS = 2.0

_last_seen: dict[str, tuple[str, float]] = {}  # by path: the latest fingerprint of an environment, and its time


def manifests_among(paths: Iterable[str]) -> list[str]:
    """The files that list a project's dependencies."""
    manifest = re.compile("|".join(pattern for runner in RUNNERS for pattern in runner.manifests))
    return [path for path in paths if manifest.fullmatch(os.path.basename(path))]


def has_drifted(environment: Environment) -> bool:
    """Whether an environment outside the checkout has changed since it was recorded."""
    return any(_look_at(path) != recorded for path, recorded in environment.outside.items())


def has_drifted_already(environment: Environment) -> bool:
    """The same, for a run that asks `has_drifted` when it ends. A look that was taken just now is not repeated."""
    outside = environment.outside.items()
    return any(not _was_just_seen(path, recorded) and _look_at(path) != recorded for path, recorded in outside)


def _look_at(path: str) -> str:
    seen = fingerprint(path)
    _last_seen[path] = (seen, time.monotonic())
    return seen


def _was_just_seen(path: str, recorded: str) -> bool:
    seen, when = _last_seen.get(path, ("", 0))
    return seen == recorded and time.monotonic() - when < _JUST_NOW_SECONDS


def prepare(workbench: Workbench, snapshot: Snapshot, checks: Sequence[Check], settings: Confinement) -> Environment:
    """The one environment in which these checks, and a worker, would run. Raises a refusal if one plainly cannot."""
    checkout = workbench.checkout
    store = workbench.store
    entries = store.entries(snapshot.tree)
    manifests = {path: entries[path].oid for path in manifests_among(entries)}
    mounted = mounted_paths(checkout, settings)
    tools = Toolchain.find(checkout)

    needs = Needs(workbench=workbench, tree=snapshot.tree, tools=tools, manifests=manifests, mounted=mounted)
    needs.read_only.update(mounted)
    needs.watched.add(SYSTEM_ZONE)
    let_in = [name for name in _let_in(checkout, settings.include_ignored) if not store.lookup(snapshot.tree, name)]
    built, to_mount = take_build_output(workbench, snapshot, let_in)
    for name in to_mount:
        needs.link(name, (checkout / name).resolve())
    for name in snapshot.installed:
        if not is_in_tool_folder(name):  # one of those is added only for a check that uses it
            needs.add_dependencies(checkout / name)

    common = common_variables(tools)
    of_each = [common | set_up(needs, check) for check in checks] or [common | set_up(needs, None)]
    shared = _for_the_worker(of_each)
    by_check = {}
    for check, variables in zip(checks, of_each, strict=False):
        if differing := _differences(check, variables, shared):
            by_check[_key_of(check)] = differing

    searches = [(variables | check.env)["PATH"] for check, variables in zip(checks, of_each, strict=False)]
    mounted_inside = [path for path in mounted if not needs.is_outside(path)]
    data_links = {os.path.relpath(path, checkout): os.path.realpath(path) for path in mounted_inside}
    return Environment(
        snapshots={name: digest for name, digest in needs.snapshots.items() if name not in data_links},
        linked=needs.linked | data_links,
        outside={path: _look_at(path) for path in sorted(needs.watched)},
        read_only=tuple(sorted(filter(needs.is_outside, {*needs.read_only, *tools.read_only}))),
        unused=unused_by(needs, checks, searches),
        variables=shared,
        manifests=manifests,
        git=names_of(checkout),
        built=built,
        data=fingerprints_of_data(mounted),
        by_check=by_check,
        bypasses_copy=needs.bypasses_copy,
    )


def fingerprints_of_data(mounted: Iterable[str]) -> dict[str, str]:
    return {path: fingerprint(path, most=_DATA_ENTRIES) for path in mounted}


def variables_for(environment: Environment, check: Check) -> dict[str, str]:
    """The variables to lay over this check's `env`. Empty unless the task's checks need different ones."""
    return dict(environment.by_check.get(_key_of(check), {}))


def _for_the_worker(of_each: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """The variables of all the checks, since a worker may run any. Where they differ, the first check's stand."""
    shared: dict[str, str] = {}
    for variables in of_each:
        for name, value in variables.items():
            if not _OBEYED_BY_THE_LOADER.fullmatch(name):
                shared.setdefault(name, value)
    return shared


def _key_of(check: Check) -> str:
    return disk.digest((check.argv, check.cwd, sorted(check.env.items())))


def _differences(check: Check, variables: Mapping[str, str], shared: Mapping[str, str]) -> dict[str, str]:
    """The check's own `env` stands, except that its PYTHONPATH must not drop what keeps the tests on the work."""
    wanted = dict.fromkeys(shared, "") | dict(variables)
    differing = {name: value for name, value in wanted.items() if value != shared.get(name) and name not in check.env}
    if check.env.get("PYTHONPATH") is not None and variables.get("PYTHONPATH"):
        differing["PYTHONPATH"] = os.pathsep.join(filter(None, [check.env["PYTHONPATH"], variables["PYTHONPATH"]]))
    return differing


def common_variables(tools: Toolchain) -> dict[str, str]:
    variables = {name: value for name, value in sorted(os.environ.items()) if _REGIONAL.fullmatch(name)}
    if not variables.get("LANG"):  # the sandbox's own, with UTF-8, serves better than none
        variables.pop("LANG", None)
    for runner in RUNNERS:  # no package manager may install or download
        variables.update(runner.offline)
    return variables | tools.env


def mounted_paths(checkout: Path, settings: Confinement) -> list[str]:
    """The absolute paths of `sandbox.read_only`. Raises a refusal if one is missing, unless it is another project's."""
    mounted = []
    for written in map(os.path.expanduser, settings.read_only):
        path = os.path.abspath(checkout / written)
        if os.path.exists(path):
            mounted.append(path)
        elif os.path.isabs(written):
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
