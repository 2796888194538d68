"""What came of one run of a cell in a sandbox, and what is kept of the failure that it is held against."""

from __future__ import annotations

from typing import Annotated

import msgspec

from sol_kernel.base.value import Value

FAILURE_FILE = "failure.json"
IMPORTS_FILE = "imports.json"

_Line = Annotated[int, msgspec.Meta(ge=0, le=1_000_000)]


class Frame(Value, frozen=True, kw_only=True):
    path: str  # in the tree; empty for code from elsewhere
    line: _Line
    function: str
    text: str


class Raised(Value, frozen=True, kw_only=True):
    """It is model text, and may quote the user's data."""

    kind: str  # the class, with its module
    message: str
    wording: str  # the strings in the library function that raised it
    frames: tuple[Frame, ...]  # outermost first
    traceback: str
    in_the_cell: bool  # the helpers and the variables had loaded


class Note(Value, frozen=True, kw_only=True):
    """What the sandbox says of a run."""

    raised: Raised | None = None
    ran: dict[str, list[int]] = {}  # by path: those of the watched lines that were reached
    bound: tuple[str, ...] = ()  # those of the watched names that the cell left a value in


class Run(Value, frozen=True, kw_only=True):
    note: Note | None  # None if the process ended first
    stopped: str | None  # the limit that ended it
    seconds: float

    @property
    def passed(self) -> bool:
        return self.note is not None and self.note.raised is None

    @property
    def raised(self) -> Raised | None:
        return self.note.raised if self.note else None


class Failure(Value, frozen=True, kw_only=True):
    """The cell's error, as the sandbox reproduced it. It lies beside the inputs."""

    raised: Raised
    seconds: float
    setting: str  # the digest of the packages that it was seen with
    public: str  # what the worker is shown anyway: code, types and column names
    already_changed: tuple[str, ...]  # the variables that the failed run had changed in the kernel
    own_classes: tuple[str, ...]  # the notebook's classes that a variable is an instance of
