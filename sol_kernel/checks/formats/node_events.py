"""Reads the lines of JSON that the reporters in `checks/node_guest/` write."""

from __future__ import annotations

from typing import Annotated, Literal

import msgspec

from sol_kernel.checks.outcomes import CUT_SHORT, Reading, Sources
from sol_kernel.domain.jobs import Status


class _Event(msgspec.Struct, frozen=True, kw_only=True):
    run: str  # runs may write side by side
    kind: Literal["start", "test", "time", "end"]
    file: str = ""
    title: str | None = None  # None for a whole file
    status: Status = Status.FAILED
    reason: str = ""
    seconds: Annotated[float, msgspec.Meta(ge=0, le=1e9)] = 0


def read(data: bytes, sources: Sources) -> Reading:
    reading = Reading()
    decoder = msgspec.json.Decoder(_Event)
    unfinished = set()
    tests: dict[str, list[_Event]] = {}
    for line in data.splitlines():
        try:
            event = decoder.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return Reading(problem="the report is damaged")
        if event.kind == "start":
            unfinished.add(event.run)
        elif event.kind == "end":
            unfinished.discard(event.run)
        else:
            tests.setdefault(event.run, []).append(event)
    for events in tests.values():
        for event in events:
            _add(reading, event, f"{sources.root}/")
    if unfinished:
        reading.problem = CUT_SHORT
    return reading


def _add(reading: Reading, event: _Event, root: str) -> None:
    # The workspace may lie elsewhere in the next run.
    file = event.file.removeprefix(root)
    if event.kind == "time":
        reading.seconds[file] = reading.seconds.get(file, 0) + event.seconds
    elif event.title is None:
        reading.add_file(file, event.status, event.reason.replace(root, ""))
    else:
        reading.add(None if file.startswith("/") else file, event.title.replace(root, ""), event.status)
