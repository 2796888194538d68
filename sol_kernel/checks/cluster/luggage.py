"""Works out what a check must take to a node, or why it cannot travel."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from sol_kernel.base import disk
from sol_kernel.base.masking import Masker
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.cluster.listing import mark_of, place_of, walk
from sol_kernel.checks.cluster.messages import Parcel, Prepare
from sol_kernel.checks.cluster.node_sites import own_zone
from sol_kernel.checks.environment import SYSTEM_ZONE
from sol_kernel.checks.locate import conda
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.jobs import Environment, Setting
from sol_kernel.sandbox.leases import Held, redeem
from sol_kernel.sandbox.mirrors import NODE_MODULES
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.sandbox.toolchain import is_installation, is_system, system_folders
from sol_kernel.workspace.ignores import looks_like_credentials

MAX_DATA_BYTES = 256 << 20
_MAX_DATA_FILES = 5000
_OWNER = "cluster"


def why_it_stays(setting: Setting, masker: Masker) -> str | None:
    """Why the checks of this setting must run on this machine. None if they can travel."""
    environment = setting.environment
    if setting.sandbox.reaches_servers:
        return "they may use servers on this machine (sandbox.ports)"
    if passed := [name for name in setting.sandbox.env if name in os.environ]:
        return f"the value of {passed[0]} stays on this machine (sandbox.env)"
    operators = {*environment.read_only, *map(os.path.realpath, environment.data)}
    for name, source in environment.linked.items():
        if source not in operators and not _is_installed(Path(source)):
            return f"{name} is too large to copy, or may hold a secret (sandbox.include_ignored)"
    for path in environment.data:
        if not is_installation(Path(path)) and not is_system(Path(path)) and (why := _why_data_stays(path, masker)):
            return f"{path} {why} (sandbox.read_only)"
    return None


def _is_installed(source: Path) -> bool:
    """Whether it is an environment or a node_modules, or a public part of a conda environment."""
    return source.name == NODE_MODULES or is_installation(source) or any(map(conda.is_conda, source.parents))


def _why_data_stays(root: str, masker: Masker) -> str | None:
    if root.startswith("/etc/"):
        return "is among this machine's own settings"
    files: list[Path] = []
    size = 0
    for name, status in walk(root, bytecode=False):
        size += status.st_size
        if size > MAX_DATA_BYTES or len(files) > _MAX_DATA_FILES:
            return f"is over {MAX_DATA_BYTES >> 20} MB or {_MAX_DATA_FILES:,} files"
        if stat.S_ISREG(status.st_mode):
            files.append(Path(place_of(root, name)))
        elif not stat.S_ISDIR(status.st_mode) and not stat.S_ISLNK(status.st_mode):
            return "holds a socket or a device"
    if any(looks_like_credentials(str(file).lstrip("/"), file, masker) for file in files):
        return "holds what looks like a credential"
    return None


def pack_for(workbench: Workbench, setting: Setting, *, site: str, cache_bytes: int) -> Prepare:
    """What a node is told of a setting. Raises a Refusal if a copy is lost, and cannot be made again."""
    environment = setting.environment
    needed = [path for path in environment.read_only if path not in environment.unused]
    shown = [path for path in visible(workbench, needed) if path not in system_folders()]
    linked = {path for path in environment.linked.values() if not _lies_in(path, shown)}
    of_system = {path for path in (*environment.outside, *environment.data) if is_system(Path(path))} - {SYSTEM_ZONE}

    def parcel_of(path: str) -> Parcel:
        left_out = tuple(os.path.relpath(part, path) for part in environment.unused if part.startswith(f"{path}/"))
        mark = mark_of(path, left_out)
        key = disk.digest((path, mark, left_out))
        return Parcel(
            key=key, path=path, mark=mark, left_out=left_out, is_system=path in of_system, is_shown=path in shown
        )

    parcels = [parcel_of(path) for path in sorted({*shown, *linked, *of_system})]
    for digest in environment.copies:
        with held_copy(workbench, environment, digest) as held:
            files = workbench.dependencies.files_of(digest)
            parcels.append(Parcel(key=digest, path=held.path.name, is_copy=True, movable=held.movable, files=files))
    travelling = replace(
        environment,
        read_only=tuple(path for path in needed if _lies_in(path, shown) or path in environment.linked.values())
        + tuple(path for path in shown if path not in needed),
        outside={path: "" for path in environment.outside if path != SYSTEM_ZONE},
        manifests={},
        data={},
        by_check={},
        unused=(),
    )
    sandbox = replace(setting.sandbox, env=(), read_only=(), include_ignored=())
    return Prepare(
        site=site,
        checkout=str(workbench.checkout),
        home=str(Path.home()),
        setting=replace(setting, environment=travelling, sandbox=sandbox),
        parcels=tuple(parcels),
        zone=own_zone(),
        cache_bytes=cache_bytes,
    )


def visible(workbench: Workbench, read_only: list[str]) -> list[str]:
    """The paths that a sandbox on this machine would show, system folders included."""
    checkout = workbench.checkout
    spec = SandboxSpec(
        owner=_OWNER,
        checkout=checkout,
        folder=checkout,
        run=checkout,
        read_only=tuple(read_only),
        hidden=workbench.hidden,
    )
    return spec.visible()


def _lies_in(path: str, roots: list[str]) -> bool:
    return any(Path(path).is_relative_to(root) for root in roots)


@contextmanager
def held_copy(workbench: Workbench, environment: Environment, digest: str) -> Iterator[Held]:
    """Lease a copy from the kernel's cache. One that is lost is taken again. Raises a Refusal if that then differs."""
    dependencies = workbench.dependencies
    checkout = workbench.checkout
    try:
        lease = dependencies.lease(digest, _OWNER)
    except Refusal:
        name = next((name for name, other in environment.snapshots.items() if other == digest), None)
        if name is None:
            dependencies.snapshot_files(checkout, dependencies.files_of(digest))
        elif (checkout / name).is_dir():
            dependencies.snapshot(checkout / name, checkout, {})
        lease = dependencies.lease(digest, _OWNER)
    try:
        yield redeem(lease, _OWNER)
    finally:
        lease.release()
