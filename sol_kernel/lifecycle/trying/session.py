"""The life of one kernel, on one side of one episode: it starts, runs cells, and ends when it is no longer wanted."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from sol_kernel.base import runtime
from sol_kernel.checks.environment import has_drifted
from sol_kernel.domain.record import Record
from sol_kernel.domain.tried import CellRun, CellStatus, Side
from sol_kernel.lifecycle.maskers import masker_of
from sol_kernel.lifecycle.trying.kernel import Kernel, first_of, started
from sol_kernel.lifecycle.trying.replies import Reply, shown
from sol_kernel.lifecycle.trying.stage import stage_for, tree_of
from sol_kernel.lifecycle.workshop import Workshop
from sol_kernel.live.session_guest import start
from sol_kernel.sandbox.probe import find_sandbox

IDLE_MINUTES = 15
EPISODE_CLOSED = "the episode was closed"
EPISODE_FORGOTTEN = "the episode was forgotten"
_WATCH_SECONDS = 0.5
_INSTALL_IT = "To avoid that, install ipykernel in the project's environment and delegate again."


class Session:
    def __init__(self, workshop: Workshop, record: Record, side: Side) -> None:
        self.record = record  # as it was when the kernel started
        self.side = side
        self.why_ended = ""  # in our own words; empty while it lives
        self.last_used = time.monotonic()
        self.is_busy = False
        self._workshop = workshop
        self._is_new = True
        self._has_drifted = False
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
            stage = await runtime.offload(stage_for, workbench, self.record, self.side)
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
            reply = await self._run(kernel, code, variables, interrupt, notes)
        finally:
            self.is_busy = False
            self.last_used = time.monotonic()
        if kernel.failure or self.why_ended:
            await self.end(kernel.failure)
            notes.append(f"The kernel has ended: {self.why_ended}. The next run starts a new one.")
        outputs, left_out = await runtime.offload(shown, reply, masker_of(record))
        return CellRun(
            episode=record.id,
            side=self.side,
            round=len(record.rounds),
            status=reply.status,
            seconds=time.monotonic() - began,
            notes=(*notes, *left_out),
            outputs=tuple(outputs),
        )

    async def _run(
        self, kernel: Kernel, code: str, variables: Mapping[str, Any], interrupt: asyncio.Event, notes: list[str]
    ) -> Reply:
        await first_of(interrupt, kernel.greeting)
        if interrupt.is_set():
            notes.append("The cell had not begun.")
            return Reply(number=0, status=CellStatus.INTERRUPTED)
        greeting = kernel.greeting.result()
        if greeting.status is not CellStatus.OK:
            kernel.failure = f"it did not start, as {kernel.failure or 'it failed'}"
            greeting.status = CellStatus.NOT_RUN
            return greeting
        notes += self._about_the_kernel(greeting)
        self._is_new = False
        return await kernel.execute(code, interrupt)

    def _about_the_kernel(self, greeting: Reply) -> list[str]:
        notes = []
        if self._is_new:
            notes.append(
                f"This is a new kernel. It ends when the episode closes, or after {IDLE_MINUTES:g} idle minutes."
            )
        if self._is_new and self._has_drifted:
            notes.append("The project's environment has changed since the check ran.")
        if self._is_new and greeting.way == start.LENT_FIRST:
            notes.append("The project's versions of some of ipykernel's dependencies do not suit it, so ours stand in.")
        if greeting.way == start.OTHER_PYTHON:
            major, minor = greeting.version
            notes.append(
                f"This ran on sol-kernel's own Python {major}.{minor}, NOT on the project's, which has no ipykernel and "
                f"cannot load ours. The project's compiled packages may not import. {_INSTALL_IT}"
            )
        return notes
