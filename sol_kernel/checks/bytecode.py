"""Keeps the bytecode that checks compile, by the content of its source. `guest/bytecode.py` reads and writes it.

Tested code shares a process with the compiler, and so can forge what that writes. So only runs of the user's own
snapshot add to the cache. Other checks get it read-only. Workers never see it, since it holds the holdouts' code.
"""

from __future__ import annotations

import dataclasses
import os
import re
import secrets
import stat
from contextlib import suppress
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.domain.jobs import Job
from sol_kernel.sandbox.protocol import SandboxSpec

MAX_BYTES = 256 << 20  # for one checkout
_LARGEST_ENTRY = 16 << 20
_BLOCK_BYTES = 4096  # the least room that an entry takes
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}")
_MADE = "bytecode"  # in the sandbox's scratch folder


@dataclasses.dataclass(frozen=True)
class BytecodeCache:
    folder: Path
    max_bytes: int = MAX_BYTES

    @classmethod
    def among(cls, kept: Path) -> BytecodeCache:
        """That of the checkout whose checks keep their things in this folder."""
        return cls(kept / "bytecode")

    def shown_in(self, spec: SandboxSpec) -> SandboxSpec:
        """The sandbox, with the cache in sight if there is one."""
        if self.folder.is_symlink() or not self.folder.is_dir():
            return spec
        return dataclasses.replace(spec, read_only=(*spec.read_only, str(self.folder)))

    def for_the_guest(self, job: Job, spec: SandboxSpec) -> str:
        """The folder to read and the one to write, with a null between. The second is empty if nothing is kept."""
        if not job.may_fill_caches:
            return f"{self.folder}\0"
        (spec.scratch / _MADE).mkdir()
        return f"{self.folder}\0{spec.scratch / _MADE}"

    def take_from(self, job: Job, spec: SandboxSpec) -> None:
        """Keep what a run compiled, if it can be trusted. Call it once the run's processes are gone."""
        made = spec.scratch / _MADE
        if not job.may_fill_caches or made.is_symlink():
            return
        with suppress(OSError):  # a cache that cannot be written changes no result
            entries = [path for path in disk.children(made) if _is_entry(path)]
            if not entries:
                return
            if self.folder.is_symlink() or not self.folder.is_dir():
                disk.remove(self.folder)
            disk.make_folder(self.folder)
            try:
                for entry in entries:
                    self._add(entry)
            finally:
                self._trim()

    def _add(self, entry: Path) -> None:
        """A copy, since the run may have linked its file to another."""
        draft = self.folder / f".{secrets.token_hex(8)}"
        draft.write_bytes(entry.read_bytes())
        if (self.folder / entry.name).is_dir():
            disk.remove(self.folder / entry.name)
        draft.replace(self.folder / entry.name)

    def _trim(self) -> None:
        """Drop what was read or written longest ago. The next run of the base adds again what it misses."""
        with os.scandir(self.folder) as entries:
            statuses = {entry.name: entry.stat(follow_symlinks=False) for entry in entries}
        room = self.max_bytes
        for name in sorted(statuses, key=lambda name: -max(statuses[name].st_atime, statuses[name].st_mtime)):
            room -= max(statuses[name].st_size, _BLOCK_BYTES)
            if room < 0:
                disk.remove(self.folder / name)


def _is_entry(path: Path) -> bool:
    status = path.lstat()
    return bool(_ENTRY_NAME.fullmatch(path.name)) and stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_ENTRY
