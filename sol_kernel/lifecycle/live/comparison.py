"""Compares rewritten code with the old code: its outcomes, and then its speed."""

from __future__ import annotations

import asyncio
import functools
import hashlib
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import Blocker, Grade
from sol_kernel.base.refusal import Refusal
from sol_kernel.base.value import Value
from sol_kernel.base.wording import counted
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.domain.live import Details, Difference
from sol_kernel.lifecycle.live.bench import Bench
from sol_kernel.lifecycle.live.calling import Caller, Calls, Turns
from sol_kernel.lifecycle.live.reference import Reference, compared, reference_of
from sol_kernel.live.cases import CASES_FILE, Case, Cases
from sol_kernel.live.definitions import also_changed
from sol_kernel.live.speed import Speed, Timing

RESULTS = "your inputs"
DERIVED = "derived inputs"

_TIMES_THE_OLD = 10  # how long a call of the new code may take
_LEAST_SECONDS = 20
_MOST_DIFFERENCES_TOLD = 4
_MOST_DIFFERENCES_SHOWN = 6

# Racers that were timed at once would slow each other.
_clocks: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = weakref.WeakKeyDictionary()


class Verdict(Value, frozen=True, kw_only=True):
    sections: tuple[Section, ...]
    details: Details  # as `compare` returns them, they are not masked


@dataclass(kw_only=True)
class _Found:
    """The differences on some cases."""

    cases: list[Case] = field(default_factory=list)  # those that differ
    differences: list[Difference] = field(default_factory=list)
    traceback: str = ""

    @property
    def note(self) -> str:
        told = [difference.summary for difference in self.differences[:_MOST_DIFFERENCES_TOLD]]
        if untold := len(self.differences) - len(told):
            told.append(f"and {untold} more")
        return "; ".join(told)


async def compare(bench: Bench, tree: str, *, timed: bool) -> Verdict:
    return await _Comparison(bench).verdict(tree, timed=timed)


class _Comparison:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench

    @functools.cached_property
    def _caller(self) -> Caller:
        cases = disk.load(self._bench.inputs.root / CASES_FILE, Cases)
        if not cases:
            raise FileNotFoundError("the inputs of this rewrite are gone")
        return Caller(self._bench, cases)

    async def verdict(self, tree: str, *, timed: bool) -> Verdict:
        try:
            reference = await reference_of(self._caller)
        except Refusal as refusal:  # the packages have changed since it could serve
            finding = Finding(code=Blocker.CHECK_CANNOT_START, note=refusal.problem, remedy="Rewrite it again.")
            return Verdict(sections=(Section(title=RESULTS, findings=(finding,)),), details=Details(tree=tree))
        cases = [case for case in self._caller.cases.cases if case.key in reference.seconds]
        given = self._caller.cases.given
        derived = [case for case in cases if case.is_derived]
        with tempfile.TemporaryDirectory(dir=self._bench.inputs.root) as folder:
            calls = await self._caller.call(tree, _limits(reference, cases), Path(folder))
            on_given = await runtime.offload(self._found, reference, calls, given)
            on_derived = await runtime.offload(self._found, reference, calls, derived)
        speed = None
        target = self._bench.live.faster
        if target and timed and not on_given.cases:
            async with _clocks.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
                speed, on_given = await self._time(tree, reference, target)

        sections = [self._of_given(reference, on_given)]
        if on_given.cases:  # derived inputs would only say the same again
            return Verdict(sections=tuple(sections), details=_details(tree, on_given))
        sections.append(_of_derived(derived, on_derived))
        if speed and target:
            sections += _of_speed(speed, target)
        sections += await runtime.offload(self._of_the_rest, tree)
        return Verdict(sections=tuple(sections), details=_details(tree, on_derived))

    def _found(self, reference: Reference, calls: Calls, cases: Iterable[Case]) -> _Found:
        found = _Found()
        for case in cases:
            outcome = calls.outcomes.get(case.key)
            if not outcome:  # an earlier call ended the process, which is a difference already
                break
            differences = compared(self._caller, reference.outcome(case.key), outcome)
            if differences:
                found.cases.append(case)
                found.differences += [replace(one, summary=f"{case.label}: {one.summary}") for one in differences]
                found.traceback = found.traceback or (outcome.note.traceback if outcome.note else "")
        return found

    async def _time(self, tree: str, reference: Reference, target: float) -> tuple[Speed | None, _Found]:
        """Each round has two new sandboxes, so nothing can be remembered. The timed results are compared too."""
        cases = await runtime.offload(timed_cases, self._caller, reference)
        limits = _limits(reference, cases)
        old_tree = self._bench.live.reference
        old: list[Timing] = []
        new: list[Timing] = []
        while not Speed(old=old, new=new).settles(target):
            turns = Turns()
            with tempfile.TemporaryDirectory(dir=self._bench.inputs.root) as folder:
                of_old, of_new = await runtime.together(
                    self._caller.call(old_tree, limits, Path(folder, "old"), beside=tree, turn=turns.take()),
                    self._caller.call(tree, limits, Path(folder, "new"), beside=old_tree, turn=turns.take()),
                )
                found = await runtime.offload(self._found, reference, of_new, cases)
            if found.cases:
                return None, found
            if of_old.seconds.keys() != limits.keys():
                raise TimeoutError("the old code did not finish when it was timed")
            old.append(of_old.timing)
            new.append(of_new.timing)
        return Speed(old=old, new=new), _Found()

    def _of_given(self, reference: Reference, found: _Found) -> Section:
        given = self._caller.cases.given
        if found.cases:
            summary = f"it differs on {len(found.cases)} of {len(given)}"
            finding = Finding(code=Blocker.RESULTS_DIFFER, note=found.note)
            return Section(title=RESULTS, summary=summary, findings=(finding,))
        summary = (
            f"the same results, printed output and arguments on {counted(len(given), 'call')}, "
            f"with floats within a relative {self._bench.live.tolerance:g}"
        )
        if raising := [case for case in given if not reference.outcome(case.key).returned]:
            summary += f"; on {len(raising)} both raise the same exception"
        return Section(title=RESULTS, summary=summary, earns=Grade.CONFIRMED)

    def _of_the_rest(self, tree: str) -> list[Section]:
        """What ships beside the code that was compared."""
        live = self._bench.live
        store = self._bench.workbench.store
        old, new = (store.text(side, live.file) for side in (live.reference, tree))
        sections = []
        if never_called := self._caller.cases.never_called:
            summary = f"{counted(len(never_called), 'public method')} that no input calls"
            sections.append(Section(title="not compared", summary=summary, subjects=never_called))
        if others := also_changed(old, new, live.name):
            summary = f"{counted(len(others), 'other name')}, compared only as far as {live.name} uses that"
            sections.append(Section(title="also changed", summary=summary, subjects=others))
        return sections


def _details(tree: str, found: _Found) -> Details:
    with_rows = [one for one in found.differences if one.rows]
    return Details(tree=tree, differences=tuple(with_rows[:_MOST_DIFFERENCES_SHOWN]), output=found.traceback)


def timed_cases(caller: Caller, reference: Reference) -> list[Case]:
    """The user's inputs that the old code accepts, each once: a repeat would let a cache win."""
    by_content: dict[bytes, Case] = {}
    for case in caller.cases.given:
        if reference.outcome(case.key).returned:
            with reference.outcome(case.key).path("arguments").open("rb") as file:
                by_content.setdefault(hashlib.file_digest(file, "sha256").digest(), case)
    return list(by_content.values())


def _limits(reference: Reference, cases: Iterable[Case]) -> dict[str, float]:
    return {case.key: _LEAST_SECONDS + _TIMES_THE_OLD * reference.seconds[case.key] for case in cases}


def _of_derived(derived: Sequence[Case], found: _Found) -> Section:
    if not derived:
        return Section(title=DERIVED, summary="none could be derived from yours that the old code accepts")
    if not found.cases:
        kinds = ", ".join(dict.fromkeys(case.how for case in derived))
        return Section(title=DERIVED, summary=f"the same on {len(derived)} more ({kinds})")
    finding = Finding(code=Blocker.DERIVED_DIFFER, note=found.note)
    return Section(title=DERIVED, summary=f"it differs on {len(found.cases)} of {len(derived)}", findings=(finding,))


def _of_speed(speed: Speed, target: float) -> list[Section]:
    too_slow = Finding(code=Blocker.TOO_SLOW, note=f"{target:g} times was asked, and it is {speed}")
    return [
        Section(title="speed", summary=str(speed), findings=(too_slow,) if speed.ratio < target else ()),
        Section(title="peak memory", summary=speed.memory),
    ]
