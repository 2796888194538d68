"""Starts a subcommand that works on episodes, in a process that can outlive the command."""

from __future__ import annotations

import gc
import os
import signal
import sys
import traceback
from argparse import Namespace
from contextlib import suppress
from typing import TextIO

from sol_kernel.api.commands import SUBCOMMANDS
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.base.secret_rules import catalog
from sol_kernel.cli import inputs, streams
from sol_kernel.cli.terminal import Terminal
from sol_kernel.serving.detaching import Caller, detached
from sol_kernel.serving.status import Status

_MASKING_NOTHING = ("wait", "cancel", "compare")  # as a rule


def launch(args: Namespace) -> int:
    """Returns the exit status."""
    try:
        _require_a_folder()
        inputs.read_into(args, SUBCOMMANDS[args.command])
        progress = Terminal.for_progress(sys.stderr)  # only this process can tell whether it is in the foreground
        return detached(lambda caller: _work(args, caller, progress), on_silence=lambda: _ended_early(args))
    except KeyboardInterrupt:
        return _nothing_was_started(args, sys.stdout)
    except Refusal as refusal:
        streams.refuse(refusal, as_json=args.json)
    except Exception as error:
        _report_a_crash(error, args, sys.stdout)
    return Status.REFUSED


def _require_a_folder() -> None:
    try:
        os.getcwd()
    except OSError as error:
        problem = f"The current folder cannot be used: {error.strerror}."
        raise Refusal(RefusalCode.CHECKOUT_UNAVAILABLE, problem, "Change to the project's folder.") from None


def _work(args: Namespace, caller: Caller, progress: Terminal | None) -> None:
    """Runs in the detached process."""
    # An interrupt is only noted: one that is raised inside an import can be lost, or turn into another error.
    signal.signal(signal.SIGINT, lambda *_: None)
    stdout = _stdout_for_the_reply_alone()
    try:
        gc.disable()  # what the imports make is there to stay, and searching it for garbage is slow
        if args.command not in _MASKING_NOTHING:
            catalog.load_ahead()  # on another core, during the imports
        from sol_kernel.cli.working import Working

        gc.freeze()
        gc.enable()
        working = Working(args, caller, stdout=stdout, progress=progress)
    except Exception as error:
        _report_a_crash(error, args, stdout)
        caller.answer(Status.REFUSED)
        return
    try:
        status = _nothing_was_started(args, stdout) if caller.has_interrupted else working.run()
    except Exception as error:
        _report_a_crash(error, args, stdout)
        status = Status.REFUSED
    stdout.close()
    working.finish(status)


def _stdout_for_the_reply_alone() -> TextIO:
    """Whatever else is printed from now on, as by a user's rule, goes to stderr."""
    ours = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding=sys.stdout.encoding, errors="backslashreplace")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return ours


def _nothing_was_started(args: Namespace, stdout: TextIO) -> Status:
    if args.json:
        streams.write_json(stdout, {"interrupted": True, "running": False})
    streams.say("Interrupted. Nothing was started.")
    return Status.INTERRUPTED


def _report_a_crash(error: Exception, args: Namespace, stdout: TextIO) -> None:
    from sol_kernel.base.fence import harmless

    problem = f"{args.command} failed with {type(error).__name__}."
    remedy = "The traceback is on stderr. `sol-kernel episodes` lists any work that it began."
    with suppress(OSError):
        streams.write(sys.stderr, harmless("".join(traceback.format_exception(error))))
        streams.refuse(Refusal(RefusalCode.CRASHED, problem, remedy), as_json=args.json, stdout=stdout)


def _ended_early(args: Namespace) -> None:
    problem = "The process that did the work was ended before it had a result."
    remedy = "`sol-kernel wait` picks up any work that it began, and pays for nothing twice."
    streams.refuse(Refusal(RefusalCode.CRASHED, problem, remedy), as_json=args.json)
