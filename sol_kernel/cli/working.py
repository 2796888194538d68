"""Runs a subcommand that works on episodes, and prints its reply."""

from __future__ import annotations

import concurrent.futures
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from sol_kernel.api.batch import Batch
from sol_kernel.api.commands import SUBCOMMANDS
from sol_kernel.api.packet import Packet
from sol_kernel.base import runtime
from sol_kernel.base.advice import Advice, Voice
from sol_kernel.base.codes import Part
from sol_kernel.base.money import dollars
from sol_kernel.cli import painting, streams
from sol_kernel.cli.judging import modes
from sol_kernel.cli.subfolders import anchor_paths
from sol_kernel.cli.terminal import ERASE_LINE, Terminal
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.progress import FAILURE_NOTE
from sol_kernel.serving import replies
from sol_kernel.serving.call import Call
from sol_kernel.serving.desk import Desk
from sol_kernel.serving.detaching import Caller
from sol_kernel.serving.lasting import answer_and_finish
from sol_kernel.serving.replies import Reply
from sol_kernel.serving.status import Status

_POLL_SECONDS = 0.1
_REDRAW_SECONDS = 0.5
_GRACE_SECONDS = 3  # after an interrupt, for the episode to open, so that the message can name it
_SPENDING = ("delegate", "batch", "draft", "ask", "correct")


class Working:
    def __init__(self, args: Namespace, caller: Caller, *, stdout: TextIO, progress: Terminal | None) -> None:
        self._args = args
        self._caller = caller
        self._stdout = stdout
        self._progress = progress
        self._desk = Desk(Path.cwd(), Voice.COMMAND)
        self._call: Call | None = None
        self._mode = modes.mode_of(vars(args))

    def run(self) -> Status:
        """Print the reply, or what became of the work after an interrupt."""
        args = self._args
        anchor_paths(args, SUBCOMMANDS[args.command])
        if self._mode:
            return modes.run(self._mode, vars(args), self._stdout)
        patience = args.timeout if args.command == "wait" else None
        serving = runtime.submit(self._desk.serve(args.command, vars(args), patience=patience, on_call=self._note))
        self._wait(serving, until=lambda: self._caller.has_interrupted)
        if not serving.done():
            self._let_it_open(serving)
        if not serving.done():
            return self._after_an_interrupt()
        return self._show(serving.result())

    def finish(self, status: Status) -> None:
        """End the command, and return once this process has nothing left to do."""
        if self._mode:
            modes.sweep_if_due(self._caller, status)
        answer_and_finish(self._caller, self._desk, status)

    def _note(self, call: Call) -> None:
        self._call = call

    def _wait(self, serving: concurrent.futures.Future[Reply], *, until: Callable[[], bool]) -> None:
        began = time.monotonic()
        drawn = began
        try:
            while not until() and not concurrent.futures.wait([serving], timeout=_POLL_SECONDS).done:
                if self._progress and time.monotonic() - drawn >= _REDRAW_SECONDS:
                    drawn = time.monotonic()
                    streams.write(sys.stderr, self._progress.in_place(f"{drawn - began:.0f} s  {self._standing()}"))
        finally:
            if drawn != began:
                streams.write(sys.stderr, ERASE_LINE)

    def _standing(self) -> str:
        """It holds no model text."""
        call = self._call
        if not call or not call.subject:
            return f"{self._args.command}: under way"
        if isinstance(call.subject, Batch):
            finished = [episode for episode in call.subject.episodes if episode.record.settled]
            return f"{call.subject.id}: {len(finished)} of {len(call.subject.tasks)} finished"
        record = call.subject.live.record
        running = call.sol.services.running.get(record.id)
        failure = FAILURE_NOTE if running and running.first_failure else ""
        if record.origin is Origin.JUDGED:
            return f"{record.id}: {record.stage}{failure}"
        cost = call.sol.services.ledger.task_cost(record)
        spent = f", spent {dollars(cost.known)}" if cost.known else ""
        return f"{record.id}: {record.stage}, {record.model}{spent}{failure}"

    def _let_it_open(self, serving: concurrent.futures.Future[Reply]) -> None:
        """A judgement need only have begun, since it is to be stopped."""
        is_judging = self._args.command == "judge"
        deadline = time.monotonic() + _GRACE_SECONDS

        def can_go_on() -> bool:
            if not self._call:
                return False
            return is_judging or bool(self._call.subject) or time.monotonic() > deadline

        self._wait(serving, until=can_go_on)

    def _after_an_interrupt(self) -> Status:
        call = self._call
        assert call
        facts: dict[str, object] = {"running": True}
        if call.name == "judge":  # nothing was paid for, and nobody is left to read the result
            runtime.block(self._desk.stop(call))
            facts = {"running": False, "episode": call.subject and call.subject.id}
            message = f"Interrupted. {call.subject.id} was stopped." if call.subject else "Interrupted. Nothing ran."
        elif call.subject:
            facts = replies.of_running_work(call.subject, Voice.COMMAND, Status.INTERRUPTED).facts
            advice = Advice("To stop it: {cancel}. For its result: {wait}.", call.subject.id).worded(Voice.COMMAND)
            message = f"Interrupted, but {call.subject.id} goes on and may still be spending. {advice}"
        elif call.name in _SPENDING:
            advice = Advice("`sol-kernel episodes` then lists it, and {cancel} stops it.").worded(Voice.COMMAND)
            message = f"Interrupted while the episode was being opened. It may still open and spend. {advice}"
        else:
            message = f"Interrupted, but {call.name} goes on. `sol-kernel episodes` shows how it ends."
        if self._args.json:
            streams.write_json(self._stdout, {**facts, "interrupted": True})
        streams.say(message)
        return Status.INTERRUPTED

    def _show(self, reply: Reply) -> Status:
        is_refused = reply.status is Status.REFUSED
        try:
            if self._args.json:
                streams.write_json(self._stdout, reply.facts)
            elif not is_refused:
                streams.write(self._stdout, self._text_for(self._stdout, reply) + "\n")
        except OSError as error:
            streams.say(f"The result could not be written: {error.strerror}.")
            return Status.REFUSED
        if is_refused:
            streams.say(self._text_for(sys.stderr, reply))
        return reply.status

    def _text_for(self, stream: TextIO, reply: Reply) -> str:
        terminal = Terminal.behind(stream)
        if not terminal:
            return reply.text
        if isinstance(reply.result, Packet):
            return painting.painted_packet(terminal, reply.result)
        part = vars(self._args).get("show") or ""
        return painting.painted_text(terminal, reply.text, is_a_diff=part.strip().lower() == Part.DIFF)
