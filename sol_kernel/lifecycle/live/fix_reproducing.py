"""Makes sure that a cell fails in the sandbox as it did in the kernel, before anything is spent on it."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.fence import Fence
from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.lifecycle.live.bench import LONGEST_RUN_SECONDS, Bench
from sol_kernel.lifecycle.live.calling import CannotStart
from sol_kernel.lifecycle.live.fix_running import run_cell
from sol_kernel.live.failure.layout import Layout
from sol_kernel.live.failure.origin import Origin
from sol_kernel.live.failure.plain import is_skipped
from sol_kernel.live.failure.runs import Raised, Run
from sol_kernel.live.gather.documents import Document

_NOT_REPRODUCED = "The error does not reproduce"
_OF_THE_NETWORK = re.compile(r"Connect|URLError|gaierror|Timeout|OperationalError|Network")
_OF_A_FILE = re.compile(r"FileNotFound|NotADirectory|Permission|OSError")
_NO_KEYBOARD = "Nobody can answer input() in the sandbox. Put the answer in a variable, and run the cell again."


def require_it_can_run(cell: str, origin: Origin) -> None:
    """Raises a Refusal for a plain cell that no run could tell anything about."""
    lines = cell.split("\n")
    if origin.line and is_skipped("".join(lines[origin.line - 1 : origin.line])):
        problem = f"{_NOT_REPRODUCED}: it came from a magic or a shell command, and the sandbox runs only Python."
        raise bad_input(problem, "Call that code from plain Python, and run the cell again.")
    for node in ast.walk(Document(cell).tree):
        match node:
            case ast.Call(func=ast.Name(id="input" | "getpass") | ast.Attribute(attr="getpass")):
                raise bad_input(f"{_NOT_REPRODUCED}: the cell waits for typed input.", _NO_KEYBOARD)


async def reproduced(bench: Bench, origin: Origin, text: str, already_changed: Sequence[str]) -> Run:
    """The run of the old `text`, which fails in the same way. Raises a Refusal that names the likely cause if not."""
    try:
        run = await run_cell(bench, bench.live.reference, limit=LONGEST_RUN_SECONDS)
    except CannotStart as error:
        problem = "This kernel's Python does not start in the sandbox."
        output = Fence().around(bench.masker.mask(str(error)))
        raise Refusal(RefusalCode.CHECK_CANNOT_START, problem, "Run `sol-kernel doctor`.", output) from None
    if run.raised and _is_the_same(run.raised, origin, text, bench.live.file):
        return run
    problem = f"{_NOT_REPRODUCED}: run again in the sandbox, {_what_happened(run, origin)}. Nothing was spent."
    remedy = _likely_cause(run, already_changed)
    if not run.raised:
        raise bad_input(problem, remedy)
    raise Refusal(
        RefusalCode.BAD_INPUT, problem, remedy, Fence().around(bench.masker.mask(run.raised.traceback.rstrip()))
    )


def _is_the_same(raised: Raised, origin: Origin, text: str, file: str) -> bool:
    if raised.kind != origin.raised or not raised.in_the_cell:
        return False
    layout = Layout.of(text)
    at_the_top = [frame.line for frame in raised.frames if frame.path == file and frame.function == "<module>"]
    if origin.line and at_the_top:
        cell = Document(layout.cell)
        if _statement_at(cell, origin.line) is not _statement_at(cell, at_the_top[0] - layout.lines_above):
            return False
    if not origin.trail:
        return True
    deepest = origin.trail[-1]
    # A helper's line may have been reworded as it was gathered. Then there is no text to compare.
    is_comparable = deepest in text or origin.ends_in_a_file
    return not is_comparable or any(frame.text and deepest.startswith(frame.text) for frame in raised.frames)


def _statement_at(cell: Document, line: int) -> ast.stmt | None:
    around = (one for one in reversed(cell.statements) if one.lineno <= line <= (one.end_lineno or one.lineno))
    return next(around, None)


def _what_happened(run: Run, origin: Origin) -> str:
    raised = run.raised
    if run.passed:
        return "the cell passes"
    if not raised:
        return f"the cell passed the {run.stopped}" if run.stopped else "the cell ends its process"
    if not raised.in_the_cell:
        return "what the cell needs from earlier cells does not load"
    if raised.kind == origin.raised:
        return "the cell fails at another statement"
    return f"the cell fails with another exception than {origin.raised.rpartition('.')[2]}"


def _likely_cause(run: Run, already_changed: Sequence[str]) -> str:
    kind = run.raised.kind if run.raised else ""
    if run.stopped:
        return "Run it on a sample of the data, and fix that."
    if kind == "EOFError":
        return _NO_KEYBOARD
    if _OF_THE_NETWORK.search(kind):
        return "The sandbox has no network. Fetch the data in a cell of its own, and run the rest again."
    if _OF_A_FILE.search(kind):
        return (
            "The sandbox has no network, and only those files of the project that the code names. "
            "Load the data in a cell of its own, and run the rest again."
        )
    if already_changed:
        return (
            f"The failed run had already changed {', '.join(already_changed)}. "
            "Run the cells that make that again, and then ask for the fix once more."
        )
    return (
        "Likely the error rests on state that has changed since, on chance, on a module that was edited after its "
        "import, or on something that only this kernel has. Run the cell again, and see whether it still fails."
    )
