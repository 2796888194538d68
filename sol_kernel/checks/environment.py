"""All that a check reads beside its tree, as a value that can be recorded."""

from __future__ import annotations

import functools
import glob
import json
import os
import re
import shutil
import site
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.commands import trace
from sol_kernel.checks.dependencies import Dependencies, fingerprint
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.config import Check, Confinement
from sol_kernel.domain.jobs import Environment
from sol_kernel.domain.trees import Snapshot
from sol_kernel.sandbox.leases import Lease
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.sandbox.toolchain import Toolchain, installation_of, is_installation, layered_on
from sol_kernel.workspace.store import LINK, Store
from sol_kernel.workspace.views import View

_MANIFEST = re.compile(
    r"pyproject\.toml|setup\.(?:py|cfg)|requirements[\w.-]*\.txt|(?:uv|poetry|pdm|Pipfile|yarn|bun|Cargo)\.lock|Pipfile"
    r"|pylock\.toml|environment\.ya?ml|package(?:-lock)?\.json|pnpm-lock\.yaml|Cargo\.toml|go\.(?:mod|sum)"
)
# No package manager may install or download.
_OFFLINE = {"UV_NO_SYNC": "1", "UV_OFFLINE": "1", "PIP_NO_INDEX": "1", "npm_config_offline": "true", "GOPROXY": "off"}
_DATA_ENTRIES = 20_000  # of a read_only folder that are looked at, since data sets can be huge


def is_manifest(path: str) -> bool:
    return bool(_MANIFEST.fullmatch(os.path.basename(path)))


def has_drifted(environment: Environment) -> bool:
    """Whether an environment outside the checkout has changed since it was recorded."""
    return any(fingerprint(path) != recorded for path, recorded in environment.outside.items())


def prepare(workbench: Workbench, snapshot: Snapshot, check: Check | None, settings: Confinement) -> Environment:
    """Raises a refusal if the check plainly cannot start."""
    checkout = workbench.checkout
    store = workbench.store
    dependencies = workbench.dependencies
    manifests = {name: entry.oid for name, entry in store.entries(snapshot.tree).items() if is_manifest(name)}
    mounted = tuple(os.path.abspath(checkout / os.path.expanduser(path)) for path in settings.read_only)
    for path in mounted:
        if not os.path.exists(path):
            raise Refusal(
                RefusalCode.CONFIG_INVALID, f"sandbox.read_only names {path}, which is missing.", "Fix config.toml."
            )
    linked = {name: str((checkout / name).resolve()) for name in _let_in(checkout, settings.include_ignored)}
    linked = {name: path for name, path in linked.items() if not store.lookup(snapshot.tree, name)}
    data = {os.path.relpath(p, checkout): os.path.realpath(p) for p in mounted if Path(p).is_relative_to(checkout)}
    snapshots, read_only, watched = {}, set(mounted), set(linked.values())
    for name in snapshot.installed:
        source = (checkout / name).resolve()
        if source == checkout / name:
            snapshots[name] = dependencies.snapshot(source, checkout, manifests)
        elif source.name == "node_modules" or is_installation(source):  # a clone's link may point anywhere
            linked[name] = str(source)
            read_only.add(str(source))
            watched.add(str(source))

    pythons = [checkout / name for name in (*snapshots, *linked) if (checkout / name / "pyvenv.cfg").exists()]
    tools = Toolchain.find(checkout)
    own_bins = [*(f"{python}/bin" for python in pythons), f"{checkout}/node_modules/.bin"]
    variables = {**_OFFLINE, **tools.env, "PATH": os.pathsep.join([*own_bins, tools.search])}
    read_only.update(tools.read_only)
    for python in pythons:
        read_only.update(installation_of(f"{python}/bin/python"))
        watched.add(os.path.realpath(python / "bin/python"))

    sites: list[str] = []
    if check:
        program = _program(checkout, store, snapshot.tree, check.argv[0], variables["PATH"], [*own_bins, *mounted])
        found = trace(check.argv, functools.partial(store.contents, snapshot.tree))
        python_program = program and re.match(r"py|coverage", os.path.basename(program))
        interpreter = program if python_program else None
        if not interpreter and found.runners & {"python", "pytest"}:
            interpreter = shutil.which("python3", path=variables["PATH"])
        for used in filter(None, {program, interpreter}):
            read_only.update(installation_of(used, tools.search))
            if not Path(used).is_relative_to(checkout):
                watched.add(os.path.realpath(used))
        sites = _site_folders(interpreter) if interpreter else []
        watched.update(folder for folder in sites if not Path(folder).is_relative_to(checkout))
        if site.getusersitepackages() in sites:
            read_only.add(site.getusersitepackages())
            variables["PYTHONUSERBASE"] = site.getuserbase()
        lacks_pytest = sites and not any(os.path.isdir(f"{folder}/pytest") for folder in sites)
        if python_program and check.argv[1:3] == ("-m", "pytest") and lacks_pytest:
            problem = f"The check in {checkout}/sol.toml runs pytest, which {program} does not have."
            raise Refusal(RefusalCode.CHECK_CANNOT_START, problem, "Install pytest there.")
    if _holds_a_copy(sites, checkout):
        variables["PYTHONPATH"] = str(checkout / "src" if store.lookup(snapshot.tree, "src") else checkout)
    return Environment(
        snapshots=snapshots,
        linked=linked | data,
        outside={path: fingerprint(path) for path in sorted(watched)},
        read_only=tuple(sorted(path for path in read_only if not Path(path).is_relative_to(checkout))),
        variables=variables,
        manifests=manifests,
        data={path: fingerprint(path, most=_DATA_ENTRIES) for path in mounted},
    )


def _let_in(checkout: Path, patterns: Sequence[str]) -> list[str]:
    found = (
        name.rstrip("/") for pattern in patterns for name in glob.glob(pattern, root_dir=checkout, include_hidden=True)
    )
    return sorted(os.path.normpath(name) for name in found if os.path.exists(checkout / name))


def _program(checkout: Path, store: Store, tree: str, name: str, search: str, trusted: list[str]) -> str | None:
    """The check's program on the host; None if it is a script of the tree's own."""

    def refuse(why: str, remedy: str) -> Refusal:
        return Refusal(
            RefusalCode.CHECK_CANNOT_START, f"The check in {checkout}/sol.toml runs {name!r}, {why}.", remedy
        )

    path = os.path.normpath(checkout / name) if "/" in name else shutil.which(name, path=search)
    if not path or not os.path.isfile(path):
        hint = "Give argv one word for each item." if " " in name else "Install it, or fix argv."
        raise refuse("which does not exist", hint)
    if not os.access(path, os.X_OK):
        raise refuse("which is not executable", "Run `chmod +x` on it, or put its interpreter first in argv.")
    entry = Path(path).is_relative_to(checkout) and store.lookup(tree, os.path.relpath(path, checkout))
    if entry and (entry.mode != LINK or Path(path).resolve().is_relative_to(checkout)):
        return None
    # sol.toml comes with a clone, so it may not bring a new part of the host into the sandbox.
    folder = Path(path).parent
    known = str(folder) in search.split(os.pathsep) or any(Path(path).is_relative_to(place) for place in trusted)
    if not known and (folder.is_relative_to(checkout) or not is_installation(folder.parent)):
        raise refuse("which the sandbox cannot see", "List its folder under sandbox.read_only in config.toml.")
    return path


def _site_folders(program: str) -> list[str]:
    prefix = Path(program).parent.parent
    config = prefix / "pyvenv.cfg"
    isolated = config.exists() and not re.search(rb"(?i)include-system-site-packages *= *true", config.read_bytes())
    base = Path(os.path.realpath(prefix / "bin/python3" if config.exists() else program)).parent.parent
    prefixes = [prefix, *layered_on(prefix), *([] if isolated else [base, base / "local"])]
    found = {str(folder) for p in prefixes for folder in p.glob("lib/python3*/*-packages")}
    if found and not isolated and os.path.isdir(site.getusersitepackages()):
        found.add(site.getusersitepackages())
    return sorted(found)


def _holds_a_copy(sites: list[str], checkout: Path) -> bool:
    """Whether the project is installed as a copy, which tests would import in place of the work."""
    for record in (path for folder in sites for path in Path(folder).glob("*.dist-info/direct_url.json")):
        with suppress(ValueError, LookupError):
            origin = json.loads(record.read_bytes())
            if origin["url"].rstrip("/") == checkout.as_uri() and not origin["dir_info"].get("editable"):
                return True
    return False


def _lease(dependencies: Dependencies, digest: str, owner: str, checkout: Path, name: str) -> Lease:
    """Lease a snapshot. One that the cache has lost is taken again, and serves if the user's folder is the same."""
    try:
        return dependencies.lease(digest, owner)
    except Refusal:
        if not (checkout / name).is_dir():
            raise
    dependencies.snapshot(checkout / name, checkout, {})
    return dependencies.lease(digest, owner)


@contextmanager
def confine(workbench: Workbench, view: View, environment: Environment, settings: Confinement) -> Iterator[SandboxSpec]:
    """What a program in this view may see. Its dependencies are leased until the block ends."""
    checkout = workbench.checkout
    dependencies = workbench.dependencies
    with ExitStack() as stack:
        leases = {}
        for name, digest in environment.snapshots.items():
            leases[name] = _lease(dependencies, digest, view.run.name, checkout, name)
            stack.callback(leases[name].release)
        sandbox_spec = SandboxSpec(
            owner=view.run.name,
            checkout=checkout,
            folder=view.folder,
            run=view.run,
            settings=settings,
            lower=view.lower,
            leases=leases,
            linked=environment.linked,
            read_only=(*environment.read_only, *view.borrowed),
            hidden=workbench.hidden,
            env=environment.variables,
        )
        if not view.overlay:
            view.cut_links(checkout, [checkout, *sandbox_spec.visible()])
        yield sandbox_spec
