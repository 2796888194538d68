"""The folder of the user's values that an episode's work is checked on. No worker's sandbox shows it."""

from __future__ import annotations

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.places import Places
from sol_kernel.domain.live import Details
from sol_kernel.ledger.episodes import Ledger


@dataclass(frozen=True)
class Inputs:
    root: Path

    @property
    def shown(self) -> Path:
        """All that a run may read. The old code's results lie outside it."""
        return self.root / "shown"

    @property
    def values(self) -> Path:
        return self.shown / "values"

    @property
    def files(self) -> Path:
        """Data files that the code names, by their place in the tree."""
        return self.shown / "files"

    @property
    def modules(self) -> Path:
        """The user's modules that the tree does not have."""
        return self.shown / "modules"

    @property
    def bytecode(self) -> Path:
        """Of the libraries, where the kernel's Python keeps none. It is written before any code of a tree runs."""
        return self.shown / "bytecode"

    def details_of(self, tree: str) -> Details | None:
        details = disk.load(self.root / "details.json", Details)
        return details if details and details.tree == tree else None

    def keep(self, details: Details) -> None:
        disk.save(self.root / "details.json", details)

    def digest(self) -> str:
        digests = {}
        for name in files_below(self.values):
            with (self.values / name).open("rb") as file:
                digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
        return disk.digest(digests)

    def share_with(self, other: Path) -> None:
        """Give another episode the same files, so that each can delete its own when it closes."""
        disk.make_folder(other)
        shutil.copytree(self.root, other, copy_function=_link_or_copy, dirs_exist_ok=True)


def files_below(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # some file systems have no hard links
        shutil.copy(source, target)


@contextmanager
def staged(places: Places, ledger: Ledger) -> Iterator[Inputs]:
    """A folder for inputs that no episode has yet. It is deleted when the block ends."""
    delete_strays(places, ledger)
    name = f"staged-{secrets.token_hex(4)}"
    with places.lock(name):
        inputs = Inputs(places.inputs(name))
        disk.make_folder(inputs.values)
        try:
            yield inputs
        finally:
            disk.remove(places.memory(name))


def delete_strays(places: Places, ledger: Ledger) -> None:
    """Delete the inputs that a kernel left behind as it died."""
    for folder in disk.children(places.memory("")):
        if not places.inputs(folder.name).exists():
            continue
        with places.lock(folder.name).if_free() as is_free:
            summary = ledger.summary(folder.name)
            if is_free and (not summary or summary.stage == "closed"):
                disk.remove(folder)
