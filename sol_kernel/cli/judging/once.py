"""Judges a change for a report. Nobody will decide its episode, so that is closed at once."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from sol_kernel.api import arguments
from sol_kernel.api.options import JUDGE_OPTIONS
from sol_kernel.api.packet import Packet
from sol_kernel.api.sol import Sol, attach
from sol_kernel.base import disk, runtime
from sol_kernel.base.advice import Voice
from sol_kernel.base.codes import Blocker, CloseReason, Outcome
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import Refusal
from sol_kernel.lifecycle import decide
from sol_kernel.serving.call import Call
from sol_kernel.serving.handlers import judge_and_waive

Values = Mapping[str, Any]  # the command's, by the names in the table

_SECONDS_BETWEEN_SWEEPS = 24 * 60 * 60


def judge_once(sol: Sol, values: Values) -> Packet:
    """The packet as it stood before its episode was closed. Raises a Refusal if the change cannot be judged."""
    call = Call(name="judge", sol=sol, values=values, voice=Voice.COMMAND)
    judging = runtime.submit(judge_and_waive(call))
    try:
        return runtime.wait_for(judging)
    finally:  # also after an interrupt, or when an agent has given up on its hook
        runtime.block(_close(call, judging))


async def _close(call: Call, judging: Future[Packet]) -> None:
    opened = runtime.spawn(call.has_subject.wait())
    ended = asyncio.wrap_future(judging)
    ended.add_done_callback(lambda done: done.cancelled() or done.exception())  # the caller gets any error
    endings: list[asyncio.Future[Any]] = [opened, ended]
    await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
    opened.cancel()
    if call.subject:
        await decide.close(call.sol.services, call.subject.id, Outcome.ABANDON, CloseReason.REPORTED)


def changes_nothing(packet: Packet) -> bool:
    return packet.blockers == [Blocker.EMPTY_CHANGE]


def terms_of(values: Values) -> list[Any]:
    """The values that bear on a judgement of the working files."""
    given = [values.get(name) for name in ("base", "task", *(option.name for option in JUDGE_OPTIONS))]
    return [*given, arguments.waivers(values.get("waive") or ())]


def is_time_to_sweep() -> bool:
    """True at most once a day, from a day after the first report."""
    stamp = Places.current().data / "swept.json"
    if not stamp.parent.is_dir():
        return False
    with suppress(OSError):
        last = disk.load(stamp, float)
        if last is None or abs(time.time() - last) > _SECONDS_BETWEEN_SWEEPS:
            disk.save(stamp, time.time())
            return last is not None
    return False


def sweep() -> None:
    """Do what `sol-kernel gc` does, since whoever only uses a hook never runs that."""
    with suppress(Refusal, OSError):  # the report is given, and nobody listens any more
        runtime.block(attach().gc())
