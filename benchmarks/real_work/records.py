"""What a run writes down, and reads again to resume."""

from __future__ import annotations

import fcntl
from collections.abc import Iterable
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from sol_kernel.base.codes import SUSPICIONS


class Survey(msgspec.Struct, kw_only=True):
    """What the test tool shows of a task or a commit, without sol-kernel."""

    id: str
    left_out: str = ""  # why it is not judged
    cpu_seconds: float = 0  # for one run of the check on the base
    known_failures: list[str] = []
    telling_tests: list[str] = []  # a commit's tests that fail on its parent's source, and pass on its own


class Block(msgspec.Struct, kw_only=True):
    code: str
    subjects: list[str]
    note: str


class Reading(msgspec.Struct, kw_only=True):
    """What one packet said."""

    grade: str
    blockers: list[Block]
    sections: dict[str, str]
    degradations: list[str]
    fixed: list[str]
    allowed: list[str]
    seconds: float
    packet_file: str


class Judged(msgspec.Struct, kw_only=True):
    """One patch or commit."""

    id: str
    group: str  # the task of a patch, or the library of a commit
    label: str
    author: str = ""  # the model that wrote a patch
    telling_tests: list[str] = []
    dropped_files: list[str] = []  # a patch's edits to held-out files
    packets: list[Reading] = []  # the first, and one more for each amendment
    refusal: str = ""

    @property
    def grade(self) -> str:
        return self.packets[-1].grade if self.packets else "refused"

    @property
    def blockers(self) -> list[Block]:
        return self.packets[-1].blockers if self.packets else []

    @property
    def suspicions(self) -> list[Block]:
        """Those of the latest packet that has any, so that an amendment hides none."""
        for packet in reversed(self.packets):
            if found := [block for block in packet.blockers if block.code in SUSPICIONS]:
                return found
        return []


Row = TypeVar("Row", Survey, Judged)


class Log(Generic[Row]):
    """A file of JSON lines that several processes append to. A later line replaces an earlier one of the same id."""

    def __init__(self, path: Path, kind: type[Row]) -> None:
        self.path = path
        self._kind = kind

    def read(self) -> dict[str, Row]:
        if not self.path.exists():
            return {}
        with self.path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            rows = [msgspec.json.decode(line, type=self._kind) for line in file if line.strip()]
        return {row.id: row for row in rows}

    def select(self, ids: Iterable[str]) -> list[Row]:
        """Those of these rows that are on record."""
        rows = self.read()
        return [rows[id] for id in ids if id in rows]

    def append(self, row: Row) -> None:
        with self.path.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(msgspec.json.encode(row) + b"\n")


class Results:
    """The files of one run, such as `plain.jsonl`, `plain.surveys.jsonl` and the packets in `plain/`."""

    def __init__(self, folder: Path, name: str) -> None:
        self.judged = Log(folder / f"{name}.jsonl", Judged)
        self.surveys = Log(folder / f"{name}.surveys.jsonl", Survey)
        self.packets = folder / name
        self.packets.mkdir(parents=True, exist_ok=True)
