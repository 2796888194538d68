"""What a cell showed when it was tried on an episode's work. It is never evidence, and is not stored."""

from __future__ import annotations

from sol_kernel.base.codes import Word
from sol_kernel.base.value import Value


class Side(Word):
    BASE = "base"
    CANDIDATE = "candidate"


class CellStatus(Word):
    OK = "ok"
    ERROR = "error"  # the cell raised
    INTERRUPTED = "interrupted"
    NOT_RUN = "not-run"  # the kernel did not start, or could not load what the cell was to be given
    KILLED = "killed"  # we ended the kernel while the cell ran
    DIED = "died"


class Table(Value, frozen=True, kw_only=True):
    rows: tuple[tuple[str, ...], ...]
    headings: int = 0  # how many of the first rows are those
    caption: str = ""
    is_cut: bool = False


class Output(Value, frozen=True, kw_only=True):
    """One thing that a cell printed, showed or raised. All of it is model text, masked."""

    text: str
    is_error: bool = False
    table: Table | None = None  # the same as `text`, by cells
    png: bytes | None = None


class CellRun(Value, frozen=True, kw_only=True):
    episode: str
    side: Side
    round: int
    status: CellStatus
    is_a_workers: bool = False  # a model wrote the change that it ran on
    seconds: float = 0
    notes: tuple[str, ...] = ()  # computed: they quote no model text
    outputs: tuple[Output, ...] = ()

    @property
    def text(self) -> str:
        return "\n".join(output.text.removesuffix("\n") for output in self.outputs)
