"""Mounts the dependencies for bubblewrap, each with a writable layer that ends with the run."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.sandbox.leases import Held
from sol_kernel.sandbox.mirrors import NODE_CACHES, NODE_MODULES, make_mirror, site_folders
from sol_kernel.sandbox.protocol import SandboxSpec

_ORIGINAL = ".sol-read-only"  # in a mirror: where the folder that it stands for is mounted
_LAYER_NAME_LENGTH = 16

Mount = list[str]  # bubblewrap's arguments for one mount; the last is the path inside the sandbox


def dependency_mounts(sandbox_spec: SandboxSpec, held: Mapping[str, Held]) -> list[Mount]:
    """Leaves out each one whose place in the workspace is a link, or lies behind one."""
    sources = {name: snapshot.path for name, snapshot in held.items()}
    sources |= {name: Path(path) for name, path in sandbox_spec.linked.items()}
    mounts = []
    for name, source in sources.items():
        if not sandbox_spec.can_attach(name) or any((layer / name).is_symlink() for layer in sandbox_spec.layers):
            continue
        place = sandbox_spec.checkout / name
        layer = sandbox_spec.scratch.with_name("layers") / disk.digest(name)[:_LAYER_NAME_LENGTH]
        if name not in held and name not in sandbox_spec.linked_dependencies:
            mounts.append(["--ro-bind", str(source), str(place)])
        elif sandbox_spec.lower:
            mounts.append(_overlay(source, layer, place))
        elif name not in held:
            mounts += _mirror_of_link(source, layer, place)
        elif source.name == NODE_MODULES:
            mounts += _with_node_caches(source, layer, place)
        else:
            mounts += _mirror_of_snapshot(source, layer, place)
    return mounts


def _overlay(source: Path, layer: Path, place: Path) -> Mount:
    for name in ("upper", "work"):
        (layer / name).mkdir(parents=True, exist_ok=True)
    return ["--overlay-src", str(source), "--overlay", str(layer / "upper"), str(layer / "work"), str(place)]


def unlock_layers(run: Path) -> None:
    """Make a run's folder quick to delete. Linux leaves a folder with no permissions beside each overlay."""
    for folder in run.glob("*/layers/*/work/work"):
        with suppress(OSError):
            if folder.resolve() == folder:
                folder.rmdir()


def _with_node_caches(source: Path, layer: Path, place: Path) -> list[Mount]:
    """Node resolves links, so a mirror would move every package. A snapshot has these folders to mount on."""
    mounts = [["--ro-bind", str(source), str(place)]]
    for name in NODE_CACHES:
        if not (source / name).is_dir() or (source / name).is_symlink():
            continue
        kept = disk.children(source / name)
        (layer / name).mkdir(parents=True, exist_ok=True)
        mounts.append(["--bind", str(layer / name), str(place / name)])
        for path in kept:
            if not path.is_symlink() and not (layer / name / path.name).is_symlink():
                mounts.append(["--ro-bind", str(path), str(place / name / path.name)])
    return mounts


def _mirror_of_link(source: Path, layer: Path, place: Path) -> list[Mount]:
    """The original is in sight at its own path, where the user's link leads too."""
    if not layer.exists():
        make_mirror(source, layer, shown_at={".": source})
    return [["--bind", str(layer), str(place)]]


def _mirror_of_snapshot(source: Path, layer: Path, place: Path) -> list[Mount]:
    """Each site-packages is mounted below itself, so that a package's real path still says that it is installed."""
    folders = [".", *site_folders(source)]
    if not layer.exists():
        make_mirror(source, layer, shown_at={folder: place / folder / _ORIGINAL for folder in folders})
    mounts = [["--bind", str(layer), str(place)]]
    for folder in folders:
        original = os.path.normpath(f"{folder}/{_ORIGINAL}")
        # The last command may have left a link here, which bubblewrap would follow.
        if not disk.through_link(layer, original) and not (layer / original).is_symlink():
            mounts.append(["--ro-bind", str(source / folder), str(place / original)])
    return mounts
