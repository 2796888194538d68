"""Keeps what go and Cargo compile for the user's own files, and gives each later run of that check a copy of it.

As with bytecode, tested code could forge what is kept. So only the runs that may add bytecode add to it.
"""

from __future__ import annotations

import functools
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.value import Value
from sol_kernel.checks.runners import RUNNERS
from sol_kernel.checks.runners.runner import Compiling, ReportRequest
from sol_kernel.domain.jobs import Environment, Job
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.workspace import seals
from sol_kernel.workspace.store import Store

FOLDER = "builds"  # among the things that checks keep
MAX_BYTES = 2 << 30  # for one folder of one check
_MOST_KEPT = 6  # such folders, for one checkout
_SHARE_OF_THE_ROOM = 1 / 8  # of a run's limit, and of the free disk: each of several runs has a copy
_FILES = "files"
_LABEL = "label.json"


class _Label(Value, frozen=True, kw_only=True):
    fits: str
    size: int


@dataclass(frozen=True, kw_only=True)
class BuildCache:
    """One folder of one tool, in one run."""

    tool: Compiling
    job: Job
    spec: SandboxSpec
    place: Path  # where the run has it
    kept: Path
    fits: str  # a digest of all that the tool might overlook

    @functools.cached_property
    def _date(self) -> int:
        return int(self.tool.dated())

    def _lock(self, *, shared: bool = False) -> disk.Lock:
        return disk.Lock(self.kept.with_name(f".{self.kept.name}.lock"), shared=shared)

    def lend(self) -> None:
        """Copy in what is kept, unless it is damaged or was made of other files."""
        if not self.kept.is_dir() or self._is_behind_a_link():
            return

        def copy(source: str, target: str) -> None:
            shutil.copy(source, target)
            os.utime(target, (self._date, self._date))

        parts = []
        try:
            with self._lock(shared=True):
                label = disk.load(self.kept / _LABEL, _Label)
                if label and label.fits == self.fits and self._has_room_for(label.size) and seals.is_sealed(self.kept):
                    # Build output that came along may have made the place, and stays as it is.
                    parts = [name for name in os.listdir(self.kept / _FILES) if not os.path.lexists(self.place / name)]
                    for name in parts:
                        shutil.copytree(self.kept / _FILES / name, self.place / name, copy_function=copy)
        except OSError:  # a cache that cannot be read changes no result
            for name in parts:
                disk.remove(self.place / name)

    def take_back(self) -> None:
        """Keep what the run compiled, if it can be trusted. Call it once the run's processes are gone."""
        if not self.job.may_fill_caches or self._is_behind_a_link():
            return

        def move_into(draft: Path) -> None:
            for folder in set(map(os.path.dirname, files)):
                disk.make_folder(draft / _FILES / folder)
            for name in files:
                os.rename(f"{self.place}/{name}", f"{draft}/{_FILES}/{name}")
            disk.save(draft / _LABEL, _Label(fits=self.fits, size=size))

        with suppress(OSError), self._lock():
            found = _regular_files(self.place)
            files = {name: status for name, status in found if self._is_worth_keeping(name, status)}
            size = sum(status.st_size for status in files.values())
            if not files:
                return
            disk.remove(self.kept)  # if they have outgrown their room, the next run starts afresh
            if self._has_room_for(size):
                seals.ensure(self.kept, move_into)
                _trim(self.kept.parent)

    def _is_worth_keeping(self, name: str, status: os.stat_result) -> bool:
        """Files at the top are the tool's own notes, which a copy must not bring."""
        return "/" in name and self.tool.keeps(name, status.st_mtime > self._date)

    def _is_behind_a_link(self) -> bool:
        if self.place.is_relative_to(self.spec.scratch):
            return self.place.is_symlink()
        return not self.spec.can_attach(f"{self.place.relative_to(self.spec.folder)}/{_FILES}")

    def _has_room_for(self, size: int) -> bool:
        room = min(self.spec.settings.disk_mb << 20, shutil.disk_usage(self.spec.scratch).free)
        return size <= min(MAX_BYTES, room * _SHARE_OF_THE_ROOM)


def build_caches(
    job: Job, spec: SandboxSpec, request: ReportRequest, *, store: Store, environment: Environment, kept: Path
) -> list[BuildCache]:
    """Those of the tools that the job may run. `kept` is where the checkout's checks keep their things."""
    caches = []
    for runner in RUNNERS:
        tool = runner.compiling
        if not tool:
            continue
        for folder in tool.folders(request):
            is_in_the_workspace = not os.path.isabs(folder)
            if is_in_the_workspace and store.lookup(job.tree, folder):
                continue
            overlooked = {path: store.lookup(job.tree, path) for path in tool.overlooks(request.sources.paths)}
            name = disk.digest((runner.name, folder if is_in_the_workspace else "", job.argv, job.cwd, job.env))
            fits = disk.digest((overlooked, environment.copies))
            place = spec.folder / folder
            caches.append(BuildCache(tool=tool, job=job, spec=spec, place=place, kept=kept / FOLDER / name, fits=fits))
    return caches


def _regular_files(root: Path) -> Iterator[tuple[str, os.stat_result]]:
    for parent, _, names in os.walk(root):
        for name in names:
            status = os.lstat(f"{parent}/{name}")
            if stat.S_ISREG(status.st_mode):
                yield f"{parent}/{name}".removeprefix(f"{root}/"), status


def _trim(folder: Path) -> None:
    caches = [path for path in disk.children(folder) if not path.name.startswith(".")]
    for oldest in sorted(caches, key=os.path.getmtime)[:-_MOST_KEPT]:
        disk.discard(oldest)
