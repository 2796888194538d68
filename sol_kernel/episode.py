"""The handle on one delegation."""

from __future__ import annotations

import asyncio
import os
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from sol_kernel import runtime, spec
from sol_kernel.display.dossier import Dossier
from sol_kernel.evidence.packet import Packet, dollars
from sol_kernel.ledger.record import Record
from sol_kernel.lifecycle import deciding, driver, shipping
from sol_kernel.lifecycle.station import Station
from sol_kernel.vocabulary import Cause, Outcome, Refusal, choose, counted
from sol_kernel.workspace import Ignores


@dataclass(frozen=True)
class Progress:
    episode: str
    stage: str
    model: str
    reason: str
    seconds: float
    spent: float | None
    files: list[str]  # model text
    activity: str  # model text

    def __str__(self) -> str:
        so_far = f"{self.seconds:.0f} s, spent {dollars(self.spent)}"
        return f"{self.episode}: {self.stage}, {self.model} ({self.reason}), {so_far}"


@dataclass(frozen=True, repr=False)
class Decided:
    """What a verdict or an undo did."""

    summary: str
    stale_modules: tuple[str, ...] = ()  # already imported in this kernel, and changed on disk

    def __repr__(self) -> str:
        if not self.stale_modules:
            return self.summary
        reloads = "; ".join(f"importlib.reload(sys.modules[{name!a}])" for name in self.stale_modules[:10])
        return (
            f"{self.summary}\nThis kernel still runs the old {', '.join(self.stale_modules)}. Restart it, or run:\n"
            f"  import importlib, sys; {reloads}\nand repeat any `from ... import` of them."
        )


class Episode:
    """All its state is in the ledger, so it can be pickled, or found again by id from any kernel."""

    def __init__(self, station: Station, id: str) -> None:
        self._station, self.id = station, id

    def __reduce__(self) -> tuple[Any, ...]:
        from sol_kernel.resident import restore

        return restore, (self._station.checkout, self._station.places, self.id)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Episode) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def record(self) -> Record:
        return self._station.ledger.record(self.id)

    @property
    def outcome(self) -> Outcome | None:
        summary = self._station.ledger.summary(self.id)
        return Outcome(summary.outcome) if summary and summary.outcome else None

    @property
    def model(self) -> str:
        return self.record.model

    @property
    def packet(self) -> Packet | None:
        """The latest evidence; None while a round runs."""
        return Packet(record) if (record := self.record).settled else None

    @property
    def line(self) -> list[Episode]:
        """Every episode of this task: its restarts, escalations and rivals."""
        return [Episode(self._station, e) for e in self._station.ledger.line(self.record.opened.lineage.line)]

    @property
    def live(self) -> Episode:
        """This episode, or the last of its successors."""
        return Episode(self._station, deciding.live(self._station, self.id))

    def history(self) -> Dossier:
        """The spec, the routing, every round and the lineage, for display."""
        return Dossier(self.record, [episode.record for episode in self.line])

    def progress(self) -> Progress:
        station, record = self._station, self.record
        view, drive = station.views.left_by(self.id), station.drives.get(self.id)
        files = view.peek(Ignores(station.store, record.base, station.checkout).is_litter) if view else []
        known = [spent.usage.cost for spent in record.spent if spent.usage.cost is not None]
        return Progress(
            self.id,
            record.stage,
            record.model,
            record.opened.decision.reason,
            (record.updated_at if record.settled else time.time())
            - (record.rounds[-1].at if record.rounds else record.opened_at),
            sum(known) if known else None,
            list(map(station.masker(record).mask, files)),
            drive.activity if drive else "",
        )

    @runtime.resident
    async def wait(self, timeout: float | None = None) -> Packet:
        """The packet of the current round. After `timeout` seconds, raises TimeoutError while the work goes on."""
        try:
            async with asyncio.timeout(timeout and spec.positive("timeout", timeout)):
                return Packet(await driver.settled(self._station, self.id))
        except TimeoutError:
            raise TimeoutError(f"{self.id} is still running. Wait again, or cancel it.") from None

    @runtime.resident
    async def correct(self, text: str, *, replay: bool = False) -> Episode:
        """Start another round, and return the live episode. With `replay`, a correction is made only once."""
        text = spec.text("The correction", text)
        made = replay and deciding.corrected_with(self._station, self.id, text)
        episode = made or await deciding.correct(self._station, self.id, text)
        return self if episode == self.id else Episode(self._station, episode)

    @runtime.resident
    async def amend(
        self,
        *,
        owns: spec.Paths | None = None,
        allow: spec.Paths | None = None,
        must_pass: str | Iterable[str] | None = None,
        replay: bool = False,
    ) -> Packet:
        """Replace those parts of the spec, and judge the same work again. No worker runs."""
        changes = {
            name: spec.paths(self._station.checkout, name, value)
            for name, value in (("owns", owns), ("allow", allow))
            if value is not None
        }
        if must_pass is not None:
            changes["must_pass"] = spec.texts("must_pass", must_pass)
        record = self.record
        made = any(
            all(getattr(earlier, name) == value for name, value in changes.items()) for earlier in record.amendments
        )
        if not (replay and made and record.closed):
            await deciding.amend(self._station, self.id, changes)
        return await self.wait()

    @runtime.resident
    async def acknowledge(self, *, as_work: bool = False) -> Packet:
        """Claim the changes behind an integrity blocker as your own, or judge those in owned files as the worker's."""
        await deciding.acknowledge(self._station, self.id, as_work)
        return await self.wait()

    @runtime.resident
    async def cancel(self) -> Decided:
        """Stop the worker, keep its work so far, and close as `abandon`."""
        record = await deciding.cancel(self._station, self.id)
        return Decided(
            f"{self.id} is closed, as {record.outcome}."
            if record.closed
            else f"{self.id} had already finished, and is still open."
        )

    @runtime.resident
    async def close(self, outcome: str) -> Decided:
        """Decide: "ship", "fix-first", "rethink" or "abandon". Repeating the same decision does nothing."""
        chosen = Outcome(choose("outcome", outcome, map(str, Outcome)))
        if self.outcome is chosen:
            return Decided(f"{self.id} was already closed as {chosen}; nothing was done.")
        if chosen is not Outcome.SHIP:
            await deciding.close(self._station, self.id, chosen)
            return Decided(f"{self.id} is closed, as {chosen}.")
        await shipping.ship(self._station, [self.id])
        return written(self._station, f"Shipped {self.id}", [self.record])

    @runtime.resident
    async def undo(self) -> Decided:
        """Take a ship back, unless one of its files was edited since."""
        if self.record.undone:
            return Decided(f"{self.id} was already undone; nothing was done.")
        await shipping.undo(self._station, self.id)
        return written(self._station, f"Undid {self.id}", [self.record])

    def __repr__(self) -> str:
        try:
            record = self.record
        except Refusal as refusal:
            if refusal.code is not Cause.NEWER_RELEASE:
                raise
            return f"<Episode {self.id}: from a newer release>"
        return f"<Episode {self.id} on {record.model}: {Packet(record).headline if record.settled else record.stage}>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from sol_kernel.display.cards import live_card

        return packet._repr_mimebundle_() if (packet := self.packet) else live_card(self.progress())


def written(station: Station, what: str, records: Iterable[Record]) -> Decided:
    ships = [record.shipped for record in records if record.shipped]
    paths = {str(station.checkout / c.path) for ship in ships for c in station.store.changes(ship.before, ship.after)}
    names = tuple({os.path.basename(path) for path in paths})
    # Not getattr: a lazy module would load itself.
    files = {
        name: object.__getattribute__(module, "__dict__").get("__file__")
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
    }
    stale = [
        name
        for name, file in files.items()
        if isinstance(file, str) and file.endswith(names) and os.path.realpath(file) in paths
    ]
    rechecked = (
        ", merged with newer edits and checked again"
        if what.startswith("Shipped") and any(s.rechecked for s in ships)
        else ""
    )
    return Decided(
        f"{what}: {counted(len(paths), 'file')} written{rechecked}. Nothing is staged or committed.",
        tuple(sorted(stale)),
    )
