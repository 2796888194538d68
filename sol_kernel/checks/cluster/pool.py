"""The cluster's nodes, and whose turn it is on each."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.fence import one_line
from sol_kernel.base.masking import Masker
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.cluster.courier import Courier, NodeUnfit
from sol_kernel.checks.cluster.link import Link, Lost
from sol_kernel.checks.cluster.luggage import why_it_stays
from sol_kernel.checks.cluster.peer import Peer
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.config import ClusterSettings
from sol_kernel.domain.jobs import Setting

_FRESH_SECONDS = 5  # how long a roster serves jobs that wait for a turn
_LOOK_AGAIN_SECONDS = 1
_STRAGGLER_SECONDS = 10
_MOST_SETTINGS = 8
_MOST_REASONS = 10
_LONGEST_REASON = 400
_GIGABYTE = 1 << 30


@dataclass(kw_only=True)
class _Queue:
    """The jobs of one site that wait for a node."""

    front: asyncio.Lock = field(default_factory=asyncio.Lock)  # only its holder looks for one
    last_fit_at: float = 0  # when there last was one, free or busy


class Pool:
    def __init__(self, settings: ClusterSettings) -> None:
        """Raises a Refusal for an address that may not be used. It connects only when asked for nodes."""
        self.settings = settings
        self.link = Link(settings)
        self.ports: set[int] = set()
        self.was_fit = False  # at the last preflight
        self._peers: dict[str, Peer] = {}
        self._listed_at = 0.0
        self._outage: str | None = None
        self._listing = asyncio.Lock()
        self._queues: dict[str, _Queue] = {}  # by site
        self._changed = asyncio.Event()
        self._couriers: dict[str, Courier] = {}
        self._staying: dict[str, str | None] = {}

    @property
    def is_busy(self) -> bool:
        return any(peer.running or peer.supplying.locked() for peer in self._peers.values())

    def threads_for(self, site: str) -> int:
        """Those of the nodes that preflight found fit for it."""
        return sum(peer.threads for peer in self._peers.values() if site in peer.surveyed)

    async def close(self) -> None:
        async with self._listing:
            self._listed_at = 0
            await self.link.close()

    async def why_it_stays(self, setting: Setting, masker: Masker) -> str | None:
        """Why the checks of this setting must run on this machine. None if they can travel."""
        key = setting.digest
        if key not in self._staying:
            self._staying[key] = await runtime.offload(why_it_stays, setting, masker)
        return self._staying[key]

    def courier(self, workbench: Workbench, setting: Setting) -> Courier:
        site = disk.digest((str(workbench.checkout), setting.digest, self.settings.cache_gb))
        cache_bytes = int(self.settings.cache_gb * _GIGABYTE)
        courier = self._couriers.pop(site, None) or Courier(workbench, setting, site=site, cache_bytes=cache_bytes)
        self._couriers[site] = courier
        for oldest in list(self._couriers)[:-_MOST_SETTINGS]:
            del self._couriers[oldest]
        return courier

    async def peers(self, *, newer_than: float) -> list[Peer]:
        """The nodes, as listed since that time. Raises Lost if the scheduler does not answer."""
        async with self._listing:
            if self._listed_at < newer_than:
                await self._list()
            if self._outage:
                raise Lost(self._outage)
            return list(self._peers.values())

    async def _list(self) -> None:
        try:
            roster = await self.link.roster()
        except Lost as error:
            self._outage = str(error)
        else:
            self._outage = None
            self.ports = roster.ports
            known = self._peers
            self._peers = {one.address: known.get(one.address) or Peer(self.link, one) for one in roster.workers}
        self._listed_at = time.monotonic()

    async def greet(self, peers: Collection[Peer], backend: str) -> None:
        """Greet those that are new. Once one is fit, a silent node holds nobody up for long."""
        greetings = {task: peer for peer in peers if not peer.has_failed and (task := peer.greet(backend))}
        pending = set(greetings)
        while pending and not any(peer.is_proven(backend) for peer in peers):
            _, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        if pending:
            _, pending = await asyncio.wait(pending, timeout=_STRAGGLER_SECONDS)
        for task in pending:  # it gets jobs if it answers after all
            greetings[task].note_failure(f"it has not answered within {_STRAGGLER_SECONDS} s of another node")

    async def examine(self, peer: Peer, courier: Courier, backend: str, *, again: bool) -> None:
        """Find out whether a node can serve a setting. Its `problem` then tells.

        Only with `again` is a node waited for that has failed, or asked anew that was unfit.
        """
        if again:
            peer.reconsider()
        greeting = peer.greet(backend)
        if greeting and (again or not peer.has_failed):
            await asyncio.shield(greeting)
        if courier.site in peer.surveyed or peer.problem(courier.site):
            return
        async with peer.supplying:
            if courier.site in peer.surveyed or peer.problem(courier.site):
                return
            try:
                await courier.supply(peer, survey=True)
                peer.surveyed.add(courier.site)
            except NodeUnfit as why:
                peer.note_unfit(str(why), courier.site)
            except Lost as why:
                peer.note_failure(str(why))

    async def take(self, site: str, backend: str, *, avoid: Collection[Peer] = (), only: Peer | None = None) -> Peer:
        """Wait for a free thread on a node that passed the probe, and hold it until `release`.

        Raises a Refusal once there has been no such node, free or busy, for `cluster.wait` seconds.
        """
        began = time.monotonic()
        queue = self._queues.setdefault(site, _Queue())
        async with queue.front:
            while True:
                self._changed.clear()
                try:
                    peers = await self.peers(newer_than=time.monotonic() - self._roster_life())
                    peers = [peer for peer in peers if only in (None, peer)]
                    why = no_node_because(self.link, {peer.name: peer.problem(site) for peer in peers})
                except Lost as error:
                    peers = []
                    why = str(error)
                for peer in peers:
                    peer.greet(backend)  # one that is new, or may be back
                fit = [peer for peer in peers if not peer.problem(site)]
                untried = [peer for peer in fit if peer not in avoid] or fit
                if fit:
                    queue.last_fit_at = time.monotonic()
                if free := [peer for peer in untried if peer.is_proven(backend) and peer.running < peer.threads]:
                    peer = min(free, key=lambda peer: (peer.running / peer.threads, -peer.last_used))
                    peer.running += 1
                    return peer
                if not fit and time.monotonic() - max(began, queue.last_fit_at) > self.settings.wait:
                    raise unavailable(why)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), _LOOK_AGAIN_SECONDS)

    def _roster_life(self) -> float:
        is_well = not self._outage and self._peers and not any(peer.has_failed for peer in self._peers.values())
        return _FRESH_SECONDS if is_well else _LOOK_AGAIN_SECONDS

    def release(self, peer: Peer, *, failed: bool = False) -> None:
        peer.running -= 1
        peer.last_used = time.monotonic()  # the node that was used last has the most in its cache
        if failed:
            self._listed_at = 0
        self._changed.set()


def no_node_because(link: Link, problems: Mapping[str, str | None]) -> str:
    if not problems:
        return f"the scheduler at {link.address} has no workers"
    return f"no node of {link.address} is fit ({reasons(problems)})"


def reasons(problems: Mapping[str, str | None]) -> str:
    """Each node that gets no job and why, on one line. Nodes with the same reason stand together."""
    names: dict[str, list[str]] = {}
    for name, why in problems.items():
        if why:
            names.setdefault(one_line(why, _LONGEST_REASON).rstrip("."), []).append(name)
    return "; ".join(f"{', '.join(group)}: {why}" for why, group in list(names.items())[:_MOST_REASONS])


def unavailable(why: str) -> Refusal:
    remedy = "Mend the cluster and try again, or remove [cluster] from config.toml to run checks here."
    return Refusal(RefusalCode.CLUSTER_UNAVAILABLE, f"The cluster cannot run checks: {why}.", remedy)
