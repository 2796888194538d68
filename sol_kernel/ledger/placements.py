"""Reads on which of a cluster's nodes an episode's checks ran."""

from __future__ import annotations

from sol_kernel.domain import events as ev
from sol_kernel.domain.evidence import Nodes
from sol_kernel.ledger.log import Log

_PLACEMENTS = (
    "SELECT key, kind, json_extract(data, '$.node') FROM events"
    " WHERE episode = ? AND kind IN ('admitted', 'reassigned', 'checked') ORDER BY seq"
)


def nodes_of(log: Log, episode: str) -> Nodes:
    """Empty if all its checks ran on the kernel's machine."""
    running: dict[str, str] = {}  # by the job's id
    finished = set()
    for job, kind, node in log.query(_PLACEMENTS, episode):
        running.pop(job, None)
        if node and kind == ev.Checked.kind():
            finished.add(node)
        elif node:
            running[job] = node
    return Nodes(running=tuple(sorted(set(running.values()))), finished=tuple(sorted(finished)))


def nodes_given(log: Log, episode: str) -> set[str]:
    """Each node that was given one of its checks, also if it was lost."""
    return {node for _, _, node in log.query(_PLACEMENTS, episode) if node}
