"""An episode that this kernel is working on."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field


@dataclass(kw_only=True)
class RunningEpisode:
    adopted: bool  # its round began before this run of it: in a kernel that died, or before the store was repaired
    task: asyncio.Task[None] = field(init=False)
    nudge: asyncio.Event = field(default_factory=asyncio.Event)  # set to have it look for a cancellation now
    activity: str = ""  # model text: what the worker last did
    first_failure: str = ""  # model text: a test that the work fails, while its check still runs

    def note_failure(self, test: str) -> None:
        self.first_failure = test
