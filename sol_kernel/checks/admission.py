"""Records a check before it starts, runs it once, and answers from the record afterwards."""

from __future__ import annotations

import asyncio
import os
import weakref
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Protocol

from sol_kernel.domain import events as ev
from sol_kernel.domain.jobs import Job, Result, Setting
from sol_kernel.ledger.log import Log

_FEWEST_AT_ONCE = 4


class Executor(Protocol):
    """Runs jobs, and keeps no record of them."""

    setting: Setting

    async def run(self, job: Job) -> Result:
        """A check that fails is a result. Raises only if the machinery breaks."""


class Seat(Protocol):
    """Room for one job on a cluster."""

    node: str  # the name of the one that has the job now

    async def run(self, job: Job, moved: Callable[[str], None]) -> Result:
        """`moved` is told of each node that takes over from a lost one. Raises a Refusal if none is left."""


class Seats(Protocol):
    @property
    def threads(self) -> int:
        """How many of these jobs the nodes could run at once, as far as is known. 0 if the jobs run here."""

    def seat(self) -> AbstractAsyncContextManager[Seat | None]:
        """Wait for room on a node. None if the job must run here. Raises a Refusal if no node can be had."""


@dataclass(frozen=True, kw_only=True)
class Reuse:
    """How old a recorded run may be, as the number of a ledger event that it must have started after.

    A pass usually holds at any age. Anything else may have had a cause that the job does not name, and that is gone.
    """

    failures_after: int
    accidents_after: int  # runs that a limit ended, or that failed with no report
    passes_after: int = 0

    @classmethod
    def from_now(cls, ledger: Log, *, passes_too: bool = False) -> Reuse:
        now, _ = ledger.head()
        return cls(failures_after=now, accidents_after=now, passes_after=now if passes_too else 0)

    def for_setting(self, setting: Setting) -> Reuse:
        """A server that a check reaches may have stopped since, so there a pass lasts no longer than a failure."""
        if not setting.sandbox.reaches_servers:
            return self
        return replace(self, passes_after=max(self.passes_after, self.failures_after))

    def allows(self, result: Result, admitted: int) -> bool:
        if result.drifted:
            return False
        if result.status == 0:
            return admitted > self.passes_after
        is_accident = result.stopped or not (result.tests or result.observed)
        return admitted > (self.accidents_after if is_accident else self.failures_after)


class Admission:
    def __init__(self, ledger: Log) -> None:
        self._ledger = ledger
        self._job_locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        # More checks than cores only slows each, toward its timeout.
        self._cores = asyncio.Semaphore(max(_FEWEST_AT_ONCE, os.cpu_count() or 1))

    async def run(
        self, job: Job, executor: Executor, *, episode: str, reuse: Reuse, shared: bool, cluster: Seats | None = None
    ) -> Result:
        """The job's recorded result, or a new one. With `shared`, another episode's result will do.

        A `cluster` runs it in the executor's place if it can, and then sets the limit on checks at once.
        """
        key = job.id
        reuse = reuse.for_setting(executor.setting)
        async with self._job_locks.setdefault(key, asyncio.Lock()):
            recorded = self._recorded(key, episode, reuse)
            if not recorded and shared:
                recorded = self._recorded(key, None, reuse)
            if recorded:
                return recorded
            async with cluster.seat() if cluster else nullcontext() as seat:
                if seat:
                    return await self._run_on_a_node(job, executor.setting, seat, episode)
            async with self._turn_of(episode, executor.setting), self._cores:
                self._ledger.write(episode, ev.Admitted(job=job, setting=executor.setting), key=key, durable=True)
                result = await executor.run(job)
                self._ledger.write(episode, ev.Checked(result=result), key=key)
            return result

    async def _run_on_a_node(self, job: Job, setting: Setting, seat: Seat, episode: str) -> Result:
        key = job.id

        def moved(node: str) -> None:
            self._ledger.write(episode, ev.Reassigned(node=node), key=key)

        self._ledger.write(episode, ev.Admitted(job=job, setting=setting, node=seat.node), key=key, durable=True)
        result = await seat.run(job, moved)
        self._ledger.write(episode, ev.Checked(result=result, node=seat.node), key=key)
        return result

    def last_result(self, job: Job) -> Result | None:
        checked = self._ledger.latest(ev.Checked, job.id)
        return checked.result if checked else None

    def _turn_of(self, episode: str, setting: Setting) -> AbstractAsyncContextManager[object]:
        """With the host's servers in reach, an episode's runs would meet in the same database. So they take turns."""
        if setting.sandbox.reaches_servers:
            return self._job_locks.setdefault(episode, asyncio.Lock())
        return nullcontext()

    def _recorded(self, key: str, episode: str | None, reuse: Reuse) -> Result | None:
        """The latest result of one episode, or of any, if it can still be believed."""
        checked = self._ledger.last_row(ev.Checked, key, episode)
        if not checked:
            return None
        admitted = self._ledger.last_row(ev.Admitted, key, checked.episode, before=checked.seq)
        result = checked.decode(ev.Checked).result
        return result if admitted and reuse.allows(result, admitted.seq) else None
