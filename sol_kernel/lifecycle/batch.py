"""Runs many tasks, each after those that it builds on, and pays for each once."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sol_kernel.base import runtime
from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import Ending, Outcome
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain import events as ev
from sol_kernel.domain.record import Record
from sol_kernel.domain.rules import RuleMark
from sol_kernel.domain.spec import Spec
from sol_kernel.domain.summary import Summary
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.lifecycle import decide, replays
from sol_kernel.lifecycle.delegation import delegate
from sol_kernel.lifecycle.request import Request
from sol_kernel.lifecycle.services import Services
from sol_kernel.lifecycle.solve import Solver
from sol_kernel.lifecycle.wait import settled

_GO_ON = "You were interrupted. Go on."


@dataclass(kw_only=True)
class Task:
    spec: Spec
    after: tuple[int, ...]  # earlier tasks whose results it starts from
    keys: tuple[str, ...] = ()  # by which its first episode is found again
    first: str | None = None  # its first episode
    skipped: str | None = None  # why it did not start
    advice: Advice | None = None  # if it was refused
    consented: tuple[RuleMark, ...] = ()  # the rules that were asked about it before the batch started


@dataclass(frozen=True, kw_only=True)
class BatchOptions:
    concurrency: int
    budget: float | None
    escalate: bool


class BatchRun:
    """A batch's tasks, and how far they are. Any kernel that is given the same tasks finds the same batch."""

    def __init__(
        self,
        ledger: Ledger,
        checkout_paths: Sequence[str],
        tasks: list[Task],
        *,
        again: bool,
        recorded_as: str | None = None,
    ) -> None:
        """With `recorded_as`, the tasks are those of `recorded_tasks`, and it is not to be started."""
        self.tasks = tasks
        self.cancelled = False
        self.resumed_work = False  # it has gone on with a task that a crash cut short
        self._jobs: list[asyncio.Task[None]] = []
        if recorded_as:
            self.id: str = recorded_as
            return
        keys = replays.keys_for(checkout_paths, [(task.spec.given, task.after) for task in tasks])
        for number, task in enumerate(tasks):
            task.keys = tuple(f"{key}:{number}" for key in keys)
            task.first = None
        if again:
            self.id = f"batch-{secrets.token_hex(4)}"
        else:  # two kernels that start it at once must agree on its name
            self.id = self._recorded_id(ledger) or f"batch-{keys[0][:8]}"
        for task in tasks:
            self._find_first(ledger, task)

    @property
    def jobs(self) -> list[asyncio.Task[None]]:
        """One for each task, once started. A forked child has none: they go on in its parent."""
        return [job for job in self._jobs if job.get_loop() is runtime.loop()]

    def record_of(self, ledger: Ledger, task: Task) -> Record | None:
        """The task's latest episode, whichever kernel opened it."""
        self._find_first(ledger, task)
        return ledger.current_of_task(task.first) if task.first else None

    def replayed(self, ledger: Ledger) -> list[str]:
        """The first episode of each task, if no task is left that could start; else nothing."""
        for task in self.tasks:
            earlier = (self.record_of(ledger, self.tasks[number]) for number in task.after)
            if not task.first and all(record and _is_good(record) for record in earlier):
                return []
        return [task.first for task in self.tasks if task.first]

    def shippable(self, ledger: Ledger) -> list[str]:
        """The clean, undecided episodes. A task's work includes that of the tasks before it, so it falls with them."""
        good: dict[int, Record] = {}
        for number, task in enumerate(self.tasks):
            record = self.record_of(ledger, task)
            if record and _is_good(record) and good.keys() >= set(task.after):
                good[number] = record
        return [record.id for record in good.values() if not record.closed]

    def start(self, services: Services, options: BatchOptions) -> None:
        slots = asyncio.Semaphore(options.concurrency)
        self._jobs = [runtime.spawn(self._run(services, task, slots, options)) for task in self.tasks]

    def _recorded_id(self, ledger: Ledger) -> str | None:
        summaries = filter(None, (_first_summary(ledger, task) for task in self.tasks))
        latest = max(summaries, key=lambda summary: summary.opened_at or 0, default=None)
        return latest.batch if latest else None

    def _find_first(self, ledger: Ledger, task: Task) -> None:
        summary = None if task.first else _first_summary(ledger, task)
        if summary and summary.batch == self.id:
            task.first = summary.id

    async def _run(self, services: Services, task: Task, slots: asyncio.Semaphore, options: BatchOptions) -> None:
        starts = []
        for number in task.after:
            await asyncio.wait([self._jobs[number]])
            earlier = self.record_of(services.ledger, self.tasks[number])
            if not earlier or not _is_good(earlier):
                task.skipped = f"task {number} is not clean"
                return
            starts.append(earlier)
        request = Request(
            spec=task.spec,
            key=task.keys[0],
            lineage=ev.Lineage(batch=self.id),
            starts=tuple(starts),
            batch_budget=options.budget,
            consented=task.consented,
        )
        # Another kernel may be running the same batch. Whoever holds a task's lock pays for it, and the other waits.
        async with slots, services.places.lock(f"{self.id}-{task.keys[0]}").held():
            try:
                await self._work_on(services, task, request, escalate=options.escalate)
            except Refusal as refusal:
                task.skipped = refusal.problem
                task.advice = refusal.advice

    async def _work_on(self, services: Services, task: Task, request: Request, *, escalate: bool) -> None:
        def on_open(episode: str) -> None:
            task.first = task.first or episode
            if self.cancelled:
                runtime.spawn(decide.cancel(services, episode))

        if self.cancelled:
            task.skipped = "cancelled"
        elif record := self.record_of(services.ledger, task):
            record = await settled(services, record.id)
            # Calling the batch again is the request to go on with what a crash cut short.
            if not record.closed and record.ending is Ending.INTERRUPTED:
                self.resumed_work = True
                await settled(services, await decide.correct(services, record.id, _GO_ON))
        elif escalate:
            solver = Solver(services, request, on_open)
            await solver.begin()
            await solver.finish()
        else:
            episode = await delegate(services, request)
            on_open(episode)
            await settled(services, episode)


def recorded_tasks(ledger: Ledger, first_episodes: Sequence[str]) -> list[Task]:
    """The tasks of a batch that another kernel ran. Those that never started left no record."""
    tasks: list[Task] = []
    numbers: dict[str, int] = {}  # of the task, by each of its episodes
    for number, first in enumerate(first_episodes):
        opened = ledger.record(first).opened
        after = sorted({numbers[work.episode] for work in opened.carried if work.episode in numbers})
        inherited = {path for earlier in after for path in tasks[earlier].spec.owns}
        owns = tuple(path for path in opened.spec.owns if path not in inherited) or opened.spec.owns[:1]
        tasks.append(Task(spec=replace(opened.spec, owns=owns), after=tuple(after), first=first))
        numbers |= dict.fromkeys(ledger.line(first), number)
    return tasks


def _first_summary(ledger: Ledger, task: Task) -> Summary | None:
    episode = ledger.episode_with(*task.keys)
    return ledger.summary(episode) if episode else None


def _is_good(record: Record) -> bool:
    """Whether other tasks can build on it."""
    return record.is_clean and record.outcome in (None, Outcome.SHIP) and not record.undone
