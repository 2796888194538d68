"""Runs the cell that failed with the work, and looks whether it still does what it did."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from sol_kernel.base import disk, runtime
from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import Blocker, Grade
from sol_kernel.base.wording import counted
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.domain.jobs import Setting
from sol_kernel.domain.live import Details
from sol_kernel.domain.spec import Spec
from sol_kernel.judge.reading.fix_evasions import Evasions
from sol_kernel.judge.reading.task import Task
from sol_kernel.lifecycle.live.bench import LONGEST_RUN_SECONDS
from sol_kernel.lifecycle.live.calling import CannotStart
from sol_kernel.lifecycle.live.fix_running import run_cell, text_in
from sol_kernel.lifecycle.live.fix_telling import told
from sol_kernel.lifecycle.live.running import BenchRunner
from sol_kernel.live.definitions import also_changed
from sol_kernel.live.failure.runs import FAILURE_FILE, Failure, Run

TITLE = "your cell"

_LEAST_SECONDS = 60
_TIMES_THE_OLD = 10  # which ran only as far as its error


class FixCheck:
    def __init__(self, runner: BenchRunner, spec: Spec) -> None:
        self._runner = runner
        self._bench = runner.bench
        self._spec = spec

    @functools.cached_property
    def _failure(self) -> Failure:
        failure = disk.load(self._bench.inputs.root / FAILURE_FILE, Failure)
        if not failure:
            raise FileNotFoundError("the inputs of this fix are gone")
        return failure

    async def fails_with(self, tree: str) -> bool:
        return not (await self._run(tree, await runtime.offload(self._bench.setting))).passed

    async def sections(self, tree: str, *, timed: bool = True) -> Sequence[Section]:
        """Runs nothing if this tree passed with these packages before. `timed` is false for a merged tree."""
        bench = self._bench
        setting = await runtime.offload(bench.setting)
        evasions = await runtime.offload(self._evasions, tree)
        try:
            run = await self._run(tree, setting, evasions)
            has_new_packages = setting.digest != self._failure.setting
            may_differ = has_new_packages or self._runner.cluster  # the error was reproduced on this machine
            passes_anyway = may_differ and (await self._run(bench.live.reference, setting)).passed
        except CannotStart:
            finding = Finding(
                code=Blocker.CHECK_CANNOT_START, note="this kernel's Python does not start in the sandbox"
            )
            return [Section(title=TITLE, findings=(finding,))]
        if await runtime.offload(bench.setting) != setting:
            return [Section(title=TITLE, findings=(Finding(code=Blocker.ENVIRONMENT_DRIFT),))]
        if timed:
            bench.inputs.keep(Details(tree=tree, output=bench.masker.mask(self._traceback(run))))
        if not run.passed:
            return [await runtime.offload(self._of_a_failure, tree, run)]
        if passes_anyway:
            where = "with the packages as they are now" if has_new_packages else "on the cluster"
            return [Section(title=TITLE, summary=f"{where}, it passes without the change too")]
        return await runtime.offload(self._of_a_pass, tree, run, evasions)

    async def _run(self, tree: str, setting: Setting, evasions: Evasions | None = None) -> Run:
        bench = self._bench
        lines = evasions.lines_to_watch if evasions else {}
        names = evasions.names_to_watch if evasions else []
        kept = bench.inputs.root / f"run-{disk.digest((tree, setting, lines, names, self._runner.cluster))}.json"
        if run := disk.load(kept, Run):
            return run
        usual = min(LONGEST_RUN_SECONDS, round(_LEAST_SECONDS + _TIMES_THE_OLD * self._failure.seconds))
        work = functools.partial(run_cell, limit=self._spec.timeout or usual, lines=lines, names=names)
        run = await self._runner.run(work, Run, tree, setting)
        if run.passed:
            disk.save(kept, run)
        return run

    def _evasions(self, tree: str) -> Evasions:
        bench = self._bench
        raised = self._failure.raised
        paths = {bench.live.file, *(frame.path for frame in raised.frames if frame.path)}
        texts = {
            path: (text_in(bench, bench.live.reference, path), text_in(bench, tree, path)) for path in sorted(paths)
        }
        return Evasions(texts, bench.live.file, raised, Task.of(self._spec))

    def _traceback(self, run: Run) -> str:
        if run.raised:
            return run.raised.traceback
        before = self._failure.raised
        return f"Without the change: {before.kind}: {before.message}".removesuffix(": ")

    def _of_a_failure(self, tree: str, run: Run) -> Section:
        raised = run.raised
        if raised:
            note = "it raises an exception" if raised.in_the_cell else "the code above the cell raises an exception"
            finding = Finding(
                code=Blocker.CELL_FAILS, note=note, subjects=told(self._bench, tree, raised, self._failure)
            )
        elif run.stopped:
            remedy = Advice(
                "{Correct_it}. If the cell is just slow, fix it again with a longer {timeout}, or on a sample."
            )
            finding = Finding(code=Blocker.CELL_FAILS, note=f"it passed the {run.stopped}", advice=remedy)
        else:
            finding = Finding(code=Blocker.CELL_FAILS, note="its process ended before the cell did")
        return Section(title=TITLE, summary="it does not run to its end", findings=(finding,))

    def _of_a_pass(self, tree: str, run: Run, evasions: Evasions) -> list[Section]:
        assert run.note
        live = self._bench.live
        failure = self._failure
        dropped, guarded = evasions.found(run.note)
        finding = Finding(
            code=Blocker.CODE_DROPPED,
            subjects=tuple(dropped),
            message="The cell passes, but no longer does all that it did.",
            note="its statements were compared with the old ones, and watched as it ran",
        )
        summary = f"it raises {live.name} without the change, and runs to its end with it"
        sections = [
            Section(title=TITLE, summary=summary, earns=Grade.CONFIRMED, findings=(finding,) if dropped else ())
        ]
        if guarded:
            summary = f"on your values, a new test steps around {counted(len(guarded), 'statement')}"
            sections.append(Section(title="not run", summary=summary, subjects=tuple(guarded)))
        if changed := failure.already_changed:
            summary = f"the failed run had changed {counted(len(changed), 'variable')}, and the check began from there"
            sections.append(Section(title="already changed", summary=summary, subjects=changed))
        old, new = (text_in(self._bench, side, live.file) for side in (live.reference, tree))
        if classes := tuple(name for name in also_changed(old, new, "") if name in failure.own_classes):
            summary = "a class changed. The check gave your objects the new one; in the kernel, make them again"
            sections.append(Section(title="old objects", summary=summary, subjects=classes))
        return sections
