"""The latest episodes, one to a line, for a reader who needs their ids."""

from __future__ import annotations

import datetime
import textwrap
from collections.abc import Sequence

from sol_kernel.display import markup as m
from sol_kernel.display.state import state_in_a_listing
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.summary import Summary

USUAL_ROWS = 10
_TASK_WIDTH = 40


def listing(episodes: Sequence[Summary], *, of: int) -> str:
    """Oldest first. `of` is the number that they were chosen from."""
    title = "Episodes" if len(episodes) == of else f"The latest {len(episodes)} of {of:,} episodes"
    head = ["episode", "opened", "state", "model", "task"]
    rows = [_row(episode) for episode in episodes]
    if any(episode.batch for episode in episodes):
        head.append("batch")
        rows = [[*row, episode.batch or ""] for row, episode in zip(rows, episodes, strict=True)]
    return f"{title}\n{m.plain_table(head, rows)}"


def _row(episode: Summary) -> list[str]:
    opened = datetime.datetime.fromtimestamp(episode.opened_at).strftime("%b %d %H:%M") if episode.opened_at else ""
    task = "".join(textwrap.wrap(episode.task or "", _TASK_WIDTH, max_lines=1, placeholder=" …"))
    model = "(judged)" if episode.origin == Origin.JUDGED else episode.model
    return [episode.id, opened, state_in_a_listing(episode), model, task]
