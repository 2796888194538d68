"""Calls whose caller has had neither their result nor a running episode to wait for, such as a slow ship."""

from __future__ import annotations

import asyncio
import secrets
from dataclasses import dataclass, field
from functools import cached_property

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.serving.call import Call
from sol_kernel.serving.replies import Reply

_TICKET = "call-"
_MOST_KEPT = 100  # of those that have ended


@dataclass(kw_only=True, eq=False)
class Begun:
    call: Call
    task: asyncio.Task[Reply]
    ticket: str = field(default_factory=lambda: f"{_TICKET}{secrets.token_hex(3)}")  # `wait` takes it for an id

    @cached_property
    def episode(self) -> str | None:
        """The whole id of the episode or the batch that the call names."""
        return _named_by(self.call)


def _named_by(call: Call) -> str | None:
    fitting = call.sol.ids_meant_by(call["id"].strip()) if call["id"] else []
    return fitting[0] if len(fitting) == 1 else None


class Unanswered:
    def __init__(self) -> None:
        self._calls: list[Begun] = []  # oldest first
        self._latest: Begun | None = None

    def add(self, begun: Begun) -> None:
        """It takes the place of the ended calls on its episode, whose results it outdates."""
        ended = [other for other in self._calls if other.task.done()]
        outdated = [other for other in ended if other.episode and other.episode == begun.episode]
        for other in (*outdated, *ended[:-_MOST_KEPT]):
            self.remove(other)
        self._calls.append(begun)
        self._latest = begun

    def remove(self, begun: Begun) -> None:
        if begun in self._calls:
            self._calls.remove(begun)

    def repeated_by(self, call: Call) -> Begun | None:
        """The same call, while it still runs. Not a `judge`, since the files may have changed in between."""
        if call.name == "judge":
            return None
        same = (each for each in self._calls if each.call.name == call.name and each.call.values == call.values)
        return next((each for each in same if not each.task.done()), None)

    def awaited_by(self, wait: Call) -> Begun | None:
        """The call that a `wait` is about: by its ticket, by its episode or, with no id, as the latest.

        Raises a Refusal for a ticket that is not here.
        """
        typed = (wait["id"] or "").strip().lower()
        if typed.startswith(_TICKET):
            return self._with_ticket(typed)
        if wait["show"] or wait["history"]:
            return None
        if not typed:
            return self._latest if self._latest in self._calls else None
        episode = _named_by(wait)
        return next((each for each in reversed(self._calls) if episode and each.episode == episode), None)

    def _with_ticket(self, ticket: str) -> Begun:
        for each in self._calls:
            if each.ticket == ticket:
                return each
        problem = "That call has been answered, or was made to another server."
        raise Refusal(RefusalCode.UNKNOWN_EPISODE, problem, "Wait for its episode, which `episodes` lists.")
