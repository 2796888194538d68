"""Carries out `judge` with --markdown, --pre-push or --hook, and prints the result."""

from __future__ import annotations

import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from sol_kernel.api.sol import attach
from sol_kernel.base import runtime
from sol_kernel.base.advice import Voice
from sol_kernel.base.fence import one_line
from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.cli import streams
from sol_kernel.cli.judging import markdown, report, stop_hook
from sol_kernel.cli.judging.once import Values, changes_nothing, is_time_to_sweep, judge_once, sweep
from sol_kernel.cli.judging.pushes import pushes_in
from sol_kernel.serving.detaching import Caller
from sol_kernel.serving.status import Status

# Each mode, and the arguments that it has no use for.
_UNFIT = {
    "hook": ("ref", "patch", "bg", "json", "markdown", "pre_push"),
    "pre_push": ("ref", "patch", "bg", "json", "markdown"),
    "markdown": ("bg",),
}


def mode_of(values: Values) -> str | None:
    """None for a plain `judge`, whose episode stays open."""
    return next((mode for mode in _UNFIT if values.get(mode) not in (None, False)), None)


def run(mode: str, values: Values, stdout: TextIO) -> Status:
    """Print the result, which may be a refusal."""
    noting = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return _carry_out(mode, values, stdout)
    except KeyboardInterrupt:
        streams.say("Interrupted. The judgement was stopped.")
        return Status.INTERRUPTED
    finally:
        signal.signal(signal.SIGINT, noting)


def sweep_if_due(caller: Caller, status: Status) -> None:
    """The caller gets its status first, and does not wait."""
    if is_time_to_sweep():
        caller.answer(status)
        caller.leave()
        sweep()


def _carry_out(mode: str, values: Values, stdout: TextIO) -> Status:
    try:
        with _as_refusals():
            if unfit := [name for name in _UNFIT[mode] if values.get(name)]:
                raise bad_input(f"{_typed(unfit[0])} does not go with {_typed(mode)}.", "Leave one out.")
            handlers = {"hook": _answer_the_hook, "pre_push": _judge_the_push, "markdown": _summarise}
            return handlers[mode](values, stdout)
    except Refusal as refusal:
        if mode == "hook":  # to an agent, our status for a refusal would mean that it must go on
            _print(stdout, json.dumps(stop_hook.of_refusal(refusal)))
            return Status.CLEAR
        streams.refuse(refusal, as_json=bool(values.get("json")), stdout=stdout)
        return Status.REFUSED


def _print(stdout: TextIO, text: str) -> None:
    streams.write(stdout, text + "\n")


def _typed(name: str) -> str:
    return "REF" if name == "ref" else "--" + name.replace("_", "-")


@contextmanager
def _as_refusals() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise runtime.storage_refusal(error) from error


def _input() -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        raise bad_input("A hook gets its input from git or an agent, and this is a terminal.", "Run a plain `judge`.")
    return sys.stdin.buffer.read()


def _answer_the_hook(values: Values, stdout: TextIO) -> Status:
    if answer := stop_hook.answer_to(stop_hook.event_in(_input()), values):
        _print(stdout, json.dumps(answer))
    return Status.CLEAR


def _judge_the_push(values: Values, stdout: TextIO) -> Status:
    sol = attach()
    pushes = pushes_in(os.fsdecode(_input()), sol.checkout, remote=values["pre_push"], base=values.get("base"))
    status = Status.CLEAR
    judged: dict[tuple[str, str], str] = {}  # the first ref that brought each change
    for push in pushes:
        ref = one_line(push.ref)
        change = (push.base, push.tip)
        if push.why_not_judged:
            _print(stdout, f"sol-kernel: {ref} is not judged: {push.why_not_judged}.")
        elif change in judged:
            _print(stdout, f"sol-kernel: {ref} brings the same change as {judged[change]}.")
        else:
            judged[change] = ref
            _print(stdout, f"sol-kernel: judging {ref}")
            packet = judge_once(sol, {**values, "ref": push.tip, "base": push.base})
            if changes_nothing(packet):
                _print(stdout, "It changes no file of the project.")
                continue
            _print(stdout, report.as_text(packet))
            if packet.blockers:
                status = Status.BLOCKED
    return status


def _summarise(values: Values, stdout: TextIO) -> Status:
    file = Path(values["markdown"]).expanduser()
    if file.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
        problem = f"The summary cannot be written to {values['markdown']!r}."
        raise bad_input(problem, "Name a file in a folder that exists.")
    try:
        with _as_refusals():
            packet = judge_once(attach(), values)
    except Refusal as refusal:
        _append(file, markdown.of_refusal(refusal))
        raise
    _append(file, markdown.of_packet(packet))
    _print(stdout, json.dumps(packet.facts_for(Voice.COMMAND)) if values.get("json") else report.as_text(packet))
    return Status.BLOCKED if packet.blockers else Status.CLEAR


def _append(file: Path, text: str) -> None:
    with file.open("a", encoding="utf-8") as summary:
        summary.write(text)
