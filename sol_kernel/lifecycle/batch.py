"""Runs many tasks, each after those that it builds on, and pays for each once."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sol_kernel.base import disk, runtime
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
from sol_kernel.lifecycle.batch_board import Board, PostedTask
from sol_kernel.lifecycle.delegation import delegate
from sol_kernel.lifecycle.request import Request
from sol_kernel.lifecycle.services import Services
from sol_kernel.lifecycle.solve import Solver
from sol_kernel.lifecycle.wait import settled

_GO_ON = "You were interrupted. Go on."
_OTHER_KERNEL_POLL_SECONDS = 0.1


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
        self._ending: asyncio.Task[None] | None = None  # posts how the tasks ended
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
            _find_first(ledger, task, self.id)

    @property
    def jobs(self) -> list[asyncio.Task[None]]:
        """Empty until it is started. A forked child has none: they go on in its parent."""
        jobs = [*self._jobs, self._ending] if self._ending else []
        return [job for job in jobs if job.get_loop() is runtime.loop()]

    def board(self, services: Services) -> Board:
        return Board(services.places, services.checkout, self.id)

    async def wait(self, services: Services) -> None:
        """Wait until no more tasks will start, whichever kernel runs them."""
        for job in self.jobs:
            await asyncio.shield(job)
        while not self.jobs and self.board(services).is_running():
            await asyncio.sleep(_OTHER_KERNEL_POLL_SECONDS)

    def catch_up(self, services: Services) -> None:
        """Learn why tasks did not start, if another kernel ran them."""
        board = self.board(services)
        if self.jobs or board.is_running():
            return
        for task, posted in zip(self.tasks, board.tasks(), strict=False):
            task.skipped = None
            if not self.record_of(services.ledger, task):
                task.skipped = posted.skipped or "its process ended first. Start the same batch again to go on."
                task.advice = posted.advice

    def record_of(self, ledger: Ledger, task: Task) -> Record | None:
        """The task's latest episode, whichever kernel opened it."""
        _find_first(ledger, task, self.id)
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
        board = self.board(services)
        board.post(list(map(_as_posted, self.tasks)))
        lock = board.begin_to_run()
        self._jobs = [runtime.spawn(self._run(services, task, slots, options)) for task in self.tasks]
        self._ending = runtime.spawn(self._end(board, lock))

    async def _end(self, board: Board, lock: disk.Lock) -> None:
        try:
            await asyncio.wait(self._jobs)
            board.post(list(map(_as_posted, self.tasks)))
        finally:
            lock.release()

    def _recorded_id(self, ledger: Ledger) -> str | None:
        summaries = filter(None, (_first_summary(ledger, task) for task in self.tasks))
        latest = max(summaries, key=lambda summary: summary.opened_at or 0, default=None)
        return latest.batch if latest else None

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
        board = self.board(services)

        def on_open(episode: str) -> None:
            task.first = task.first or episode
            if board.is_cancelled():
                runtime.spawn(decide.cancel(services, episode))

        if board.is_cancelled():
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


def _as_posted(task: Task) -> PostedTask:
    return PostedTask(
        owns=task.spec.owns,
        after=task.after,
        keys=task.keys,
        first=task.first,
        skipped=task.skipped,
        advice=task.advice,
    )


def recorded_tasks(services: Services, batch: str) -> list[Task]:
    """The tasks of a batch that another kernel runs, or ran. Those that have not started have no text."""
    ledger = services.ledger
    started = ledger.batches(services.checkout).get(batch, [])
    tasks = []
    for posted in Board(services.places, services.checkout, batch).tasks():
        task = Task(spec=Spec(task="", owns=posted.owns), after=posted.after, keys=posted.keys, first=posted.first)
        _find_first(ledger, task, batch)
        tasks.append(task)
    is_complete = {task.first for task in tasks} >= set(started)
    return tasks if is_complete else _started_tasks(ledger, started)


def _started_tasks(ledger: Ledger, first_episodes: Sequence[str]) -> list[Task]:
    """From the ledger alone, in which the tasks that never started left no record."""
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


def _find_first(ledger: Ledger, task: Task, batch: str) -> None:
    summary = None if task.first else _first_summary(ledger, task)
    if summary and summary.batch == batch:
        task.first = summary.id


def _first_summary(ledger: Ledger, task: Task) -> Summary | None:
    episode = ledger.episode_with(*task.keys)
    return ledger.summary(episode) if episode else None


def _is_good(record: Record) -> bool:
    """Whether other tasks can build on it."""
    return record.is_clean and record.outcome in (None, Outcome.SHIP) and not record.undone
