"""The life of one kernel, on one side of one episode: it starts, runs cells, and ends when it is no longer wanted."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from sol_kernel.base import runtime
from sol_kernel.checks.environment import has_drifted
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record
from sol_kernel.domain.tried import CellRun, CellStatus, Side
from sol_kernel.lifecycle.maskers import masker_of
from sol_kernel.lifecycle.trying.giving import loading_the_work, loading_variables
from sol_kernel.lifecycle.trying.kernel import Kernel, first_of, started
from sol_kernel.lifecycle.trying.replies import Reply, shown
from sol_kernel.lifecycle.trying.stage import Stage, stage_of_the_check, stage_of_the_kernel, tree_of
from sol_kernel.lifecycle.workshop import Workshop
from sol_kernel.live.inputs import Inputs
from sol_kernel.live.session_guest import start
from sol_kernel.sandbox.probe import find_sandbox

IDLE_MINUTES = 15
EPISODE_CLOSED = "the episode was closed"
EPISODE_FORGOTTEN = "the episode was forgotten"
_WATCH_SECONDS = 0.5
_ON_ANOTHER_PYTHON = (
    "This ran on sol-kernel's own Python {version}, and NOT on the project's, which has no ipykernel and cannot load "
    "ours. The project's compiled packages may not import. To avoid that, install ipykernel there before you delegate."
)


class Session:
    def __init__(self, workshop: Workshop, record: Record, side: Side) -> None:
        self.record = record  # as it was when the kernel started
        self.side = side
        self.why_ended = ""  # in our own words; empty while it lives
        self.last_used = time.monotonic()
        self.is_busy = False
        self._workshop = workshop
        self.is_new = True  # it has run no cell
        self._inputs = Inputs(workshop.places.inputs(record.id))
        self._has_drifted = False
        self._has_the_work = False  # the notebook's own code is loaded, or has failed to load
        self._ending = asyncio.Event()
        self._kernel: asyncio.Future[Kernel] = asyncio.get_running_loop().create_future()
        self._life = runtime.spawn(self._live())

    def fits(self, record: Record) -> bool:
        """Whether it shows the episode's work as that is now."""
        is_same_tree = tree_of(record, self.side) == tree_of(self.record, self.side)
        return is_same_tree and record.environment == self.record.environment

    async def end(self, why: str) -> None:
        """Returns once its processes and files are gone."""
        self.why_ended = self.why_ended or why
        self._ending.set()
        await asyncio.wait([self._life])

    async def _live(self) -> None:
        workbench = self._workshop.workbench
        settings = self.record.opened.terms.sandbox
        try:
            sandbox = await find_sandbox(settings.backend, self._workshop.places.cache)
            stage = await runtime.offload(self._stage)
            async with started(workbench, sandbox, stage, settings) as kernel:
                self._has_drifted = await runtime.offload(has_drifted, stage.environment)
                self._kernel.set_result(kernel)
                while not self.why_ended:
                    await first_of(self._ending, kernel.listening, timeout=_WATCH_SECONDS)
                    reason = await self._reason_to_end(kernel)
                    self.why_ended = self.why_ended or reason
        except Exception as error:
            self.why_ended = self.why_ended or "it could not be kept up"
            if self._kernel.done():
                runtime.log.exception("The kernel of %s failed.", self.record.id)
            else:
                self._kernel.set_exception(error)

    def _stage(self) -> Stage:
        tree = tree_of(self.record, self.side)
        if live := self.record.spec.live:
            return stage_of_the_kernel(live, tree, self._inputs)
        return stage_of_the_check(self._workshop.workbench, self.record, tree)

    async def _reason_to_end(self, kernel: Kernel) -> str:
        """Empty if there is none. The ledger is asked, since another process may close the episode."""
        if self.why_ended or kernel.failure:
            return self.why_ended or kernel.failure
        if not self.is_busy and time.monotonic() - self.last_used > IDLE_MINUTES * 60:
            return f"it lay idle for {IDLE_MINUTES:g} minutes"
        now = await runtime.offload(self._workshop.ledger.record, self.record.id)
        if now.forgotten:
            return EPISODE_FORGOTTEN
        return EPISODE_CLOSED if now.closed and not self.record.closed else ""

    async def run(self, record: Record, code: str, variables: Mapping[str, Any], interrupt: asyncio.Event) -> CellRun:
        """Run one cell. Raises a Refusal if the sandbox cannot be set up, or a variable cannot be handed over."""
        began = time.monotonic()
        self.is_busy = True
        notes: list[str] = []
        try:
            kernel = await asyncio.shield(self._kernel)
            replies = await self._run(kernel, code, variables, interrupt, notes)
        finally:
            self.is_busy = False
            self.last_used = time.monotonic()
        if kernel.failure or self.why_ended:
            await self.end(kernel.failure)
            notes.append(f"The kernel has ended: {self.why_ended}. The next run starts a new one.")
        outputs, left_out = await runtime.offload(shown, replies, masker_of(record))
        return CellRun(
            episode=record.id,
            side=self.side,
            round=self._workshop.ledger.evidence(record).round,
            status=replies[-1].status,
            is_a_workers=self.side is Side.CANDIDATE and record.origin is not Origin.JUDGED,
            seconds=time.monotonic() - began,
            notes=(*notes, *left_out),
            outputs=tuple(outputs),
        )

    async def _run(
        self, kernel: Kernel, code: str, variables: Mapping[str, Any], interrupt: asyncio.Event, notes: list[str]
    ) -> list[Reply]:
        """Returns the replies that are to be shown, of which the last decides. It adds to `notes`."""
        await first_of(interrupt, kernel.greeting)
        if interrupt.is_set():
            notes.append("The cell had not begun.")
            return [Reply(number=0, status=CellStatus.INTERRUPTED)]
        greeting = kernel.greeting.result()
        if greeting.status is not CellStatus.OK:
            kernel.failure = f"it did not start, as {kernel.failure or 'it failed'}"
            return [replace(greeting, status=CellStatus.NOT_RUN)]
        notes += self._about_the_kernel(greeting)
        replies = await self._load_the_work(kernel, interrupt)
        if replies and replies[0].status is not CellStatus.ERROR:
            return replies
        if replies:
            notes.append("The episode's code failed to load, with the first error here. The kernel lacks its names.")
        if variables:
            giving = loading_variables(variables, kernel.given, self._workshop.workbench.checkout)
            async with runtime.entered(giving) as loading:
                loaded = await kernel.execute(loading, interrupt, is_cell=False)
            if loaded.status is CellStatus.ERROR:
                notes.append("The variables could not be loaded. Their classes must import in the sandbox.")
                return [*replies, replace(loaded, status=CellStatus.NOT_RUN)]
            if loaded.status is not CellStatus.OK:
                return [*replies, loaded]
        self.is_new = False
        return [*replies, await kernel.execute(code, interrupt)]

    async def _load_the_work(self, kernel: Kernel, interrupt: asyncio.Event) -> list[Reply]:
        """Define the notebook's own code in a new kernel. Returns the reply only if that failed."""
        live = self.record.spec.live
        if not live or self._has_the_work:
            return []
        reply = await kernel.execute(loading_the_work(live, self._inputs, kernel.root), interrupt, is_cell=False)
        self._has_the_work = reply.status is not CellStatus.INTERRUPTED
        return [] if reply.status is CellStatus.OK else [reply]

    def _about_the_kernel(self, greeting: Reply) -> list[str]:
        notes = []
        if greeting.way == start.OTHER_PYTHON:
            major, minor = greeting.version
            notes.append(_ON_ANOTHER_PYTHON.format(version=f"{major}.{minor}"))
        if not self.is_new:
            return notes
        or_sooner = "" if self.record.closed else ", or when the episode closes"
        notes.append(f"This is a new kernel. It ends after {IDLE_MINUTES:g} idle minutes{or_sooner}.")
        if self._has_drifted:
            notes.append("The installed packages have changed since the work was checked.")
        if greeting.way == start.LENT_FIRST:
            notes.append("The project's versions of some of ipykernel's dependencies do not suit it, so ours stand in.")
        if self.record.spec.live and self.record.closed:
            notes.append("The episode's inputs were deleted when it closed. Pass any data that its code reads.")
        return notes
