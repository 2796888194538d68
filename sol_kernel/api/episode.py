"""The handle on one delegation."""

from __future__ import annotations

import asyncio
import dataclasses
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sol_kernel.api import arguments, cells
from sol_kernel.api.answer import Answer
from sol_kernel.api.decided import Decided, decided, written
from sol_kernel.api.draft import Draft
from sol_kernel.api.packet import Packet, WholePacket
from sol_kernel.api.sources import StoredSources
from sol_kernel.api.tried import Attempt, Tried
from sol_kernel.base import runtime
from sol_kernel.base.codes import Outcome, RefusalCode
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import Refusal, bad_input, choose
from sol_kernel.display.cards import live_card
from sol_kernel.display.history import History
from sol_kernel.display.packet_text import headline
from sol_kernel.display.transcript import Transcript
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.progress import Progress
from sol_kernel.domain.record import Record
from sol_kernel.domain.replay import Replay
from sol_kernel.domain.spec import Spec, amended
from sol_kernel.domain.tried import Side
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.ledger.transcripts import read_steps
from sol_kernel.lifecycle import decide, replays, revising, ship
from sol_kernel.lifecycle.maskers import masker_of
from sol_kernel.lifecycle.registry import services_for
from sol_kernel.lifecycle.services import Services
from sol_kernel.lifecycle.wait import settled
from sol_kernel.live.inputs import Inputs
from sol_kernel.live.trees import source_of
from sol_kernel.workspace.ignores import Ignores


async def replay_notice(services: Services, episodes: Sequence[str]) -> Replay:
    for episode in episodes:
        services.replayed_undone.update(record.id for record in services.ledger.task_of(episode) if record.undone)
    return await runtime.offload(replays.notice, services.ledger, services.scanner, services.store, episodes)


class Episode:
    """All its state is in the ledger, so it can be pickled, or found again by id from any kernel."""

    def __init__(self, checkout: Path, places: Places, id: str, replay: Replay | None = None) -> None:
        self.id = id
        self._checkout = checkout
        self._places = places
        self._replay = replay  # set where a call returned this episode in place of starting work

    def __reduce__(self) -> tuple[Any, ...]:
        return Episode, (self._checkout, self._places, self.id)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Episode) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def _ledger(self) -> Ledger:
        return services_for(self._checkout, self._places).ledger

    @property
    def _services(self) -> Services:
        """Looked up at each use, so that a handle outlives `sol.close()`, a fork, and a move of its project."""
        summary = self._ledger.summary(self.id)
        if summary and summary.checkout:
            self._checkout = Path(summary.checkout)
        return services_for(self._checkout, self._places)

    def _other(self, id: str, replay: Replay | None = None) -> Episode:
        return Episode(self._checkout, self._places, id, replay)

    @property
    def record(self) -> Record:
        return self._ledger.record(self.id)

    @property
    def outcome(self) -> Outcome | None:
        summary = self._ledger.summary(self.id)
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
        evidence = self._ledger.evidence(record, self._replay)
        if record.spec.live and not record.closed:
            details = Inputs(self._places.inputs(self.id)).details_of(record.tree)
            evidence = dataclasses.replace(evidence, details=details)
        return Packet(evidence, StoredSources(record=record, places=self._places))

    @property
    def source(self) -> str | None:
        """The new code of a rewrite or a fix: model text. None while a round runs, and for other episodes."""
        record = self.record
        return source_of(self._services.store, record) if record.settled else None

    @property
    def draft(self) -> Draft | None:
        """The tests that this episode drafted; None while it runs, and for any other kind of episode."""
        record = self.record
        if record.origin is not Origin.DRAFT or not record.settled:
            return None
        return Draft(evidence=self._ledger.evidence(record, self._replay))

    @property
    def answer(self) -> Answer[Episode] | None:
        """The answer to this episode's question; None while it runs, and for any other kind of episode."""
        record = self.record
        if record.origin is not Origin.QUESTION or not record.settled:
            return None
        return Answer(evidence=self._ledger.evidence(record, self._replay), episode=self)

    @property
    def line(self) -> list[Episode]:
        """Every episode of this task: its corrections, escalations and rivals."""
        return [self._other(episode) for episode in self._ledger.line(self.record.opened.lineage.line)]

    @property
    def live(self) -> Episode:
        """This episode, or the last of its successors."""
        return self._other(self._ledger.latest_of(self.id).id)

    def history(self) -> History:
        """The spec, the routing, every round and the lineage, for display."""
        return History(record=self.record, line=self._ledger.task_of(self.id))

    def whole(self) -> WholePacket | Episode:
        """For display: the card with nothing left out, however large it gets."""
        packet = self.packet
        return WholePacket(packet) if packet and packet.record.origin.makes_a_change else self

    def transcript(self) -> Transcript:
        """What the worker has said and done, in every round so far. It is model text, masked."""
        steps = [] if self.record.forgotten else read_steps(self._places, self.id)
        return Transcript(episode=self.id, steps=tuple(steps))

    def progress(self) -> Progress:
        """How the current round stands. It can be called while the worker runs."""
        services = self._services
        record = self.record
        view = services.views.left_by(self.id)
        files = view.peek(Ignores(services.store, record.base, services.checkout).is_litter) if view else []
        running = services.running.get(self.id)
        began = record.rounds[-1].at if record.rounds else record.opened_at
        until = record.updated_at if record.settled else time.time()
        cost = services.ledger.task_cost(record)
        return Progress(
            episode=self.id,
            stage=record.stage,
            model=record.model,
            reason=record.opened.decision.reason,
            saving=record.opened.decision.saving,
            seconds=until - began,
            spent=cost.known or cost.total,
            files=list(map(masker_of(record).mask, files)),
            rivals=services.ledger.task_view(record).rivals,
            activity=running.activity if running else "",
            first_failure=running.first_failure if running else "",
            replay=self._replay,
        )

    @runtime.on_loop
    async def wait(self, timeout: float | None = None) -> Packet:
        """The packet of the current round. After `timeout` seconds, raises TimeoutError while the work goes on."""
        try:
            async with asyncio.timeout(timeout and arguments.positive("timeout", timeout)):
                record = await settled(self._services, self.id)
        except TimeoutError:
            raise TimeoutError(f"{self.id} is still running. Wait again, or cancel it.") from None
        return self._packet_of(record)

    async def run(self, code: str, *, variables: Mapping[str, Any] | None = None, base: bool = False) -> Tried:
        """Run a cell on a throw-away copy of the work, or of its base, in an IPython kernel inside the sandbox.

        That kernel gets copies of `variables`, and lives on between calls. Cancelling the call interrupts the cell.
        An error of the cell's is a result. Raises a Refusal while the episode runs.
        """
        return await Attempt(self._services, self.id, code, variables).on(Side.BASE if base else Side.CANDIDATE)

    @runtime.on_loop
    async def correct(self, text: str, *, replay: bool = False) -> Episode:
        """Start another round, and return the live episode. With `replay`, a correction is made only once."""
        text = arguments.text("The correction", text)
        services = self._services
        already = decide.corrected_with(services.ledger, self.id, text) if replay else None
        if already:
            return self._other(already, await replay_notice(services, [already]))
        episode = await decide.correct(services, self.id, text)
        self._replay = None
        return self if episode == self.id else self._other(episode)

    @runtime.on_loop
    async def amend(
        self,
        *,
        owns: arguments.Paths | None = None,
        allow: arguments.Paths | None = None,
        must_pass: str | Iterable[str] | None = None,
        accept: str | Draft | None = None,
        require: str | None = None,
        waive: str | Iterable[str] | None = None,
        drop: arguments.Paths | None = None,
        replay: bool = False,
    ) -> Packet:
        """Replace those parts of the spec, and judge the same work again. No worker runs.

        `waive` clears suspicions, `rule` or `rule:NAME`. Waivers add up, and an empty list takes them all back.
        `drop` takes changed files, folders or globs back to the base. That ends the waivers of earlier calls.
        With `replay`, repeating a drop, or an amendment of an episode that has since closed, does nothing.
        """
        services = self._services
        options = {"owns": owns, "allow": allow, "must_pass": must_pass, "accept": accept, "require": require}
        changes = arguments.spec_fields(services.checkout, options)
        if waive is not None:
            changes["waive"] = arguments.waivers(waive)
        record = self.record
        to_drop = () if drop is None else self._paths("drop", drop)
        was_amended = any(amended(earlier, changes) == earlier for earlier in self._amendments)
        only_drops = bool(to_drop) and not changes
        already_made = (was_amended or only_drops) and all(revising.was_dropped(record, path) for path in to_drop)
        if not (replay and already_made and record.closed):
            await decide.amend(services, self.id, changes, drop=to_drop, replay=replay)
            self._replay = None
        return await self.wait()

    def _paths(self, name: str, value: object) -> tuple[str, ...]:
        services = self._services
        record = self.record
        changed = {change.path for change in services.store.changes(record.base, record.tree)}
        return arguments.paths_in_change(services.checkout, name, value, changed)

    def line_of(self, path: str | os.PathLike[str], line: int) -> str:
        """A line of the candidate, without its end: model text.

        Raises a Refusal if `edit` would refuse its file, or the line holds a secret.
        """
        number = arguments.count("line", line)
        return revising.line_of(self._services.store, self.record, self._paths("path", [path])[0], number)

    @runtime.on_loop
    async def edit(self, path: str | os.PathLike[str], line: int, text: str | None, *, replay: bool = False) -> Packet:
        """Replace one line of the candidate by hand, and judge it again. No worker runs, and waivers end.

        `text` may hold several lines, and None deletes the line. The file keeps its encoding, line ends and mode.
        With `replay`, an edit is made only once.
        """
        change = revising.LineEdit(
            path=self._paths("path", [path])[0], line=arguments.count("line", line), text=arguments.line_text(text)
        )
        if not (replay and revising.was_edited(self.record, change)):
            await decide.edit(self._services, self.id, change)
            self._replay = None
        return await self.wait()

    @property
    def _amendments(self) -> list[Spec]:
        """With those of the episodes that it took over from, since a rerun cell acts on the live one."""
        record = self.record
        return [spec for each in (*self._ledger.task_view(record).earlier, record) for spec in each.amendments]

    @runtime.on_loop
    async def acknowledge(self, *, as_work: bool = False) -> Packet:
        """Claim the changes behind an integrity blocker as your own, or judge those in owned files as the worker's."""
        await decide.acknowledge(self._services, self.id, as_work=as_work)
        return await self.wait()

    @runtime.on_loop
    async def cancel(self) -> Decided:
        """Stop every worker on this task, keep the work so far, and close those episodes as `abandon`."""
        stopped = await decide.cancel_task(self._services, self.id)
        record = self.record
        state = f"is closed, as {record.outcome}" if record.closed else "had already finished, and is still open"
        summary = f"{self.id} {state}."
        if others := [episode for episode in stopped if episode != self.id]:
            summary += f" Also stopped, on the same task: {', '.join(others)}."
        return decided(summary, [record])

    @runtime.on_loop
    async def close(self, outcome: str, *, save_accept: str | os.PathLike[str] | None = None) -> Decided:
        """Decide: "ship", "fix-first", "rethink" or "abandon". Repeating the same decision does nothing.

        A ship of work that was undone applies it again. The first one after a replay of its task does not, so
        running a notebook again never brings back what was undone.
        With `save_accept`, a ship also writes the acceptance tests, as a new file at that path.
        """
        chosen = Outcome(choose("outcome", outcome, map(str, Outcome)))
        services = self._services
        test_file = None if save_accept is None else arguments.one_path(services.checkout, "save_accept", save_accept)
        if test_file and chosen is not Outcome.SHIP:
            raise bad_input("save_accept goes only with a ship.", "Nothing else writes your files.")
        is_a_redo = chosen is Outcome.SHIP and self.record.undone is not None
        if self.outcome is chosen and not is_a_redo:
            return decided(f"{self.id} was already closed as {chosen}; nothing was done.", [self.record])
        if is_a_redo and self.id in services.replayed_undone:
            services.replayed_undone.discard(self.id)
            summary = f"{self.id} was shipped and then undone; nothing was done. To apply it again, repeat this ship."
            return decided(summary, [self.record])
        if chosen is Outcome.SHIP:
            await ship.ship(services, [self.id], save_accept=test_file)
            cells.offer(services.store, self.record)
            what = f"Shipped {self.id} again" if is_a_redo else f"Shipped {self.id}"
            return written(services.checkout, services.store, what, [self.record])
        await decide.close(services, self.id, chosen)
        return decided(f"{self.id} is closed, as {chosen}.", [self.record])

    @runtime.on_loop
    async def undo(self) -> Decided:
        """Take a ship back, unless one of its files was edited since."""
        if self.record.undone:
            return decided(f"{self.id} was already undone; nothing was done.", [self.record])
        services = self._services
        await ship.undo(services, self.id)
        return written(services.checkout, services.store, f"Undid {self.id}", [self.record])

    @runtime.on_loop
    async def redo(self) -> Decided:
        """Apply undone work again. As in a ship, it is first merged with newer edits, and checked."""
        record = self.record
        if not record.shipped:
            raise Refusal(RefusalCode.NOT_SHIPPED, f"{self.id} did not ship.", "There is nothing to apply again.")
        self._services.replayed_undone.discard(self.id)
        return await self.close(Outcome.SHIP)

    def __repr__(self) -> str:
        try:
            record = self.record
        except Refusal as refusal:
            if refusal.code is not RefusalCode.NEWER_RELEASE:
                raise
            return f"<Episode {self.id}: from a newer release>"
        state = headline(self._ledger.evidence(record)) if record.settled else record.stage
        return f"<Episode {self.id} on {record.model}: {state}>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        result = self.draft or self.answer or self.packet
        return result._repr_mimebundle_() if result else live_card(self.progress())
