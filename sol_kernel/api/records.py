"""The part of `Sol` that finds, shows and removes what is on record. It starts no work."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from sol_kernel.api import arguments
from sol_kernel.api.batch import Batch
from sol_kernel.api.commands.shared import DEFAULT_GROUPING, DEFAULT_KEEP_GB
from sol_kernel.api.corpus import Corpus, select
from sol_kernel.api.decided import Decided
from sol_kernel.api.episode import Episode
from sol_kernel.api.patches import PATCH_SUFFIX, write_patches
from sol_kernel.base import ids, runtime
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.money import Cost
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import Refusal, bad_input, choose, nearest
from sol_kernel.display.review import write_review
from sol_kernel.display.tables import Comparison
from sol_kernel.domain.evidence import Evidence
from sol_kernel.domain.rates import GROUPINGS
from sol_kernel.domain.record import Record
from sol_kernel.domain.rivalry import Rivalry
from sol_kernel.ledger.placements import nodes_given
from sol_kernel.lifecycle import forget, move, registry
from sol_kernel.lifecycle.batch import recorded_tasks
from sol_kernel.lifecycle.batch_board import posted_batches
from sol_kernel.lifecycle.housekeeping import shrink_cache
from sol_kernel.lifecycle.rivalry import rivalry_of
from sol_kernel.lifecycle.services import Services

_MOST_SUGGESTED_EPISODES = 20
_BYTES_PER_GB = 1e9


class Records:
    def __init__(self, checkout: Path, places: Places) -> None:
        self.checkout = checkout
        self.places = places
        self._batches: dict[str, Batch] = {}  # those that this kernel started, by id

    @property
    def services(self) -> Services:
        return registry.services_for(self.checkout, self.places)

    def _handle(self, episode: str) -> Episode:
        return Episode(self.checkout, self.places, episode)

    def episode(self, id: Episode | str) -> Episode:
        """An episode of any checkout by its id, or one of this checkout's by a unique start of that.

        Raises a Refusal unless exactly one fits.
        """
        found = self.find(id)
        if isinstance(found, Batch):
            members = ", ".join(episode.id for episode in found.episodes[:_MOST_SUGGESTED_EPISODES])
            raise bad_input(f"{found.id} is a batch, and this takes one episode.", f"Choose from: {members}.")
        return found

    def find(self, id: Episode | Batch | str) -> Episode | Batch:
        """Like `episode`, but it also finds this checkout's batches, whichever kernel ran them."""
        if isinstance(id, Batch):
            return id
        services = self.services
        typed = id.id if isinstance(id, Episode) else str(id).strip()
        fitting = self.ids_meant_by(typed)
        if len(fitting) > 1:
            options = ", ".join(fitting[:_MOST_SUGGESTED_EPISODES])
            raise bad_input(f"{typed!r} is the start of several ids.", f"Choose from: {options}.")
        if not fitting:
            is_a_batch = typed.lower().startswith(ids.BATCH)
            known = self._batch_ids() if is_a_batch else services.ledger.ids(self.checkout, _MOST_SUGGESTED_EPISODES)
            problem = f"There is no {'batch' if is_a_batch else 'episode'} {typed!r}."
            raise Refusal(RefusalCode.UNKNOWN_EPISODE, problem, nearest(typed, known))
        (name,) = fitting
        if services.ledger.summary(name):
            move.follow_episode(services, name)
            return self._handle(name)
        if name in self._batches:
            return self._batches[name]
        tasks = recorded_tasks(services, name)
        return Batch(self.checkout, self.places, tasks, recorded_as=name)

    def ids_meant_by(self, typed: str) -> list[str]:
        """The ids of the episodes and batches that this word can stand for."""
        ledger = self.services.ledger
        for whole in (typed, typed.lower(), f"{ids.EPISODE}{typed.lower()}"):
            if ledger.summary(whole):
                return [whole]
        fitting = []
        for start in ids.starts_meant_by(typed):
            if start.startswith(ids.BATCH):
                fitting += [batch for batch in self._batch_ids() if batch.startswith(start)]
            else:
                fitting += ledger.ids_from(start, self.checkout)
        return fitting

    def _batch_ids(self) -> list[str]:
        posted = posted_batches(self.places, self.checkout)
        return list(dict.fromkeys([*self.services.ledger.batches(self.checkout), *posted, *self._batches]))

    def _episodes_of(self, names: Iterable[Episode | Batch | str]) -> list[Episode]:
        """A batch stands for the latest episode of each of its tasks. Raises a Refusal if it has none."""
        episodes = []
        for found in map(self.find, names):
            members = found.episodes if isinstance(found, Batch) else [found]
            if not members:
                raise bad_input(f"No task of {found.id} has started.", "Its table says why.")
            episodes += members
        return list(dict.fromkeys(episodes))

    def episodes(self, limit: int | None = None) -> list[Episode]:
        """This checkout's episodes, or its latest `limit`, oldest first."""
        ledger = self.services.ledger
        if limit is None:
            return list(map(self._handle, ledger.ids(self.checkout)))
        return list(map(self._handle, ledger.ids(self.checkout, arguments.count("limit", limit))))

    def corpus(
        self,
        *,
        model: str | None = None,
        domain: str | None = None,
        since: str | None = None,
        until: str | None = None,
        limit: int | None = None,
        by: str = DEFAULT_GROUPING,
        here: bool = False,
    ) -> Corpus:
        """The episodes of every checkout, to summarise or export. Times are ISO dates, or ages such as "7d".

        With `here`, only those that `episodes` lists: this checkout's, and the imported ones.
        """
        grouping = choose("grouping", by, GROUPINGS)
        checkout = self.checkout if here else None
        ledger = self.services.ledger
        rows = select(ledger, checkout=checkout, model=model, domain=domain, since=since, until=until, limit=limit)
        return Corpus(rows=rows, by=grouping, checkout=checkout, filtered=any((model, domain, since, until, limit)))

    def compare(self, *episodes: Episode | Batch | str) -> Comparison:
        """Episodes side by side. One alone stands for its whole race or escalation, and a batch for its tasks."""
        found = self._episodes_of(episodes)
        if len(found) == 1:
            found = found[0].line
        records = [episode.record for episode in found]
        own_costs = [Cost.of([spent.usage.cost for spent in record.spent]) for record in records]
        each = [
            Evidence(record=record, task_cost=cost, task=self.services.ledger.task_view(record))
            for record, cost in zip(records, own_costs, strict=True)
        ]
        return Comparison(episodes=each, rivalries={record.id: self._rivalry(record, records) for record in records})

    def _rivalry(self, record: Record, among: list[Record]) -> Rivalry:
        services = registry.services_for(Path(record.checkout), self.places) if record.checkout else self.services
        return rivalry_of(record, among, services.ledger, services.store)

    def review(self, *episodes: Episode | Batch | str, out: str | os.PathLike[str]) -> Path:
        """Write a review notebook, an HTML page or a patch, of these episodes or of all that are undecided."""
        wanted = episodes or self.services.ledger.open_ids("undecided", self.checkout)
        if not wanted:
            raise bad_input("No episode is undecided.", "Name the episodes to review.")
        if Path(out).suffix.lower() == PATCH_SUFFIX:
            return write_patches(self.services, [episode.record for episode in self._episodes_of(wanted)], Path(out))
        return write_review(self._episodes_of(wanted), Path(out), project=self.checkout.name)

    @runtime.on_loop
    async def forget(self, *episodes: Episode | str) -> Decided:
        """Remove the text and the files of these episodes for good. One that is undecided closes as `abandon`."""
        if not episodes:
            raise bad_input("No episode is named.", "Name the episodes to forget.")
        records = [self.episode(episode).record for episode in episodes]
        cleared: set[str] = set()
        missed: set[str] = set()
        for record in records:
            checkout = Path(record.checkout) if record.checkout else self.checkout  # an imported one has none
            services = registry.services_for(checkout, self.places)
            given = nodes_given(services.ledger, record.id)
            await forget.forget(services, record.id)
            obeyed = await forget.forget_on_the_cluster(services)
            cleared |= obeyed
            missed |= given - obeyed
        lines = [f"Forgot the text and the files of {', '.join(record.id for record in records)}."]
        if cleared - missed:
            lines.append(f"These nodes deleted their copies of the project: {', '.join(sorted(cleared - missed))}")
        if missed:
            names = ", ".join(sorted(missed))
            lines.append(f"These nodes may still have the files; repeat the call once they are up and idle: {names}")
        sharers = {other for record in records for other in forget.sharers(self.services.ledger, record)}
        if sharers:
            lines.append(f"These still have copies of that task or its work: {' '.join(sorted(sharers))}")
        if any(record.landed for record in records):
            lines.append("What shipped stays in your files, and in episodes that were opened on them.")
        return Decided(summary="\n".join(lines))

    @runtime.on_loop
    async def gc(self, keep_gb: float = DEFAULT_KEEP_GB) -> int:
        """Shrink the cache toward a size, and return the bytes freed."""
        keep_bytes = int(arguments.positive("keep_gb", keep_gb) * _BYTES_PER_GB) if keep_gb else 0
        services = self.services
        return await runtime.offload(shrink_cache, self.places, services.ledger, services.workbench, keep_bytes)
