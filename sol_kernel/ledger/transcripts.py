"""Keeps each episode's steps in a file of its own, a line for each, so that no record has to read them."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path

import msgspec

from sol_kernel.base import disk, runtime
from sol_kernel.base.places import Places
from sol_kernel.domain.steps import Step

MOST_BYTES = 2_000_000  # of one episode's steps

_FULL = "The transcript is full. Later steps were not recorded."


def _file_of(places: Places, episode: str) -> Path:
    return places.data / "transcripts" / f"{episode}.jsonl"


def append_step(places: Places, episode: str, step: Step) -> None:
    """The step survives a killed process. One that cannot be written is logged, and costs the worker nothing."""
    path = _file_of(places, episode)
    try:
        disk.make_folder(path.parent)
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if file.tell() >= MOST_BYTES:
                return
            file.write(_line(step))
            if file.tell() >= MOST_BYTES:
                file.write(_line(Step(round=step.round, kind="note", text=_FULL)))
    except OSError:
        runtime.log.exception("A step of %s could not be recorded.", episode)


def _line(step: Step) -> bytes:
    """It starts with its line break, so that half a line, which a crash can leave, spoils no later one."""
    return f"\n{disk.encode(step)}".encode()


def read_steps(places: Places, episode: str) -> list[Step]:
    """Return the steps in order, without any that is damaged."""
    steps = []
    with suppress(FileNotFoundError):
        for line in _file_of(places, episode).read_bytes().split(b"\n"):
            with suppress(ValueError, msgspec.ValidationError):
                steps.append(msgspec.convert(json.loads(line), Step))
    return steps


def erase_steps(places: Places, episode: str) -> None:
    disk.remove(_file_of(places, episode))
