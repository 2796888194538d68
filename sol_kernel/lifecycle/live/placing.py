"""Puts code from the kernel into a tree, and what it needs beside that into the folder of inputs."""

from __future__ import annotations

import itertools
import os
import posixpath
import shutil
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from sol_kernel.base import disk, runtime
from sol_kernel.checks.kernel_environment import kernel_environment, package_folders
from sol_kernel.domain.config_files import read_config
from sol_kernel.domain.live import CELL_FILE, Live, LiveKind
from sol_kernel.domain.trees import EMPTY, Snapshot
from sol_kernel.lifecycle.live.bench import Bench
from sol_kernel.lifecycle.maskers import masker_for
from sol_kernel.lifecycle.preflight import require_a_safe_place, usable_models
from sol_kernel.lifecycle.services import Services
from sol_kernel.live.gather.handover import Handover
from sol_kernel.live.inputs import Inputs
from sol_kernel.sandbox.probe import find_sandbox
from sol_kernel.workspace.objects import FILE, Entry
from sol_kernel.workspace.store import Store


async def snapshot_of(services: Services) -> Snapshot:
    config = read_config(services.places.config, services.checkout)
    return await runtime.offload(services.scanner.snapshot, config.limits.untracked_file_mb)


async def placed(
    services: Services,
    handover: Handover,
    inputs: Inputs,
    *,
    kind: LiveKind,
    name: str,
    text: str,
    project: Snapshot | None = None,
    file: str | None = None,
) -> Bench:
    """A bench on which `text` is the project's `file`, or else a cell. Raises a Refusal as preflight does.

    Without `project`, the tree holds only the cell and the modules that it imports, so no worker sees a data file.
    """
    places = services.places
    checkout = services.checkout
    store = services.store
    config = read_config(places.config, checkout)
    require_a_safe_place(places, services.scanner, checkout, config)
    inspection = await usable_models(places, config, checkout)

    def place() -> Live:
        store.create()
        if project:
            before = project.tree
            _keep_what_the_project_lacks(handover, inputs, checkout, store, before)
        else:
            before = _with_files(store, EMPTY, handover.modules)
            _keep_private_files(handover, inputs, checkout)
        path = file or _free_name(store, before)
        return Live(
            kind=kind,
            name=name,
            file=path,
            is_cell=file is None,
            in_project=project is not None,
            before=before,
            reference=_with_files(store, before, {path: text.encode()}),
            python=sys.executable,
            environment=kernel_environment(services.workbench, project or Snapshot(tree=before), config.sandbox),
            packages=tuple(package_folders()),
            import_path=_import_path(checkout) if project else (".",),
            cwd=next(iter(_inside(checkout, [""])), "."),
            digest=inputs.digest(),
        )

    live = await runtime.offload(place)
    return Bench(
        workbench=services.workbench,
        sandbox=await find_sandbox(config.sandbox.backend, places.cache),
        settings=config.sandbox,
        live=live,
        inputs=inputs,
        masker=masker_for(inspection.usable.values(), config.sandbox, live.environment),
    )


def _with_files(store: Store, tree: str, files: Mapping[str, bytes]) -> str:
    edits = {}
    for path, content in files.items():
        old = store.lookup(tree, path)
        edits[path] = Entry(old.mode if old else FILE, store.put(content))
    return store.edit(tree, edits)


def _free_name(store: Store, tree: str) -> str:
    names = itertools.chain([CELL_FILE], (CELL_FILE.replace(".", f"_{number}.") for number in itertools.count(2)))
    return next(name for name in names if not store.lookup(tree, name))


def _keep_private_files(handover: Handover, inputs: Inputs, checkout: Path) -> None:
    """For a tree whose root is both the checkout's and the one import root."""
    for name, source in handover.private_files.items():
        for place in {name, _place_of(source, checkout) or name}:
            _copy(source, inputs.files / place)


def _keep_what_the_project_lacks(handover: Handover, inputs: Inputs, checkout: Path, store: Store, tree: str) -> None:
    for name, content in handover.modules.items():  # they come last on the import path, after the tree's own
        disk.make_folder((inputs.modules / name).parent)
        (inputs.modules / name).write_bytes(content)
    for name, source in handover.private_files.items():
        place = _place_of(source, checkout)
        if not place:
            _copy(source, inputs.modules / name)
        elif not store.lookup(tree, place):
            _copy(source, inputs.files / place)


def _place_of(file: Path, checkout: Path) -> str | None:
    """The file itself may be a link, which the code names by its own path."""
    folders = _inside(checkout, [str(file.parent)])
    return posixpath.normpath(f"{folders[0]}/{file.name}") if folders else None


def _copy(source: Path, target: Path) -> None:
    disk.make_folder(target.parent)
    shutil.copyfile(source, target)


def _import_path(checkout: Path) -> tuple[str, ...]:
    """The project's folders that this kernel imports from, and then the usual ones."""
    own = (path for path in sys.path if not Path(path).is_relative_to(sys.prefix) or Path(sys.prefix) == checkout)
    folders = [folder for folder in _inside(checkout, own) if "-packages" not in folder]
    return tuple(dict.fromkeys([*folders, ".", "src"]))


def _inside(checkout: Path, paths: Iterable[str]) -> list[str]:
    """Those of the paths that lie in the checkout, as its root sees them."""
    found = []
    for path in paths:
        with suppress(OSError, ValueError):
            found.append(Path(os.path.realpath(path)).relative_to(checkout).as_posix())
    return found
