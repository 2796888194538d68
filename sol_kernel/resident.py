"""The long-lived object for one checkout."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Unpack

from msgspec.structs import replace

from sol_kernel import globs, runtime, spec
from sol_kernel.batch import Batch, Task, from_template, tasks_from
from sol_kernel.config import read_config
from sol_kernel.corpus import GROUPINGS, Corpus, select
from sol_kernel.display.tables import Comparison
from sol_kernel.episode import Decided, Episode
from sol_kernel.lifecycle import forgetting, housekeeping, moving, opening, recovery, replays, solving
from sol_kernel.lifecycle.preflight import Report, preflight
from sol_kernel.lifecycle.station import Station
from sol_kernel.lifecycle.stations import let_go, living_stations, station_for
from sol_kernel.packages import Installed, Library
from sol_kernel.places import Places, find_checkout
from sol_kernel.spec import Options
from sol_kernel.vocabulary import Cause, Refusal, choose, nearest

_residents: dict[tuple[Path, Places], Sol] = {}


def attach(path: str | os.PathLike[str] = ".") -> Sol:
    """The one object for the checkout that holds `path`. It also picks up after a kernel that died."""
    if not (start := Path(path).expanduser().resolve()).exists():
        raise Refusal(Cause.CHECKOUT_UNAVAILABLE, f"{start} does not exist.", "Attach a project's folder.")
    sol = _resident(find_checkout(start if start.is_dir() else start.parent), Places.current())
    try:
        station = sol.station
        moving.follow_rename(station)
        recovery.mend_if_cut_short(station)
    except OSError as error:
        raise runtime.storage_refusal(error) from error
    if station.ledger.open_ids("running", sol.checkout):
        runtime.note_caller()
        runtime.submit(recovery.recover(station))
    return sol


def _resident(checkout: Path, places: Places) -> Sol:
    return _residents.setdefault((checkout, places), Sol(checkout, places))


def restore(checkout: Path, places: Places, episode: str | None = None) -> Sol | Episode:
    sol = _resident(checkout, places)
    return Episode(sol.station, episode) if episode else sol


def restore_batch(checkout: Path, places: Places, tasks: list[Task]) -> Batch:
    return Batch(station_for(checkout, places), tasks, again=False)


@atexit.register
def _warn_of_unfinished_work() -> None:
    if running := [episode for station in living_stations() for episode in list(station.drives)]:
        print(
            f"sol-kernel: exiting with {', '.join(running)} unfinished; the next attach keeps the work so far.",
            file=sys.stderr,
        )


class Sol:
    def __init__(self, checkout: Path, places: Places) -> None:
        self.checkout = checkout
        self._places = places
        self.packages = Packages(self)
        self._batches: dict[str, Batch] = {}  # those under way

    @property
    def station(self) -> Station:
        return station_for(self.checkout, self._places)

    def close(self) -> None:
        """Let go of this checkout's process and open files. The next call, or `attach`, opens them again.

        Raises a Refusal while this kernel is running work there.
        """
        station = self.station
        running = [*station.drives, *(batch.id for batch in self._batches.values() if not batch.done)]
        if running:
            raise Refusal(Cause.BUSY, f"Work is still running: {', '.join(running)}.", "Wait for it, or cancel it.")
        let_go(station)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.checkout, self._places)

    def __repr__(self) -> str:
        return f"<sol-kernel at {self.checkout}>"

    @runtime.resident
    async def preflight(self, check: str | None = None) -> Report:
        """Whether a delegation can work here. Spends nothing, and raises a Refusal that names the fix."""
        await recovery.recover(self.station)
        return await preflight(self.station, check, every_check=True)

    @runtime.resident
    async def plan(self, task: str = "(a plan)", **options: Unpack[Options]) -> opening.Plan:
        """The model that `delegate` would use, why, and at what expected cost. Spends nothing."""
        wanted = spec.make_spec(self.checkout, task, {"owns": ".", **options})
        return await opening.rehearse(self.station, opening.Request(wanted))

    @runtime.resident
    async def delegate(self, task: str, *, replay: bool = False, **options: Unpack[Options]) -> Episode:
        """Open an episode, and return while the work goes on.

        owns: the files, folders or globs that the worker may change. Required.
        check: a name from sol.toml, or "none". Optional if there is only one.
        interfaces, constraints: more of the task.
        domain, difficulty: routing features. model: an allowlisted selector, in place of routing.
        must_pass: test ids that must pass; others that already failed are then tolerated.
        allow: protected files that the task is meant to change. holdout: tests that the worker cannot read.
        required_tool, agent: bind a capability package. start_from: an episode whose work to build on.
        timeout: seconds for each round. budget: US dollars for the task.
        replay: return the recorded episode of the same task, if there is one, and pay nothing.
        """
        station, wanted = self.station, spec.make_spec(self.checkout, task, options)
        keys = replays.keys_for(station, wanted.given)
        # Of two kernels that run the same cell at once, the second waits, and finds the episode of the first.
        async with station.lock(f"task-{keys[0]}").held() if replay else nullcontext():
            if replay and (recorded := station.ledger.episode_with(*keys)):
                return Episode(station, recorded, await runtime.offload(replays.notice, station, [recorded]))
            return Episode(station, await opening.open_episode(station, opening.Request(wanted, keys[0])))

    @runtime.resident
    async def solve(
        self,
        task: str,
        *,
        race: int = 1,
        replay: bool = False,
        on_open: Callable[[Episode], None] = lambda _: None,
        **options: Unpack[Options],
    ) -> Episode:
        """Correct and escalate until a packet has no blocker, or going on does not pay. Returns the last episode."""
        station, wanted = self.station, spec.make_spec(self.checkout, task, options)
        keys = replays.keys_for(station, wanted.given, spec.count("race", race))
        solver = solving.Solver(station, opening.Request(wanted, keys[0]), lambda e: on_open(Episode(station, e)))
        async with station.lock(f"task-{keys[0]}").held() if replay else nullcontext():
            recorded = station.ledger.episode_with(*keys) if replay else None
            if not recorded:
                await solver.begin()
        if not recorded:
            return Episode(station, await solver.finish(race))
        notice = await runtime.offload(replays.notice, station, [recorded])
        on_open(Episode(station, solving.last_of_line(station, recorded).id, notice))
        return Episode(station, (await solving.outcome_of(station, recorded)).id, notice)

    @runtime.resident
    async def batch(
        self,
        tasks: str | Iterable[Mapping[str, Any]],
        *,
        each: spec.Paths | None = None,
        concurrency: int = 4,
        batch_budget: float | None = None,
        escalate: bool = False,
        again: bool = False,
        **options: Unpack[Options],
    ) -> Batch:
        """Start many tasks: a list of dicts, or one template for `each` matching file.

        The same call resumes the same batch, unless `again` is set.
        """
        spec.count("concurrency", concurrency)
        budget = None if batch_budget is None else spec.positive("batch_budget", batch_budget)
        if isinstance(tasks, str) != (each is not None):
            raise spec.bad("A template and `each` go together.", "Give both, or a list of tasks alone.")
        if isinstance(tasks, str):
            patterns = spec.paths(self.checkout, "each", each)
            report = await self.preflight(spec.NO_CHECK)
            files = await runtime.offload(self.station.store.paths, report.snapshot.tree)
            tasks = from_template(tasks, (path for path in files if globs.covered(path, patterns)), options)
        batch = Batch(self.station, tasks_from(self.station, tasks, options), again=again)
        kinds = {replace(t.spec, task="", owns=(), must_pass=(), allow=()): t for t in batch.tasks if not t.first}
        for task in kinds.values():
            await opening.rehearse(
                self.station, opening.Request(task.spec, batch_budget=budget)
            )  # refuse before any task spends
        if batch.recorded:
            batch.replay = await runtime.offload(replays.notice, self.station, batch.recorded)
        self._batches = {name: other for name, other in self._batches.items() if not other.done}
        running = self._batches.setdefault(batch.id, batch)
        if running is batch:
            batch.start(concurrency, budget, escalate)
        return running

    def episode(self, id: Episode | str) -> Episode:
        """An episode of any checkout, opened by any kernel."""
        ledger, name = self.station.ledger, id.id if isinstance(id, Episode) else str(id).strip()
        if not (summary := ledger.summary(name) or ledger.summary(name.lower())):
            raise Refusal(
                Cause.UNKNOWN_EPISODE, f"There is no episode {name!r}.", nearest(name, ledger.ids(self.checkout, 20))
            )
        moving.follow_episode(self.station, summary.id)
        return Episode(self.station, summary.id)

    def episodes(self, limit: int | None = None) -> list[Episode]:
        """This checkout's episodes, or its latest `limit`, oldest first."""
        return [
            Episode(self.station, episode)
            for episode in self.station.ledger.ids(self.checkout, -1 if limit is None else spec.count("limit", limit))
        ]

    def corpus(
        self,
        *,
        model: str | None = None,
        domain: str | None = None,
        since: str | None = None,
        until: str | None = None,
        limit: int | None = None,
        by: str = "model",
    ) -> Corpus:
        """The episodes of every checkout, to summarise or export. Times are ISO dates, or ages such as "7d"."""
        return Corpus(
            select(self.station.ledger, model, domain, since, until, limit), choose("grouping", by, GROUPINGS)
        )

    def compare(self, *episodes: Episode | str) -> Comparison:
        """Episodes side by side. One alone stands for its whole race or escalation."""
        found = list(map(self.episode, episodes))
        return Comparison([episode.record for episode in (found[0].line if len(found) == 1 else found)])

    def review(self, *episodes: Episode | str, out: str | os.PathLike[str]) -> Path:
        """Write a review notebook, or an HTML page, of these episodes or of all that are undecided."""
        from sol_kernel.display.review import write_review

        waiting = self.station.ledger.open_ids("undecided", self.checkout)
        if not (found := list(map(self.episode, episodes or waiting))):
            raise spec.bad("No episode is undecided.", "Name the episodes to review.")
        return write_review(found, Path(out))

    @runtime.resident
    async def forget(self, *episodes: Episode | str) -> Decided:
        """Remove the text and the files of these episodes for good. One that is undecided closes as `abandon`."""
        if not (found := list(map(self.episode, episodes))):
            raise spec.bad("No episode is named.", "Name the episodes to forget.")
        records = [episode.record for episode in found]
        for record in records:
            home = station_for(Path(record.checkout), self._places) if record.checkout else self.station
            await forgetting.forget(home, record.id)
        lines = [f"Forgot the text and the files of {', '.join(record.id for record in records)}."]
        sharers = {other for record in records for other in forgetting.sharers(self.station.ledger, record)}
        if sharers:
            lines.append(f"These still have copies of that task or its work: {' '.join(sorted(sharers))}")
        if any(record.landed for record in records):
            lines.append("What shipped stays in your files, and in episodes that were opened on them.")
        return Decided("\n".join(lines))

    @runtime.resident
    async def gc(self, keep_gb: float = 5) -> int:
        """Shrink the cache toward a size, and return the bytes freed."""
        return await runtime.offload(
            housekeeping.collect, self.station, int((keep_gb and spec.positive("keep_gb", keep_gb)) * 1e9)
        )


class Packages:
    def __init__(self, sol: Sol) -> None:
        self._sol = sol

    def _library(self) -> Library:
        station = self._sol.station
        path = station.places.config
        return station.library(read_config(path) if path.exists() else None)

    @runtime.resident
    async def install(self, folder: str | os.PathLike[str], *, shared: bool = False) -> Installed:
        """Store an immutable copy. Nothing from the package runs."""
        return await runtime.offload(self._library().install, Path(folder).expanduser().resolve(), shared=shared)

    @runtime.resident
    async def list(self) -> tuple[Installed, ...]:
        return self._library().list()

    @runtime.resident
    async def remove(self, name: str, *, shared: bool = False) -> None:
        """Delete every copy. Episodes that pinned one can take no further round."""
        await runtime.offload(self._library().remove, name, shared=shared)
