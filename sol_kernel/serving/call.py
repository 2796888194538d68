"""One use of a command: its values, and the work that they name."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sol_kernel.api.batch import Batch
from sol_kernel.api.draft import Draft
from sol_kernel.api.episode import Episode
from sol_kernel.api.front_ends import api_options
from sol_kernel.api.options import Option
from sol_kernel.api.sol import Sol
from sol_kernel.base import ids
from sol_kernel.base.advice import Advice, Voice
from sol_kernel.base.codes import Outcome
from sol_kernel.base.refusal import bad_input

_MOST_SUGGESTED = 10


@dataclass(kw_only=True)
class Call:
    name: str  # of the command
    sol: Sol
    values: Mapping[str, Any]  # by the names in the table of commands
    voice: Voice
    subject: Episode | Batch | None = None  # the work that `wait` would find the result of
    task: asyncio.Task[Any] | None = None  # that carries it out
    has_subject: asyncio.Event = field(default_factory=asyncio.Event)

    def __getitem__(self, name: str) -> Any:
        """None for a value that was not given, or that this front end lacks."""
        return self.values.get(name)

    def follow(self, subject: Episode | Batch) -> None:
        self.subject = subject
        self.has_subject.set()

    def options(self, among: Iterable[Option]) -> Any:
        """Those that were given, as the API takes them."""
        options = api_options(self.sol, among, self.values.get, self._tests)
        if self["approve"] and not isinstance(options.get("accept"), Draft):
            raise bad_input("--approve goes only with a draft.", "Give the draft's id to --accept.")
        return options

    def _tests(self, value: str) -> str | Draft:
        """Source, or the draft whose id it is."""
        if not value.strip().lower().startswith(ids.EPISODE) or not ids.starts_meant_by(value):
            return value
        episode = self.sol.episode(value)
        if not episode.draft:
            raise bad_input(f"{episode.id} is not a finished draft.", "Give tests, or the id of a draft.")
        return episode.draft.approve() if self["approve"] else episode.draft

    def named(self) -> Episode | Batch:
        """Raises a Refusal if no id was given, since nothing here remembers what its reader last saw."""
        if self["id"]:
            return self.sol.find(self["id"])
        hint = self._those_shipped() if self.name == "undo" else self._those_open()
        raise bad_input(f"{self.name} needs the id of an episode.", hint)

    def _those_open(self) -> str:
        ledger = self.sol.services.ledger
        waiting = [*ledger.open_ids("running", self.sol.checkout), *ledger.open_ids("undecided", self.sol.checkout)]
        return f"Open now: {', '.join(waiting[-_MOST_SUGGESTED:])}." if waiting else "No episode is open."

    def _those_shipped(self) -> str:
        rows = self.sol.corpus(here=True).rows
        shipped = [row.id for row in rows if row.checkout and row.outcome == Outcome.SHIP and not row.undone]
        return f"Shipped: {', '.join(shipped[-_MOST_SUGGESTED:])}." if shipped else "There is no ship to take back."

    def live(self, *, as_shown: bool = False) -> Episode | Batch:
        """The named batch, or the live episode of the named task.

        With `as_shown`, raises a Refusal if that is another one, and open: its work may never have been read.
        """
        named = self.named()
        if isinstance(named, Batch):
            return named
        live = named.live
        if as_shown and live != named and not live.outcome:
            remedy = Advice("Read it with {wait}, and name it.").about(live.id)
            raise bad_input(f"The task of {named.id} went on in {live.id}.", remedy)
        return live

    def episode(self, *, as_shown: bool = False) -> Episode:
        """Like `live`, but raises a Refusal for a batch."""
        return self.sol.episode(self.live(as_shown=as_shown).id)
