"""Admits a check, runs it once, and adopts its result ever after."""

from __future__ import annotations

import asyncio
import functools
import os
import stat
import weakref
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from sol_kernel import disk, runtime, sandbox
from sol_kernel.checks import reports
from sol_kernel.checks.commands import Trace, trace
from sol_kernel.checks.dependencies import Dependencies
from sol_kernel.checks.environment import Environment, confine
from sol_kernel.config import Confinement, Value
from sol_kernel.ledger.log import Event, Log
from sol_kernel.masking import MASK, Masker
from sol_kernel.vocabulary import Cause, Refusal
from sol_kernel.workspace import Store, Views, altered


class Job(Value, frozen=True):
    """All that decides a check's result."""

    tree: str
    head: str  # the user's snapshot: the last commit of the check's own git
    argv: tuple[str, ...]
    timeout: float
    report: str | None
    environment: Environment
    backend: str
    settings: Confinement
    attempt: int = 1
    leave_out: tuple[str, ...] = ()  # tests
    list_only: bool = False  # report the tests without running them

    @property
    def id(self) -> str:
        """Without the head, so that the check of shipped work serves as the next task's base."""
        return disk.digest(
            (msgspec.structs.replace(self, head=""), [os.environ.get(name) for name in self.settings.env])
        )


class Result(Value, frozen=True):
    status: int | None = None
    stopped: str | None = None
    seconds: float = 0
    output: str = ""
    tests: reports.Tests | None = None  # None where no report came
    bad_report: str | None = None
    altered: tuple[str, ...] = ()
    drifted: bool = False
    reasons: tuple[str, ...] = ()  # why files did not load, or why no test passed

    @property
    def failing(self) -> list[str]:
        return [test for test, status in (self.tests or {}).items() if status.failing]

    def continued_by(self, later: Result) -> Result:
        tests = {**(later.tests or {}), **(self.tests or {})}
        return msgspec.structs.replace(self, tests=tests, altered=tuple({*self.altered, *later.altered}))

    @property
    def masked(self) -> bool:
        return MASK in self.output


@dataclass(frozen=True, kw_only=True)
class Reuse:
    """How old a recorded run may be, as the number of a ledger event that it must have started after.

    A pass holds at any age. Anything else may have had a cause that the job does not name, and that is gone by now.
    """

    failures_after: int
    accidents_after: int  # runs that a limit ended, or that failed with no report

    @classmethod
    def from_now(cls, log: Log) -> Reuse:
        now, _ = log.head()
        return cls(failures_after=now, accidents_after=now)

    def allows(self, result: Result, admitted: int) -> bool:
        if result.drifted:
            return False
        if result.status == 0:
            return True
        is_accident = result.stopped or not result.tests
        return admitted > (self.accidents_after if is_accident else self.failures_after)


class Admitted(Event, frozen=True):
    job: Job


class Checked(Event, frozen=True):
    result: Result


class _CacheDamaged(OSError):
    """The run read other files than its job names, so it counts for nothing."""


@dataclass
class Checker:
    checkout: Path
    store: Store
    views: Views
    copies: Dependencies
    log: Log
    hidden: tuple[Path, ...]
    _turns: weakref.WeakValueDictionary[str, asyncio.Lock] = field(default_factory=weakref.WeakValueDictionary)
    # More checks than cores only slows each, toward its timeout.
    _cores: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(max(4, os.cpu_count() or 1)))

    def trace(self, argv: tuple[str, ...], tree: str) -> Trace:
        return trace(argv, functools.partial(self.store.contents, tree), functools.partial(self.store.paths, tree))

    async def run(
        self, job: Job, jail: sandbox.Sandbox, masker: Masker, episode: str, reuse: Reuse, *, shared: bool = False
    ) -> Result:
        """The job's recorded result, or a new one. With `shared`, another episode's result will do."""
        key = job.id
        async with self._turns.setdefault(key, asyncio.Lock()):
            recorded = self._recorded(key, episode, reuse)
            if not recorded and shared:
                recorded = self._recorded(key, None, reuse)
            if recorded:
                return recorded
            async with self._cores:
                try:
                    return await self._run_and_record(job, jail, masker, episode)
                except _CacheDamaged:  # what was damaged is gone by now, and is made anew
                    return await self._run_and_record(job, jail, masker, episode)

    def _recorded(self, key: str, episode: str | None, reuse: Reuse) -> Result | None:
        """The latest result of one episode, or of any, if it can still be believed."""
        checked = self.log.last_row(Checked, key, episode)
        if not checked:
            return None
        admitted = self.log.last_row(Admitted, key, checked.episode, before=checked.seq)
        result = checked.decode(Checked).result
        return result if admitted and reuse.allows(result, admitted.seq) else None

    async def _run_and_record(self, job: Job, jail: sandbox.Sandbox, masker: Masker, episode: str) -> Result:
        async with AsyncExitStack() as stack:
            try:
                result = await self._admit_and_run(stack, job, jail, masker, episode)
            except Refusal as refusal:
                if refusal.code is not Cause.BAD_LEASE:
                    raise
                return Result(drifted=True)
            self.log.write(episode, Checked(result), key=job.id)
        return result

    async def _admit_and_run(
        self, stack: AsyncExitStack, job: Job, jail: sandbox.Sandbox, masker: Masker, episode: str
    ) -> Result:
        if jail.backend.name != job.backend or await runtime.offload(job.environment.drifted):
            return Result(drifted=True)
        view = await stack.enter_async_context(
            runtime.entered(self.views.open(job.tree, job.head, overlay=jail.overlays, verify=False))
        )
        box = await stack.enter_async_context(
            runtime.entered(confine(view, job.environment, job.settings, self.copies, self.checkout, self.hidden))
        )
        box.scratch.mkdir(parents=True)
        found = await runtime.offload(self.trace, job.argv, job.head)
        argv, variables = reports.reporting(job.argv, found, box.scratch, job.leave_out, list_only=job.list_only)
        named = [job.report] if job.report else sorted(found.reports)
        for stale in filter(box.can_attach, named):
            disk.remove(view.folder / stale)
        self.log.write(episode, Admitted(job), key=job.id, durable=True)
        async with _collecting(box.scratch / reports.PYTEST_PIPE) as piped:
            ran = await jail.run(replace(box, env={**box.env, **variables}), argv, timeout=job.timeout)

        def conclude() -> Result:
            # Verified afterwards, which also covers damage that came while the check ran.
            dependencies_held = all(map(self.copies.is_intact, job.environment.snapshots.values()))
            if not (self.views.was_sound(view) and dependencies_held):
                raise _CacheDamaged("the cache was damaged while the check ran")
            data = b"".join(_regular(view.folder / name) for name in named if box.can_attach(name))
            if not (job.report and data):
                data += bytes(piped) + _regular(box.scratch / reports.NODE_FILE)
            tests, problem = None, None
            reasons: tuple[str, ...] = ()
            if data.strip():
                try:
                    root = str(jail.backend.root(box))
                    read = reports.read_report(data, root, set(self.store.paths(job.tree)))
                    tests = reports.masked_ids(read, masker.mask)
                    if reports.Status.UNLOADABLE in read.values() or reports.Status.PASSED not in read.values():
                        reasons = tuple(masker.mask(why)[-500:] for why in reports.reasons_not_run(data)[:5])
                except reports.BadReport as why:
                    problem = str(why)
            touched = tuple(path for path in altered(self.store, view) if path not in named)
            drifted = job.environment.drifted()
            return Result(
                ran.status, ran.stopped, ran.seconds, ran.output.text(masker), tests, problem, touched, drifted, reasons
            )

        return await runtime.offload(conclude)


def _regular(path: Path) -> bytes:
    with suppress(OSError):
        if stat.S_ISREG(path.lstat().st_mode):
            with path.open("rb") as file:
                return file.read(reports.MAX_REPORT + 1)
    return b""


@asynccontextmanager
async def _collecting(pipe: Path) -> AsyncIterator[bytearray]:
    os.mkfifo(pipe)
    fd, data, loop = os.open(pipe, os.O_RDWR | os.O_NONBLOCK), bytearray(), asyncio.get_running_loop()

    def take() -> bool:
        with suppress(BlockingIOError):
            data.extend(os.read(fd, 1 << 20)[: reports.MAX_REPORT + 1 - len(data)])
            return True
        return False

    loop.add_reader(fd, take)
    try:
        yield data
        while take():
            pass
    finally:
        loop.remove_reader(fd)
        os.close(fd)
