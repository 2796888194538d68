"""Work on a node that is no run of a check's command, and that brings files which the node must not keep."""

from __future__ import annotations

import shutil
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.checks.cluster.listing import digest_of
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.jobs import Setting
from sol_kernel.sandbox.process import Sandbox


@dataclass(frozen=True, kw_only=True)
class Premises:
    """What a visitor finds on the node."""

    workbench: Workbench
    sandbox: Sandbox
    setting: Setting  # it names the node's own files
    folder: Path  # with the files that were brought. It is deleted when the visit ends


# Our own code, which Dask pickles and the node calls. It returns JSON.
Visitor = Callable[[Premises], Awaitable[str]]


def lay_out(upload: Path, files: Mapping[str, str], folder: Path) -> None:
    """Give the uploaded files their names. Raises ValueError if one has arrived changed."""
    disk.make_folder(folder)
    for name, digest in files.items():
        if digest_of(upload / digest) != digest:
            raise ValueError("a file arrived changed")
        disk.make_folder((folder / name).parent)
        shutil.copyfile(upload / digest, folder / name)
