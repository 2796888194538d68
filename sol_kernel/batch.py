"""Many tasks at once."""

from __future__ import annotations

import asyncio
import posixpath
import re
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sol_kernel import globs, runtime, spec
from sol_kernel.episode import Decided, Episode, decided, written
from sol_kernel.evidence.replay import Replay
from sol_kernel.ledger import events as ev
from sol_kernel.ledger.record import Record
from sol_kernel.ledger.summary import Summary
from sol_kernel.lifecycle import deciding, driver, opening, replays, shipping, solving
from sol_kernel.lifecycle.station import Station
from sol_kernel.lifecycle.stations import station_for
from sol_kernel.money import Cost
from sol_kernel.vocabulary import Cause, Ending, Outcome, Refusal, choose, counted

MAX_TASKS = 500


@dataclass
class Task:
    spec: spec.Spec
    after: tuple[int, ...]  # earlier tasks whose results it starts from
    keys: tuple[str, ...] = ()  # by which its first episode is found again
    first: str | None = None  # its first episode
    skipped: str | None = None  # why it did not start


def tasks_from(station: Station, items: Iterable[Mapping[str, Any]], shared: Mapping[str, Any]) -> list[Task]:
    tasks: list[Task] = []
    for number, item in enumerate(items):
        if number == MAX_TASKS:
            raise Refusal(Cause.TOO_LARGE, f"A batch takes at most {MAX_TASKS:,} tasks.", "Split it.")
        if not isinstance(item, Mapping) or "task" not in item:
            raise spec.bad(
                f"Item {number} of the batch is not a task.", "Give a dict with `task` and delegate's arguments."
            )
        options = {**shared, **item}
        text, after = options.pop("task"), options.pop("after", ())
        after = [after] if isinstance(after, int) else list(after)
        if not all(isinstance(other, int) and 0 <= other < number for other in after):
            raise spec.bad(f"Task {number} has after={after}.", "List positions of earlier tasks, counted from 0.")
        own = spec.make_spec(station.checkout, text, options)
        overlapping = [n for n, other in enumerate(tasks) if globs.overlap(own.owns, other.spec.owns)]
        needs = {*after, *overlapping}
        direct = needs.difference(*(tasks[other].after for other in needs))
        tasks.append(Task(own, tuple(sorted(direct))))
    if not tasks:
        raise spec.bad("The batch is empty.", "Give it tasks, or a glob that matches a file.")
    return tasks


def from_template(template: str, paths: Iterable[str], options: Mapping[str, Any]) -> list[dict[str, Any]]:
    """One task for each path. Only `{path}`, `{name}` and `{stem}` are replaced; other braces stay."""

    def filled(value: Any, path: str) -> Any:
        name = posixpath.basename(path)
        words = {"path": path, "name": name, "stem": posixpath.splitext(name)[0]}
        if isinstance(value, list | tuple):
            return [filled(item, path) for item in value]
        return (
            re.sub(r"\{(path|name|stem)\}", lambda found: words[found[1]], value) if isinstance(value, str) else value
        )

    fields = {"task": template, **options, "owns": options.get("owns") or ["{path}"]}
    return [{name: filled(value, path) for name, value in fields.items()} for path in paths]


class Batch:
    def __init__(self, station: Station, tasks: list[Task], *, again: bool) -> None:
        self.tasks = tasks
        self.replay: Replay | None = None  # set where an earlier call had already run every task
        self._checkout = station.checkout
        self._places = station.places
        self._started: list[asyncio.Task[None]] = []
        self._cancelled = False
        keys = replays.keys_for(station, [(task.spec.given, task.after) for task in tasks])
        for number, task in enumerate(tasks):
            task.keys = tuple(f"{key}:{number}" for key in keys)
            task.first = None
        known = filter(None, (self._summary(task) for task in tasks))
        latest = max(known, key=lambda summary: summary.opened_at or 0, default=None)
        if again:
            self.id = f"batch-{secrets.token_hex(4)}"
        else:  # two kernels that start it at once must agree on its name
            self.id = (latest and latest.batch) or f"batch-{keys[0][:8]}"
        for task in tasks:
            self._first(task)

    def __reduce__(self) -> tuple[Any, ...]:
        from sol_kernel.resident import restore_batch

        return restore_batch, (self._checkout, self._places, self.tasks)

    @property
    def _station(self) -> Station:
        return station_for(self._checkout, self._places)

    @property
    def _jobs(self) -> list[asyncio.Task[None]]:
        """A forked child has none: they go on in its parent."""
        return [job for job in self._started if job.get_loop() is runtime.loop()]

    @property
    def recorded(self) -> list[str]:
        """The first episode of each task, if no task is left that could start; else nothing."""
        for task in self.tasks:
            earlier = (self._record(self.tasks[number]) for number in task.after)
            if not task.first and all(record and _is_good(record) for record in earlier):
                return []
        return [task.first for task in self.tasks if task.first]

    def start(self, concurrency: int, budget: float | None, escalate: bool) -> None:
        slots = asyncio.Semaphore(concurrency)
        self._started = [runtime.spawn(self._run(task, slots, budget, escalate)) for task in self.tasks]

    def _summary(self, task: Task) -> Summary | None:
        ledger = self._station.ledger
        episode = ledger.episode_with(*task.keys)
        return ledger.summary(episode) if episode else None

    def _first(self, task: Task) -> str | None:
        """The task's first episode in this batch, whichever kernel opened it."""
        if not task.first and (summary := self._summary(task)) and summary.batch == self.id:
            task.first = summary.id
        return task.first

    def _record(self, task: Task) -> Record | None:
        first = self._first(task)
        return solving.last_of_line(self._station, first) if first else None

    def cost_of(self, record: Record) -> Cost:
        return self._station.ledger.task_cost(record)

    async def _run(self, task: Task, slots: asyncio.Semaphore, budget: float | None, escalate: bool) -> None:
        station, starts = self._station, []
        for number in task.after:
            await asyncio.wait([self._started[number]])
            if not (earlier := self._record(self.tasks[number])) or not _is_good(earlier):
                task.skipped = f"task {number} is not clean"
                return
            starts.append(earlier)

        def opened(episode: str) -> None:
            task.first = task.first or episode
            if self._cancelled:
                runtime.spawn(deciding.cancel(station, episode))

        # Another kernel may be running the same batch. Whoever holds a task's lock pays for it, and the other waits.
        async with slots, station.lock(f"{self.id}-{task.keys[0]}").held():
            request = opening.Request(
                task.spec, task.keys[0], ev.Lineage(batch=self.id), tuple(starts), batch_budget=budget
            )
            try:
                if self._cancelled:
                    task.skipped = "cancelled"
                elif record := self._record(task):
                    record = await driver.settled(station, record.id)
                    # Calling the batch again is the request to go on with what a crash cut short.
                    if not record.closed and record.worked and record.worked.reply.ending is Ending.INTERRUPTED:
                        self.replay = None
                        await driver.settled(
                            station, await deciding.correct(station, record.id, "You were interrupted. Go on.")
                        )
                elif escalate:
                    solver = solving.Solver(station, request, opened)
                    await solver.begin()
                    await solver.finish()
                else:
                    opened(episode := await opening.open_episode(station, request))
                    await driver.settled(station, episode)
            except Refusal as refusal:
                task.skipped = f"{refusal.problem} {refusal.remedy}"

    @property
    def episodes(self) -> list[Episode]:
        """The latest episode of each task that has started."""
        return [Episode(self._station, record.id) for record in map(self._record, self.tasks) if record]

    @property
    def done(self) -> bool:
        return all(job.done() for job in self._jobs)

    @runtime.resident
    async def wait(self, timeout: float | None = None) -> Batch:
        """After `timeout` seconds, raises TimeoutError while the work goes on."""
        async with asyncio.timeout(timeout and spec.positive("timeout", timeout)):
            for job in self._jobs:
                await asyncio.shield(job)
            for episode in self.episodes:
                await episode.wait()
        return self

    @runtime.resident
    async def cancel(self) -> Batch:
        self._cancelled = True
        await asyncio.gather(*(episode.cancel() for episode in self.episodes))
        return await self.wait()

    @runtime.resident
    async def ship(self) -> Decided:
        """Ship every clean episode, once their combination has passed. If it fails, the refusal names the cause."""
        await self.wait()
        good: dict[int, Record] = {}
        for number, task in enumerate(self.tasks):
            # A task's work includes that of the tasks before it, so it falls with them.
            if (record := self._record(task)) and _is_good(record) and good.keys() >= set(task.after):
                good[number] = record
        ready = [record.id for record in good.values() if not record.closed]
        await shipping.ship(self._station, ready)
        what = f"Shipped {len(ready)} of {counted(len(self.tasks), 'task')}"
        return written(self._station, what, list(map(self._station.ledger.record, ready)))

    @runtime.resident
    async def close(self, outcome: str) -> Decided:
        """Ship what is clean, or close every open episode with another outcome."""
        if choose("outcome", outcome, map(str, Outcome)) == Outcome.SHIP:
            return await self.ship()
        await self.cancel()
        waiting = [episode for episode in self.episodes if not episode.outcome]
        for episode in waiting:
            await episode.close(outcome)
        summary = f"Closed {counted(len(waiting), 'episode')} of {self.id}."
        return decided(summary, [episode.record for episode in waiting])

    def rows(self) -> list[tuple[Task, Record | None]]:
        return [(task, self._record(task)) for task in self.tasks]

    def __repr__(self) -> str:
        return self._repr_mimebundle_()["text/plain"]

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from sol_kernel.display.tables import batch_table

        return batch_table(self)


def _is_good(record: Record) -> bool:
    return solving.is_clean(record) and record.outcome in (None, Outcome.SHIP) and not record.undone
