"""Joins a task's checks to the executor of this machine, and to the cluster if there is one."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from sol_kernel.base.masking import Masker
from sol_kernel.checks.admission import Reuse
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.checks.environment import variables_for
from sol_kernel.checks.local import LocalExecutor
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.config import Check, Confinement
from sol_kernel.domain.jobs import Environment, Setting
from sol_kernel.sandbox.process import Sandbox


def local_runners(
    workbench: Workbench,
    sandbox: Sandbox,
    *,
    checks: Mapping[str, Check],
    base: str,
    environment: Environment,
    settings: Confinement,
    masker: Masker,
    episode: str,
    reuse: Reuse,
    shares_every_tree: bool = False,
    apart: str | None = None,
    base_is_the_users: bool = False,
) -> list[CheckRunner]:
    """A way to run each of these checks. See CheckRunner for the arguments."""
    setting = Setting(environment=environment, backend=sandbox.backend.name, sandbox=settings)
    executor = LocalExecutor(workbench=workbench, sandbox=sandbox, masker=masker, setting=setting)
    cluster = None
    if chosen := workbench.cluster.current():
        from sol_kernel.checks.cluster.connections import pool_for
        from sol_kernel.checks.cluster.executor import ClusterExecutor

        cluster = ClusterExecutor(pool=pool_for(chosen), local=executor)
    return [
        CheckRunner(
            name=name,
            check=replace(check, env=check.env | variables_for(environment, check)),
            base=base,
            store=workbench.store,
            admission=workbench.admission,
            executor=executor,
            cluster=cluster,
            episode=episode,
            reuse=reuse,
            shares_every_tree=shares_every_tree,
            apart=apart,
            kept=workbench.views.kept,
            base_is_the_users=base_is_the_users,
        )
        for name, check in checks.items()
    ]
