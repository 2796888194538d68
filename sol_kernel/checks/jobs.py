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

    @property
    def failing(self) -> list[str]:
        return [test for test, status in (self.tests or {}).items() if status.failing]

    def continued_by(self, later: Result) -> Result:
        tests = {**(later.tests or {}), **(self.tests or {})}
        return msgspec.structs.replace(self, tests=tests, altered=tuple({*self.altered, *later.altered}))

    @property
    def masked(self) -> bool:
        return MASK in self.output

    @property
    def lasting(self) -> bool:
        """Whether another episode may use it: a timeout or a missing runner may be gone by then."""
        return not self.drifted and (self.status == 0 or bool(self.tests and self.status))


class Admitted(Event, frozen=True):
    job: Job


class Checked(Event, frozen=True):
    result: Result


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
        self, job: Job, jail: sandbox.Sandbox, masker: Masker, episode: str, *, shared: bool = False
    ) -> Result:
        """The job's recorded result, or a new one. With `shared`, another episode's result will do."""
        key = job.id
        async with self._turns.setdefault(key, asyncio.Lock()):
            if (own := self.log.latest(Checked, key, episode)) and not own.result.drifted:
                return own.result
            if shared and (other := self.log.latest(Checked, key)) and other.result.lasting:
                return other.result
            async with self._cores, AsyncExitStack() as stack:
                try:
                    result = await self._admit_and_run(stack, job, jail, masker, episode)
                except Refusal as refusal:
                    if refusal.code is not Cause.BAD_LEASE:
                        raise
                    return Result(drifted=True)
                self.log.write(episode, Checked(result), key=key)
            return result

    async def _admit_and_run(
        self, stack: AsyncExitStack, job: Job, jail: sandbox.Sandbox, masker: Masker, episode: str
    ) -> Result:
        if jail.backend.name != job.backend or await runtime.offload(job.environment.drifted):
            return Result(drifted=True)
        view = await stack.enter_async_context(
            runtime.entered(self.views.open(job.tree, job.head, overlay=jail.overlays))
        )
        box = await stack.enter_async_context(
            runtime.entered(confine(view, job.environment, job.settings, self.copies, self.checkout, self.hidden))
        )
        box.scratch.mkdir(parents=True)
        found = await runtime.offload(self.trace, job.argv, job.head)
        argv, variables = reports.reporting(job.argv, found, box.scratch, job.leave_out)
        named = [job.report] if job.report else sorted(found.reports)
        for stale in filter(box.can_attach, named):
            disk.remove(view.folder / stale)
        self.log.write(episode, Admitted(job), key=job.id, durable=True)
        async with _collecting(box.scratch / reports.PYTEST_PIPE) as piped:
            ran = await jail.run(replace(box, env={**box.env, **variables}), argv, timeout=job.timeout)

        def conclude() -> Result:
            data = b"".join(_regular(view.folder / name) for name in named if box.can_attach(name))
            if not (job.report and data):
                data += bytes(piped) + _regular(box.scratch / reports.NODE_FILE)
            tests, problem = None, None
            if data.strip():
                try:
                    root = str(jail.backend.root(box))
                    read = reports.read_report(data, root, set(self.store.paths(job.tree)))
                    tests = {masker.mask(name): status for name, status in read.items()}
                except reports.BadReport as why:
                    problem = str(why)
            touched = tuple(path for path in altered(self.store, view) if path not in named)
            drifted = job.environment.drifted()
            return Result(
                ran.status, ran.stopped, ran.seconds, ran.output.text(masker), tests, problem, touched, drifted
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
