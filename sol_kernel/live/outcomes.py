"""What came of one call in a sandbox, and how two such outcomes differ. All of it is read as data."""

from __future__ import annotations

import builtins
import json
import os
import shutil
import stat
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from sol_kernel.base.value import Value
from sol_kernel.domain.live import Difference, Row
from sol_kernel.live.values.comparing import Unreadable, compare

MOST_RESULT_BYTES = 2_000_000_000
_MOST_NOTE_BYTES = 100_000
_PARTS = {
    "result": "result",
    "printed": "printed lines",
    "arguments": "arguments after the call",
    "tables": "global tables after the call",
}
_NO_VALUE = "-"


class Note(Value, frozen=True, kw_only=True):
    """What the sandbox says of a call. It is model text, and may quote the user's data."""

    raised: str | None = None  # the exception's class
    line: Annotated[int, msgspec.Meta(ge=0, le=100_000)] | None = None
    traceback: str = ""
    did_not_load: bool = False
    uncomparable: str | None = None  # the type
    shows_nothing: bool = False
    returns_an_argument: bool = False  # the very object, of a type that can be changed
    peak_bytes: Annotated[int, msgspec.Meta(ge=0, le=2**50)] = 0


@dataclass(frozen=True, kw_only=True)
class Outcome:
    folder: Path
    key: str
    note: Note | None  # None if the call left nothing that can be read
    stopped: str | None = None  # the limit that ended it

    def path(self, part: str) -> Path:
        return self.folder / f"{self.key}.{part}"

    @classmethod
    def in_folder(cls, folder: Path, key: str, *, stopped: str | None = None) -> Outcome:
        path = folder / f"{key}.note"
        note = None
        with suppress(OSError, ValueError, RecursionError):
            if path.stat().st_size < _MOST_NOTE_BYTES:
                note = msgspec.convert(json.loads(path.read_bytes()), Note)
        return cls(folder=folder, key=key, note=note, stopped=stopped)

    @property
    def returned(self) -> bool:
        return bool(self.note and not self.note.raised and not self.note.uncomparable)


def take_files(scratch: Path, key: str, folder: Path) -> None:
    """Move a call's files out of a sandbox that has ended. Anything but a regular file is left there."""
    for part in (*_PARTS, "note"):
        path = scratch / f"{key}.{part}"
        with suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) and status.st_size <= MOST_RESULT_BYTES:
                path.chmod(0o600)
                shutil.move(path, folder / path.name)


def differences(old: Outcome, new: Outcome, *, tolerance: float, public_names: Collection[str]) -> list[Difference]:
    """Empty if the two are the same. `old` must have a note, and values that can be compared."""
    assert old.note
    if not new.note:
        how = f"it passed the {new.stopped}" if new.stopped else "its process ended"
        return [Difference(summary=f"no result, since {how}")]
    if new.note.did_not_load:
        return [Difference(summary=f"the code does not load: it raises {_exception(new.note, old.note)}")]
    if new.note.raised != old.note.raised:
        return [_in_exceptions(old.note, new.note)]
    if new.note.uncomparable:
        row = Row(position="type", old=_NO_VALUE, new=new.note.uncomparable)
        return [Difference(summary="a value has a type that the old code's does not have", rows=(row,))]
    found = []
    if new.note.returns_an_argument and not old.note.returns_an_argument:
        found.append(Difference(summary="result: it is the argument itself, where the old code returns a new object"))
    for part, title in _PARTS.items():
        try:
            of_part = compare(old.path(part), new.path(part), tolerance=tolerance, public_names=public_names)
        except (Unreadable, FileNotFoundError):
            return [Difference(summary=f"{title}: what came back is missing, too large or malformed")]
        found += [Difference(summary=f"{title}: {one.summary}", rows=one.rows) for one in of_part]
    return found


def _in_exceptions(old: Note, new: Note) -> Difference:
    before = f"raises {_exception(old, old, with_line=False)}" if old.raised else "returns"
    now = f"raises {_exception(new, old)}" if new.raised else "returns"
    row = Row(position="exception", old=old.raised or _NO_VALUE, new=new.raised or _NO_VALUE)
    return Difference(summary=f"the old code {before}, and the new code {now}", rows=(row,))


def _exception(note: Note, old: Note, *, with_line: bool = True) -> str:
    """A class's name could be made from the data. So it is given only if it is Python's own, or the old code's."""
    is_known = note.raised == old.raised or isinstance(vars(builtins).get(note.raised or ""), type)
    name = note.raised if is_known and note.raised else "an exception of another class"
    return f"{name} at line {note.line}" if with_line and note.line else name
