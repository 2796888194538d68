"""Work on the kernel's own code: a function to rewrite, or a cell that failed."""

from __future__ import annotations

from sol_kernel.base.codes import Word
from sol_kernel.base.value import Value
from sol_kernel.domain.jobs import Environment

CELL_FILE = "cell.py"


class LiveKind(Word):
    REWRITE = "rewrite"
    FIX = "fix"


class Live(Value, frozen=True, kw_only=True):
    """It holds none of the user's data. That lies in the episode's folder of inputs, until the episode closes."""

    kind: LiveKind
    name: str  # of the function or the class; for a fix, of the exception
    file: str  # where the code stands in the tree
    is_cell: bool  # that file is not the project's, and ships as a cell
    in_project: bool  # the tree holds the checkout's files
    before: str  # the tree that the file was put into
    reference: str  # that tree with the old code
    python: str
    environment: Environment  # the kernel's own
    packages: tuple[str, ...] = ()  # the folders of its installed packages
    import_path: tuple[str, ...] = (".",)  # folders of the tree
    cwd: str = "."  # the kernel's working folder, in the tree
    about_inputs: str = ""  # what the worker is told of them
    digest: str = ""  # of the inputs, by which a replay tells that they have changed
    share: bool = False  # the worker may see values
    faster: float | None = None
    tolerance: float = 0


class Row(Value, frozen=True, kw_only=True):
    """One value that differs. It is the user's data, and model text."""

    position: str
    old: str
    new: str


class Difference(Value, frozen=True, kw_only=True):
    """How the new code's outcome differs from the old code's, in one respect."""

    summary: str  # computed: counts and positions. It quotes no value, so a worker may be told it
    rows: tuple[Row, ...] = ()  # the first few


class Details(Value, frozen=True, kw_only=True):
    """The part of a judgement that quotes the user's data. It lies beside the inputs, and is deleted with them."""

    tree: str = ""  # which was judged
    differences: tuple[Difference, ...] = ()
    output: str = ""  # model text too
