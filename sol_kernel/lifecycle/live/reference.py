"""The old code's outcomes, against which each rewrite is compared."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.fence import Fence
from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.domain.live import Difference
from sol_kernel.lifecycle.live.bench import LONGEST_RUN_SECONDS
from sol_kernel.lifecycle.live.calling import Caller, Calls, CannotStart
from sol_kernel.live.cases import Case
from sol_kernel.live.outcomes import Outcome, differences

_SECONDS_FOR_A_DERIVED_CASE = 30  # they are small, but the old code may never end on one
_SECONDS_FILE = "seconds.json"
_WHAT_IT_SEES = (
    "The sandbox has no network, and no files but those of the checkout that the code names. "
    "Read other data in the notebook and pass it in, or list its folder under sandbox.read_only in config.toml."
)


@dataclass(frozen=True, kw_only=True)
class Reference:
    folder: Path
    seconds: dict[str, float]  # by key: each given case, and each derived one that the old code accepts

    def outcome(self, key: str) -> Outcome:
        return Outcome.in_folder(self.folder, key)


def compared(caller: Caller, old: Outcome, new: Outcome) -> list[Difference]:
    return differences(old, new, tolerance=caller.bench.live.tolerance, public_names=caller.cases.public_names)


async def reference_of(caller: Caller) -> Reference:
    """Run the old code twice, unless that was done with these packages. Raises a Refusal if it cannot serve."""
    bench = caller.bench
    setting = await runtime.offload(bench.setting)
    folder = bench.inputs.root / f"expected-{disk.digest(setting.environment)}"
    seconds = disk.load(folder / _SECONDS_FILE, dict[str, float])
    if seconds is None:
        seconds = await _run_twice(caller, folder)
        disk.save(folder / _SECONDS_FILE, seconds)
    return Reference(folder=folder, seconds=seconds)


async def _run_twice(caller: Caller, folder: Path) -> dict[str, float]:
    cases = caller.cases.cases
    limits = {case.key: _SECONDS_FOR_A_DERIVED_CASE if case.is_derived else LONGEST_RUN_SECONDS for case in cases}
    tree = caller.bench.live.reference
    again = folder / "again"
    disk.remove(folder)
    try:
        first, second = await runtime.together(
            caller.call(tree, limits, folder, compiling=_lacks_bytecode(caller)), caller.call(tree, limits, again)
        )
        usable = await runtime.offload(_usable, caller, first, second)
    except CannotStart as error:
        problem = "This kernel's Python does not start in the sandbox."
        output = Fence().around(caller.bench.masker.mask(str(error)))
        raise Refusal(RefusalCode.CHECK_CANNOT_START, problem, "Run `sol-kernel doctor`.", output) from None
    finally:
        await runtime.offload(disk.remove, again)
    return {case.key: min(first.seconds[case.key], second.seconds[case.key]) for case in usable}


def _lacks_bytecode(caller: Caller) -> bool:
    """As with uv and PYTHONDONTWRITEBYTECODE, in many containers. Each run would then compile pandas, for seconds."""
    if caller.bench.inputs.bytecode.exists():
        return False
    files = [getattr(sys.modules.get(name), "__cached__", None) for name in caller.cases.libraries]
    return any(file and "-packages" in file and not os.path.exists(file) for file in files)


def _usable(caller: Caller, first: Calls, second: Calls) -> list[Case]:
    given = caller.cases.given
    for case in given:
        for calls in (first, second):
            _require_an_outcome(caller, case, calls.outcomes[case.key])
        if found := compared(caller, first.outcomes[case.key], second.outcomes[case.key]):
            problem = f"The old code disagrees with itself on {case.label} ({found[0].summary})."
            raise bad_input(problem, "Pass in what varies, such as a seed or the time, so that it can be compared.")
    _require_something_to_compare(caller, [first.outcomes[case.key] for case in given])

    def is_accepted(case: Case) -> bool:
        one, other = (calls.outcomes.get(case.key) for calls in (first, second))
        return bool(one and other and one.returned and not compared(caller, one, other))

    return [case for case in caller.cases.cases if not case.is_derived or is_accepted(case)]


def _require_an_outcome(caller: Caller, case: Case, outcome: Outcome) -> None:
    note = outcome.note
    if not note:
        how = f"passed the {outcome.stopped}" if outcome.stopped else "ended its process"
        raise bad_input(f"On {case.label}, the old code {how}.", "Give a smaller input, such as a sample.")
    if note.did_not_load:
        raise _with_traceback(caller, outcome, "The old code does not load in the sandbox.", _WHAT_IT_SEES)
    if note.uncomparable:
        problem = f"On {case.label}, the result or an argument holds what cannot be compared."
        remedy = "Use built-in values, dataclasses, or numpy, pandas or polars objects."
        raise Refusal(RefusalCode.BAD_INPUT, problem, remedy, Fence().around(note.uncomparable))


def _require_something_to_compare(caller: Caller, outcomes: list[Outcome]) -> None:
    returned = [outcome.note for outcome in outcomes if outcome.note and outcome.returned]
    if not returned:
        remedy = f"Give an input that it accepts. {_WHAT_IT_SEES}"
        raise _with_traceback(caller, outcomes[0], "The old code raises on each of your inputs.", remedy)
    if all(note.shows_nothing for note in returned):
        problem = "The old code returns None, prints nothing and changes no argument, so there is nothing to compare."
        remedy = "Have it return its result. Files, plots and globals other than frames and arrays are not compared."
        raise bad_input(problem, remedy)


def _with_traceback(caller: Caller, outcome: Outcome, problem: str, remedy: str) -> Refusal:
    assert outcome.note
    traceback = caller.bench.masker.mask(outcome.note.traceback.rstrip())
    return Refusal(RefusalCode.BAD_INPUT, problem, remedy, Fence().around(traceback))
