"""Takes a copy of the checkout's build output, and puts it into each workspace."""

from __future__ import annotations

import os
import posixpath
import stat
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.jobs import BuildOutput
from sol_kernel.domain.trees import FoundOutput, Output, OutputKind, Snapshot
from sol_kernel.sandbox.leases import redeem
from sol_kernel.workspace import placed
from sol_kernel.workspace.build_files import LIBRARY, Files, outputs_of, status_to_copy, walk_files
from sol_kernel.workspace.build_mentions import is_an_entry_point
from sol_kernel.workspace.build_vetting import MAX_BYTES, MAX_FILES, Vetter
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.views import View

_TELLING_LINES = 20  # of a held-out file, by which a copy of it is known
_SHORTEST_TELLING_LINE = 20
_IMPORTS = (b"import ", b"from ", b"#", b"//", b"/*", b"*", b"use ")


@dataclass(kw_only=True)
class _LetIn:
    """What `sandbox.include_ignored` names, sorted by how it comes in."""

    files: list[str] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    mounted: list[str] = field(default_factory=list)


def take_build_output(
    workbench: Workbench, snapshot: Snapshot, let_in: Sequence[str]
) -> tuple[BuildOutput | None, list[str]]:
    """Copies the snapshot's build output and the paths that the operator lets in.

    Returns the copy, and those of `let_in` that must be mounted instead: secrets, links, and what is too large.
    """
    found = snapshot.built or FoundOutput(tree=snapshot.tree)
    extra = _sort_out(workbench, snapshot.tree, let_in)
    files = sorted({*(path for path in found.files if not _lies_in(path, let_in)), *extra.files})
    outputs = (*(output for output in found.outputs if not _lies_in(output.path, let_in)), *extra.outputs)
    if not files and not outputs:
        return None, extra.mounted
    digest = workbench.dependencies.snapshot_files(workbench.checkout, files) if files else None
    edits, times = _edits_built(workbench, snapshot.tree, found.tree, outputs, files)
    return BuildOutput(digest=digest, outputs=outputs, edits=edits, times=times), extra.mounted


def _lies_in(path: str, places: Collection[str]) -> bool:
    return bool(places) and (path in places or any(folder in places for folder in disk.folders_above(path)))


def _sort_out(workbench: Workbench, tree: str, let_in: Sequence[str]) -> _LetIn:
    checkout = workbench.checkout
    vetter = Vetter(checkout, workbench.store.path.parent / "scan/let-in.json")
    result = _LetIn()
    room = MAX_BYTES
    for name in let_in:
        files, is_whole = _files_at(checkout, name)
        size = sum(status.st_size for status in files.values())
        made_from: dict[str, tuple[str, ...]] = dict.fromkeys(files, ())
        links = {path for path, status in files.items() if stat.S_ISLNK(status.st_mode)}
        is_ours = any(state.is_relative_to(checkout / name) for state in workbench.hidden)
        can_be_copied = False
        if is_whole and not is_ours and size <= room and len(result.files) + len(files) <= MAX_FILES:
            with suppress(OSError):
                readings = {path: vetter.read(path, status) for path, status in files.items()}
                made_from = {path: reading.made_from for path, reading in readings.items() if path not in links}
                is_settings = name in readings and readings[name].may_have_secret
                can_be_copied = not is_settings and not any(reading.has_secret for reading in readings.values())
        if can_be_copied:
            room -= size
            result.files += files
        else:
            result.mounted.append(name)
        kind = OutputKind.PACKAGE if is_an_entry_point(workbench.store, tree, name) else OutputKind.GENERATED
        outputs = outputs_of(name, kind, made_from)
        result.outputs += [output for output in outputs if can_be_copied or _is_surely_built(output)]
    vetter.save()
    return result


def _is_surely_built(output: Output) -> bool:
    return output.kind is not OutputKind.GENERATED or bool(output.made_from)


def _files_at(checkout: Path, name: str) -> tuple[Files, bool]:
    """Returns the files at a path, and whether a copy of those would have all that is there."""
    is_direct = not disk.through_link(checkout, name)
    if not (checkout / name).is_dir():
        status = status_to_copy(checkout, name)
        leads_elsewhere = (checkout / name).is_symlink() and not LIBRARY.search(name)
        return {name: status or os.stat(checkout / name)}, bool(status) and is_direct and not leads_elsewhere
    entries = list(islice(walk_files(checkout, name, everything=True), MAX_FILES + 1))
    found = {path: status_to_copy(checkout, path) for path, entry in entries if not entry.is_dir(follow_symlinks=False)}
    files = {path: status for path, status in found.items() if status}
    is_complete = len(entries) <= MAX_FILES and 0 < len(files) == len(found)
    return files, is_complete and is_direct and not (checkout / name).is_symlink()


def _edits_built(
    workbench: Workbench, base: str, own_tree: str, outputs: Sequence[Output], files: Sequence[str]
) -> tuple[dict[str, str], dict[str, int]]:
    """Returns the `edits` and `times` of a BuildOutput."""
    if base == own_tree or not outputs:
        return {}, {}

    def written(path: str) -> int:
        with suppress(OSError):
            return os.stat(workbench.checkout / path).st_mtime_ns
        return 0

    times = dict.fromkeys((output.path for output in outputs), 0)
    for file in files:
        for path in times.keys() & {file, *disk.folders_above(file)}:
            times[path] = max(times[path], written(file))
    last_built = max(times.values())
    edits = {}
    for path, _, new in workbench.store.changes(base, own_tree):
        if new and 0 < written(path) <= last_built:
            edits[path] = new.oid
            times[path] = written(path)
    return (edits, times) if edits else ({}, {})


def place_build_output(
    workbench: Workbench, view: View, digest: str, *, without: Collection[str], held_out: Collection[tuple[str, bytes]]
) -> None:
    """Put the files into a view, unless it has them. Raises a Refusal if the copy is lost and cannot be made again.

    The paths in `without` stay out, and so does what seems to be made from a `held_out` file: a path and its bytes.
    """
    if placed.is_placed(view):
        return
    dependencies = workbench.dependencies
    owner = view.run.name
    files: Iterable[str] = dependencies.files_of(digest)
    try:
        lease = dependencies.lease(digest, owner)
    except Refusal:
        dependencies.snapshot_files(workbench.checkout, dependencies.files_of(digest))
        lease = dependencies.lease(digest, owner)
    try:
        copy = redeem(lease, owner).path
        files = [path for path in files if not _lies_in(path, without)]
        if held_out:
            files = _without_copies(workbench.store, view.tree, copy, files, held_out)
        placed.place(workbench.store, view, copy, files)
    finally:
        lease.release()


def rebuilt_in(view: View, built: BuildOutput | None) -> tuple[str, ...]:
    """Returns the outputs that a run in this view wrote or removed."""
    return tuple(placed.Placed(view).rewritten(output.path for output in built.outputs)) if built else ()


def _without_copies(
    store: Store, tree: str, copy: Path, files: Iterable[str], held_out: Collection[tuple[str, bytes]]
) -> list[str]:
    """Returns the files that neither quote a held-out one, nor have a name that only such a one has in `tree`."""
    stems = {_stem(path) for path, _ in held_out}.difference(map(_stem, store.paths(tree)))
    lines = {line for _, data in held_out for line in _telling_lines(data)}

    def is_a_copy(path: str) -> bool:
        if _stem(path) in stems:
            return True
        data = (copy / path).read_bytes() if (copy / path).is_file() else b""
        return any(line in data for line in lines) or any(data == whole for _, whole in held_out if whole)

    return [path for path in files if not is_a_copy(path)]


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def _telling_lines(data: bytes) -> list[bytes]:
    lines = {line.strip() for line in data.splitlines()}
    own = (line for line in lines if not line.startswith(_IMPORTS) and b"require(" not in line)
    long_enough = (line for line in own if len(line) >= _SHORTEST_TELLING_LINE)
    return sorted(long_enough, key=lambda line: (-len(line), line))[:_TELLING_LINES]
