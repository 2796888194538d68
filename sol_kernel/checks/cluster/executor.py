"""Runs a job on a node, and on another if that one is lost."""

from __future__ import annotations

import asyncio
import functools
import os
import shutil
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from sol_kernel.base import runtime
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks import failures
from sol_kernel.checks.cluster import messages as m
from sol_kernel.checks.cluster.courier import Courier, Drifted, NodeUnfit
from sol_kernel.checks.cluster.late_masking import masked
from sol_kernel.checks.cluster.link import Lost
from sol_kernel.checks.cluster.peer import Peer
from sol_kernel.checks.cluster.pool import Pool, unavailable
from sol_kernel.checks.cluster.visits import Visitor
from sol_kernel.checks.environment import has_drifted
from sol_kernel.checks.local import LocalExecutor
from sol_kernel.domain.jobs import Environment, Job, Result
from sol_kernel.sandbox.toolchain import is_system

_MOST_LOSSES = 4  # a job may itself be what ends each node
_MOST_SUPPLIES = 5  # for one job on one node
_SIGNALLED = 128  # a shell, or the sandbox, adds the signal's number to this
_KILLED = {status for number in (signal.SIGKILL, signal.SIGTERM) for status in (-number, _SIGNALLED + number)}
_DYING_SECONDS = 1

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class ClusterExecutor:
    """Gives out seats on the cluster, for the jobs that `local` would otherwise run."""

    pool: Pool
    local: LocalExecutor
    only: Peer | None = None  # the one node to use

    @property
    def threads(self) -> int:
        return self.pool.threads_for(self.pool.courier(self.local.workbench, self.local.setting).site)

    @asynccontextmanager
    async def seat(self) -> AsyncIterator[NodeSeat | None]:
        """Wait for room on a node. None if the job must run here. Raises a Refusal if no node can be had."""
        setting = self.local.setting
        if await self.pool.why_it_stays(setting, self.local.masker):
            yield None
            return
        seat = NodeSeat(self, self.pool.courier(self.local.workbench, setting))
        await seat.take()
        try:
            yield seat
        finally:
            seat.leave()


class NodeSeat:
    def __init__(self, executor: ClusterExecutor, courier: Courier) -> None:
        self.node = ""
        self._pool = executor.pool
        self._local = executor.local
        self._only = executor.only
        self._courier = courier
        self._peer: Peer | None = None
        self._lost: list[Peer] = []

    async def take(self) -> Peer:
        self._peer = await self._pool.take(
            self._courier.site, self._local.setting.backend, avoid=self._lost, only=self._only
        )
        self.node = self._peer.name
        return self._peer

    def leave(self, *, failed: bool = False) -> None:
        if self._peer:
            self._pool.release(self._peer, failed=failed)
        self._peer = None

    async def run(self, job: Job, moved: Callable[[str], None]) -> Result:
        setting = self._local.setting
        if job.setting != setting.digest or await runtime.offload(has_drifted, setting.environment):
            return Result(drifted=True)
        try:
            result = await self._somewhere(functools.partial(self._run_on, job), moved)
        except Drifted:
            return Result(drifted=True)
        except Refusal as refusal:
            if refusal.code is not RefusalCode.BAD_LEASE:
                raise
            return Result(drifted=True)
        return await runtime.offload(masked, result, self._local.masker)

    async def visit(self, job: Job, files: Mapping[str, Path], visitor: Visitor, moved: Callable[[str], None]) -> str:
        """The visitor's answer, which is not masked. Raises Drifted, or a Refusal if no node is left."""

        async def visit_on(peer: Peer) -> str:
            reply = await self._supplied(peer, job, lambda: self._courier.visit(peer, job, files, visitor))
            assert isinstance(reply, m.Visited)
            await _require_alive(peer)  # the visitor's processes may have been ended by a shutdown
            return reply.answer

        return await self._somewhere(visit_on, moved)

    async def _somewhere(self, work: Callable[[Peer], Awaitable[T]], moved: Callable[[str], None]) -> T:
        peer = self._peer
        assert peer
        while True:
            try:
                return await work(peer)
            except NodeUnfit as why:
                peer.note_unfit(str(why), self._courier.site)
            except Lost as why:
                runtime.log.info("Node %s was lost: %s", peer.name, why)
                peer.note_failure(str(why))
            self._lost.append(peer)
            if self._lost.count(peer) > 1 and len(self._lost) >= _MOST_LOSSES:
                why_last = peer.problem(self._courier.site)
                raise unavailable(f"the check was lost {len(self._lost)} times, last on {peer.name}: {why_last}")
            self.leave(failed=True)
            peer = await self.take()
            moved(peer.name)

    def _tell(self, failing: Sequence[str]) -> None:
        failures.tell([self._local.masker.mask(test) for test in failing])

    async def _run_on(self, job: Job, peer: Peer) -> Result:
        request = m.Run(site=self._courier.site, job=job)
        reply = await self._supplied(peer, job, lambda: peer.ask(request, heard=self._tell))
        assert isinstance(reply, m.Ran)
        if reply.result.status in _KILLED:
            await _require_alive(peer)
        if lacking := [name for name in reply.lacking if _is_only_here(name, self._local.setting.environment)]:
            raise NodeUnfit(f"the check starts {', '.join(lacking)}, which it lacks and which is not sent")
        return reply.result

    async def _supplied(self, peer: Peer, job: Job, ask: Callable[[], Awaitable[m.Reply]]) -> m.Reply:
        """Send the node what it says that it lacks, until it gives another reply."""
        supplies = 0
        while supplies < _MOST_SUPPLIES:
            deliveries = peer.deliveries
            reply = await ask()
            if not isinstance(reply, m.LacksSite | m.LacksTrees):
                return reply
            async with peer.supplying:
                if peer.deliveries != deliveries:  # another job may have brought the same meanwhile
                    continue
                if isinstance(reply, m.LacksTrees):
                    await self._courier.send_trees(peer, job, reply.known)
                else:
                    await self._courier.supply(peer)
                peer.deliveries += 1
                supplies += 1
        raise Lost("its cache does not keep what it is sent")


def _is_only_here(program: str, environment: Environment) -> bool:
    """Whether a check on this machine would find a program that no node is sent."""
    found = shutil.which(os.path.basename(program), path=environment.variables.get("PATH", os.defpath))
    if not found:
        return False
    is_of_the_system = is_system(Path(found)) and is_system(Path(found).resolve())
    return is_of_the_system or any(Path(found).is_relative_to(path) for path in environment.unused)


async def _require_alive(peer: Peer) -> None:
    """Raises Lost unless the node still answers. A machine that shuts down may end the check before the node."""
    await asyncio.sleep(_DYING_SECONDS)
    await peer.ask(m.Cancel())  # of nothing
