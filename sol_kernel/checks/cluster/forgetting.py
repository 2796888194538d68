"""Has a cluster's nodes delete what they hold of a checkout."""

from __future__ import annotations

import time
from pathlib import Path

from sol_kernel.base import runtime
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.cluster import messages as m
from sol_kernel.checks.cluster.connections import pool_for
from sol_kernel.checks.cluster.link import Lost
from sol_kernel.checks.cluster.peer import Peer
from sol_kernel.domain.config import ClusterSettings


async def forget_on_nodes(cluster: ClusterSettings, checkout: Path) -> set[str]:
    """Returns the names of the nodes that did so."""

    async def obeys(peer: Peer) -> bool:
        try:
            return peer.is_safe_to_call and isinstance(await peer.ask(m.Forget(checkout=str(checkout))), m.Done)
        except Lost:
            return False

    try:
        peers = await pool_for(cluster).peers(newer_than=time.monotonic())
    except (Lost, Refusal):
        return set()
    answers = await runtime.each(map(obeys, peers))
    return {peer.name for peer, obeyed in zip(peers, answers, strict=True) if obeyed}
