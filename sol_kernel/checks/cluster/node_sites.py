"""Turns the kernel's setting into one that names this node's own files."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sol_kernel.checks.cluster.messages import Parcel, Prepare
from sol_kernel.checks.cluster.node_parcels import Parcels
from sol_kernel.checks.copies import fingerprint
from sol_kernel.domain.jobs import Setting
from sol_kernel.sandbox.protocol import StandIns


@dataclass(frozen=True, kw_only=True)
class Site:
    """All that a node needs for the jobs of one setting, but for their trees."""

    checkout: Path
    setting: Setting
    stand_ins: StandIns
    copies: Mapping[str, Parcel]  # by digest
    carried: tuple[str, ...]  # the keys of its other parcels in the cache
    cache_bytes: int


def watched_here(request: Prepare) -> dict[str, str]:
    """The fingerprints that this node's own files have, where the kernel watches for drift."""
    return {path: fingerprint(path) for path in request.setting.environment.outside}


def site_for(request: Prepare, parcels: Parcels, carried: list[Parcel], watched: Mapping[str, str]) -> Site:
    """`carried` are the parcels that the cache holds. The node has the others at their own paths."""
    environment = request.setting.environment
    in_cache = {parcel.path: str(parcels.path_of(parcel)) for parcel in carried if not parcel.is_copy}

    def here(path: str) -> str:
        root = next((root for root in in_cache if Path(path).is_relative_to(root)), None)
        return in_cache[root] + path.removeprefix(root) if root else path

    linked = {name: here(path) for name, path in environment.linked.items()}
    shown = [parcel.path for parcel in request.parcels if parcel.is_shown]
    read_only = [path for path in environment.read_only if here(path) == path]
    read_only += [here(path) for path in environment.linked.values() if path in environment.read_only]
    variables = dict(environment.variables)
    if request.zone and request.zone != own_zone():
        variables.setdefault("TZ", request.zone)
    environment = replace(
        environment,
        linked=linked,
        read_only=tuple(dict.fromkeys(read_only)),
        outside={path: mark for path, mark in watched.items() if here(path) == path},
        variables=variables,
    )
    stand_ins = {path: in_cache[path] for path in shown if path in in_cache}
    return Site(
        checkout=Path(request.checkout),
        setting=replace(request.setting, environment=environment),
        stand_ins=StandIns(paths=stand_ins, home=Path(request.home)),
        copies={parcel.key: parcel for parcel in carried if parcel.is_copy},
        carried=tuple(parcel.key for parcel in carried if not parcel.is_copy),
        cache_bytes=request.cache_bytes,
    )


def own_zone() -> str | None:
    """The name of this machine's time zone, if its settings give one."""
    _, is_named, name = os.path.realpath("/etc/localtime").partition("/zoneinfo/")
    return name if is_named else None
