"""The check of an episode on the kernel's own code."""

from __future__ import annotations

from sol_kernel.domain.live import LiveKind
from sol_kernel.domain.record import Record
from sol_kernel.judge.candidate import LiveCheck
from sol_kernel.lifecycle.live.bench import Bench
from sol_kernel.lifecycle.live.fix_check import FixCheck
from sol_kernel.lifecycle.live.rewrite_check import RewriteCheck
from sol_kernel.lifecycle.live.running import BenchRunner
from sol_kernel.lifecycle.maskers import masker_of
from sol_kernel.lifecycle.workshop import Workshop
from sol_kernel.live.inputs import Inputs
from sol_kernel.sandbox.process import Sandbox


def live_check_of(workshop: Workshop, record: Record, sandbox: Sandbox) -> LiveCheck | None:
    live = record.spec.live
    if not live:
        return None
    bench = Bench(
        workbench=workshop.workbench,
        sandbox=sandbox,
        settings=record.opened.terms.sandbox,
        live=live,
        inputs=Inputs(workshop.places.inputs(record.id)),
        masker=masker_of(record),
    )
    runner = BenchRunner(bench=bench, ledger=workshop.ledger, episode=record.id)
    return FixCheck(runner, record.spec) if live.kind is LiveKind.FIX else RewriteCheck(runner)
