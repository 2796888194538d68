"""The files that build output consists of."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sol_kernel.domain.trees import Output, OutputKind
from sol_kernel.workspace.build_vetting import is_binary

LIBRARY = re.compile(r"\.(?:so(?:\.\d+)*|pyd|dylib|dll|node|wasm)\Z")

Files = dict[str, os.stat_result]  # by path


def walk_files(checkout: Path, folder: str, *, everything: bool = False) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yields each entry below a folder, upper ones first, never through a link. Caches are entered only if asked."""
    folders = [folder]
    for here in folders:  # grows as it is walked
        with suppress(OSError), os.scandir(checkout / here) as entries:
            for entry in entries:
                path = f"{here}/{entry.name}"
                is_cache = entry.name.startswith(".") or entry.name in ("__pycache__", "node_modules")
                if is_cache and not everything:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(path)
                yield path, entry


def status_to_copy(checkout: Path, path: str) -> os.stat_result | None:
    """Returns the status of a regular file, or of a link to its neighbour, as libraries have. None for all else."""
    with suppress(OSError):
        status = os.lstat(f"{checkout}/{path}")
        if stat.S_ISREG(status.st_mode) or (stat.S_ISLNK(status.st_mode) and "/" not in os.readlink(checkout / path)):
            return status
    return None


def outputs_of(path: str, kind: OutputKind, made_from: dict[str, tuple[str, ...]]) -> list[Output]:
    """Returns the outputs that some files form, given each one's sources. A library is always one by itself."""
    libraries = [file for file in made_from if LIBRARY.search(file)]
    outputs = [Output(path=file, kind=OutputKind.BINARY, made_from=made_from[file]) for file in libraries]
    if others := [file for file in made_from if not is_binary(file)]:
        names = {name for file in others for name in made_from[file]}
        outputs.append(Output(path=path, kind=kind, made_from=tuple(sorted(names))))
    return outputs
