"""The handle on one delegation."""

from __future__ import annotations

import asyncio
import os
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from sol_kernel import runtime, spec
from sol_kernel.display.dossier import Dossier
from sol_kernel.evidence.fence import Fence, one_line
from sol_kernel.evidence.packet import Packet, listed
from sol_kernel.evidence.replay import Replay
from sol_kernel.ledger.record import Record
from sol_kernel.lifecycle import deciding, driver, replays, shipping
from sol_kernel.lifecycle.station import Station
from sol_kernel.lifecycle.stations import station_for
from sol_kernel.money import dollars
from sol_kernel.vocabulary import Cause, Outcome, Refusal, choose, counted
from sol_kernel.workspace import Ignores

_MOST_NAMED = 20


@dataclass(frozen=True)
class Progress:
    episode: str
    stage: str
    model: str
    reason: str
    seconds: float
    spent: float | None  # on the whole task, as far as is known
    files: list[str]  # model text
    activity: str  # model text
    replay: Replay | None = None

    def __str__(self) -> str:
        so_far = f"{self.seconds:.0f} s, spent {dollars(self.spent)}"
        return f"{self.episode}: {self.stage}, {self.model} ({self.reason}), {so_far}"


@dataclass(frozen=True, repr=False)
class Decided:
    """What a verdict or an undo did, and to which work."""

    summary: str
    stale_modules: tuple[str, ...] = ()  # already imported in this kernel, and changed on disk
    tasks: tuple[str, ...] = ()
    files: tuple[str, ...] = ()  # model text

    def __repr__(self) -> str:
        lines = [self.summary, *(f"task: {one_line(task)}" for task in self.tasks[:_MOST_NAMED])]
        if len(self.tasks) > _MOST_NAMED:
            lines.append(f"[... {len(self.tasks) - _MOST_NAMED} more tasks]")
        if self.stale_modules:
            reloads = "; ".join(f"importlib.reload(sys.modules[{name!a}])" for name in self.stale_modules[:10])
            lines += [
                f"This kernel still runs the old {', '.join(self.stale_modules)}. Restart it, or run:",
                f"  import importlib, sys; {reloads}",
                "and repeat any `from ... import` of them.",
            ]
        if self.files:
            lines.append(Fence().around(listed("files", self.files, _MOST_NAMED)))
        return "\n".join(lines)


def decided(summary: str, records: Sequence[Record]) -> Decided:
    """A reply that names the tasks and the files of these episodes."""
    tasks = dict.fromkeys(record.spec.task.strip() for record in records)
    files = {path for record in records if record.judgement for path in record.judgement.files}
    return Decided(summary, tasks=tuple(tasks), files=tuple(sorted(files)))


class Episode:
    """All its state is in the ledger, so it can be pickled, or found again by id from any kernel."""

    def __init__(self, station: Station, id: str, replay: Replay | None = None) -> None:
        self.id = id
        self.replay = replay  # set where a call returned this episode in place of starting work
        self._checkout = station.checkout
        self._places = station.places

    @property
    def _station(self) -> Station:
        """Looked up at each use, so that a handle outlives `sol.close()`, a fork, and a move of its project."""
        station = station_for(self._checkout, self._places)
        summary = station.ledger.summary(self.id)
        if summary and summary.checkout and Path(summary.checkout) != self._checkout:
            self._checkout = Path(summary.checkout)
            return station_for(self._checkout, self._places)
        return station

    def __reduce__(self) -> tuple[Any, ...]:
        from sol_kernel.resident import restore

        return restore, (self._checkout, self._places, self.id)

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
        record = self.record
        return self._packet_of(record) if record.settled else None

    def _packet_of(self, record: Record) -> Packet:
        return Packet(record, self._station.ledger.task_cost(record), self.replay)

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
        cost = station.ledger.task_cost(record)
        return Progress(
            self.id,
            record.stage,
            record.model,
            record.opened.decision.reason,
            (record.updated_at if record.settled else time.time())
            - (record.rounds[-1].at if record.rounds else record.opened_at),
            cost.known or cost.total,
            list(map(station.masker(record).mask, files)),
            drive.activity if drive else "",
            self.replay,
        )

    @runtime.resident
    async def wait(self, timeout: float | None = None) -> Packet:
        """The packet of the current round. After `timeout` seconds, raises TimeoutError while the work goes on."""
        try:
            async with asyncio.timeout(timeout and spec.positive("timeout", timeout)):
                return self._packet_of(await driver.settled(self._station, self.id))
        except TimeoutError:
            raise TimeoutError(f"{self.id} is still running. Wait again, or cancel it.") from None

    @runtime.resident
    async def correct(self, text: str, *, replay: bool = False) -> Episode:
        """Start another round, and return the live episode. With `replay`, a correction is made only once."""
        text = spec.text("The correction", text)
        station = self._station
        if replay and (made := deciding.corrected_with(station, self.id, text)):
            return Episode(station, made, await runtime.offload(replays.notice, station, [made]))
        episode = await deciding.correct(station, self.id, text)
        self.replay = None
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
            self.replay = None
        return await self.wait()

    @runtime.resident
    async def acknowledge(self, *, as_work: bool = False) -> Packet:
        """Claim the changes behind an integrity blocker as your own, or judge those in owned files as the worker's."""
        await deciding.acknowledge(self._station, self.id, as_work)
        return await self.wait()

    @runtime.resident
    async def cancel(self) -> Decided:
        """Stop every worker on this task, keep the work so far, and close those episodes as `abandon`."""
        stopped = await deciding.cancel_task(self._station, self.id)
        record = self.record
        state = f"is closed, as {record.outcome}" if record.closed else "had already finished, and is still open"
        summary = f"{self.id} {state}."
        if others := [episode for episode in stopped if episode != self.id]:
            summary += f" Also stopped, on the same task: {', '.join(others)}."
        return decided(summary, [record])

    @runtime.resident
    async def close(self, outcome: str) -> Decided:
        """Decide: "ship", "fix-first", "rethink" or "abandon". Repeating the same decision does nothing."""
        chosen = Outcome(choose("outcome", outcome, map(str, Outcome)))
        if self.outcome is chosen:
            return decided(f"{self.id} was already closed as {chosen}; nothing was done.", [self.record])
        if chosen is not Outcome.SHIP:
            await deciding.close(self._station, self.id, chosen)
            return decided(f"{self.id} is closed, as {chosen}.", [self.record])
        await shipping.ship(self._station, [self.id])
        return written(self._station, f"Shipped {self.id}", [self.record])

    @runtime.resident
    async def undo(self) -> Decided:
        """Take a ship back, unless one of its files was edited since."""
        if self.record.undone:
            return decided(f"{self.id} was already undone; nothing was done.", [self.record])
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


def written(station: Station, what: str, records: Sequence[Record]) -> Decided:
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
    summary = f"{what}: {counted(len(paths), 'file')} written{rechecked}. Nothing is staged or committed."
    return replace(decided(summary, records), stale_modules=tuple(sorted(stale)))
