"""Runs a tree's code on the user's values, on the record: here or, if config.toml says so, on a cluster's node."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec.structs import replace

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.kernel_environment import for_a_node
from sol_kernel.checks.local import LocalExecutor
from sol_kernel.domain import events as ev
from sol_kernel.domain.config import ClusterSettings
from sol_kernel.domain.jobs import Job, Result, Setting
from sol_kernel.domain.live import Live
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.lifecycle.live.bench import LONGEST_RUN_SECONDS, Bench
from sol_kernel.live.cases import CASES_FILE
from sol_kernel.live.failure.runs import IMPORTS_FILE
from sol_kernel.live.inputs import Inputs, files_below

if TYPE_CHECKING:
    from sol_kernel.checks.cluster.visits import Premises

T = TypeVar("T")
Work = Callable[[Bench, str], Awaitable[T]]  # on a tree. It must be possible to pickle it, and it must mask nothing


@dataclass(frozen=True, kw_only=True)
class BenchRunner:
    bench: Bench
    ledger: Ledger
    episode: str

    @property
    def cluster(self) -> ClusterSettings | None:
        """The one to which the values may go."""
        chosen = self.bench.workbench.cluster.current()
        return chosen if chosen and chosen.send_variables else None

    async def run(self, work: Work[T], kind: type[T], tree: str, setting: Setting) -> T:
        """Record that the tree's code is about to run, and on what. Its result is not recorded: it quotes values."""
        live = self.bench.live
        argv = (live.python, live.kind, live.file, live.digest)
        job = Job(
            tree=tree, head=live.reference, argv=argv, timeout=LONGEST_RUN_SECONDS, report=None, setting=setting.digest
        )
        cluster = self.cluster
        if cluster and (answer := await self._on_a_node(cluster, work, job, setting)):
            return msgspec.convert(json.loads(answer), kind)
        self.ledger.write(self.episode, ev.Admitted(job=job, setting=setting), key=job.id, durable=True)
        result = await work(self.bench, tree)
        self.ledger.write(self.episode, ev.Checked(result=Result()), key=job.id)
        return result

    async def _on_a_node(self, cluster: ClusterSettings, work: Work[object], job: Job, setting: Setting) -> str | None:
        """The result as JSON. None if something else than the values cannot travel."""
        from sol_kernel.checks.cluster.connections import pool_for
        from sol_kernel.checks.cluster.courier import Drifted
        from sol_kernel.checks.cluster.executor import ClusterExecutor

        bench = self.bench
        environment = await runtime.offload(for_a_node, bench.live, bench.workbench.checkout, bench.settings)
        travelling = replace(setting, environment=environment)
        local = LocalExecutor(workbench=bench.workbench, sandbox=bench.sandbox, masker=bench.masker, setting=travelling)

        def moved(node: str) -> None:
            self.ledger.write(self.episode, ev.Reassigned(node=node), key=job.id)

        async with ClusterExecutor(pool=pool_for(cluster), local=local).seat() as seat:
            if not seat:
                return None
            admitted = ev.Admitted(job=job, setting=setting, node=seat.node)
            self.ledger.write(self.episode, admitted, key=job.id, durable=True)
            visitor = _Visitor(live=bench.live, tree=job.tree, work=work)
            try:
                answer = await seat.visit(job, await runtime.offload(_needed, bench.inputs), visitor, moved)
            except Drifted:
                problem = "The kernel's packages changed while they were sent."
                raise Refusal(RefusalCode.BUSY, problem, "Let the installation finish, and try again.") from None
            self.ledger.write(self.episode, ev.Checked(result=Result(), node=seat.node), key=job.id)
            return answer


def _needed(inputs: Inputs) -> dict[str, Path]:
    """The old code's outcomes stay here. A node makes its own, so that both sides run on one machine."""
    files = [inputs.shown / name for name in files_below(inputs.shown)]
    files += [file for file in (inputs.root / CASES_FILE, inputs.root / IMPORTS_FILE) if file.exists()]
    return {file.relative_to(inputs.root).as_posix(): file for file in files}


@dataclass(frozen=True, kw_only=True)
class _Visitor:
    live: Live
    tree: str
    work: Work[object]

    async def __call__(self, premises: Premises) -> str:
        from sol_kernel.checks.cluster.late_masking import Unmasked

        inputs = Inputs(premises.folder)
        disk.make_folder(inputs.values)
        bench = Bench(
            workbench=premises.workbench,
            sandbox=premises.sandbox,
            settings=premises.setting.sandbox,
            live=replace(self.live, environment=premises.setting.environment),
            inputs=inputs,
            masker=Unmasked(),
        )
        return disk.encode(await self.work(bench, self.tree))
