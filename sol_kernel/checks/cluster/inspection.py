"""What preflight finds out about the cluster, before anything is spent."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass, field
from pathlib import Path

from sol_kernel.base import runtime
from sol_kernel.base.codes import Degradation, RefusalCode
from sol_kernel.base.masking import Masker
from sol_kernel.base.refusal import Refusal
from sol_kernel.base.wording import counted
from sol_kernel.checks.cluster.courier import Drifted
from sol_kernel.checks.cluster.link import Lost
from sol_kernel.checks.cluster.luggage import visible
from sol_kernel.checks.cluster.peer import Peer
from sol_kernel.checks.cluster.pool import Pool, no_node_because, reasons, unavailable
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.jobs import Setting

_RETRY_SECONDS = 1


@dataclass(frozen=True, kw_only=True)
class ClusterReport:
    scheduler: str
    fit: list[Peer] = field(default_factory=list)
    unfit: dict[str, str] = field(default_factory=dict)  # by name: why it gets no job
    staying: str | None = None  # why the checks run on this machine

    @property
    def degradations(self) -> dict[Degradation, str]:
        if self.staying:
            return {Degradation.CHECKS_STAY_HERE: f"checks run here, and not on the cluster: {self.staying}"}
        return {Degradation.NODE_UNFIT: reasons(self.unfit)} if self.unfit else {}

    @property
    def lines(self) -> list[str]:
        lines = [f"cluster: {self.scheduler}"]
        lines += [f"node {peer.name}: fit, {counted(peer.threads, 'check')} at a time" for peer in self.fit]
        return lines + [f"node {name}: gets no job: {why}" for name, why in self.unfit.items()]


async def inspect_cluster(
    pool: Pool, workbench: Workbench, setting: Setting, masker: Masker, *, has_checks: bool
) -> ClusterReport:
    """Raises a Refusal if sandboxed code could reach the cluster, or if checks should travel and no node is fit."""
    if setting.sandbox.network:
        problem = "With sandbox.network, sandboxed code could reach the cluster's ports, and so run code outside."
        raise Refusal(RefusalCode.UNENFORCEABLE, problem, "Remove it or [cluster]. sandbox.ports opens single ports.")
    _refuse_open_ports(setting, {pool.link.address.port})
    if key := await pool.link.key_file():
        _refuse_exposed_key(key, workbench, setting)
    scheduler = str(pool.link.address)
    if not has_checks and not setting.sandbox.ports:
        return ClusterReport(scheduler=scheduler)
    # A cluster that has just worked may be restarting, and a batch would else drop each task that it tries meanwhile.
    deadline = time.monotonic() + (pool.settings.wait if pool.was_fit else 0)
    while True:
        try:
            peers = await pool.peers(newer_than=time.monotonic())
            _refuse_open_ports(setting, pool.ports)
            staying = await pool.why_it_stays(setting, masker) if has_checks else None
            if staying or not has_checks:
                return ClusterReport(scheduler=scheduler, staying=staying)
            return await _examined(pool, peers, workbench, setting)
        except Lost as error:
            if time.monotonic() > deadline:
                pool.was_fit = False
                raise unavailable(str(error)) from error
        await asyncio.sleep(_RETRY_SECONDS)


async def _examined(pool: Pool, peers: list[Peer], workbench: Workbench, setting: Setting) -> ClusterReport:
    """Raises Lost if no node is fit but one may come, and a Refusal if all are there and unfit."""
    courier = pool.courier(workbench, setting)
    again = all(peer.problem(courier.site) for peer in peers)
    if not again:
        await pool.greet(peers, setting.backend)
    try:
        await runtime.each(pool.examine(peer, courier, setting.backend, again=again) for peer in peers)
    except Drifted:
        problem = "The dependencies changed during preflight."
        raise Refusal(RefusalCode.BUSY, problem, "Let the installation finish, and repeat the call.") from None
    peers.sort(key=lambda peer: peer.name)
    unfit = {peer.name: why for peer in peers if (why := peer.problem(courier.site))}
    if fit := [peer for peer in peers if peer.name not in unfit]:
        pool.was_fit = True
        return ClusterReport(scheduler=str(pool.link.address), fit=fit, unfit=unfit)
    if not peers or any(peer.has_failed for peer in peers):
        raise Lost(no_node_because(pool.link, unfit))
    raise unavailable(no_node_because(pool.link, unfit))


def _refuse_open_ports(setting: Setting, ports: set[int]) -> None:
    if shared := sorted(ports.intersection(setting.sandbox.ports)):
        problem = f"sandbox.ports has {shared[0]}, a port of the cluster, through which code could leave the sandbox."
        raise Refusal(RefusalCode.CONFIG_INVALID, problem, "Remove it from config.toml.")


def _refuse_exposed_key(key: Path, workbench: Workbench, setting: Setting) -> None:
    if any(key.is_relative_to(place) for place in workbench.hidden):
        return
    environment = setting.environment
    shown = [str(workbench.checkout), *visible(workbench, list(environment.read_only)), *environment.linked.values()]
    for place in shown:
        if key.is_relative_to(Path(place).resolve()):
            problem = f"The cluster's key {key} lies in {place}, which sandboxed code can read."
            raise Refusal(RefusalCode.CONFIG_INVALID, problem, "Move it, such as to the folder of config.toml.")
