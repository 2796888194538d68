"""Turns a recorded environment into what one sandbox shows."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.build_output import place_build_output
from sol_kernel.checks.dependencies import Dependencies
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.config import Confinement
from sol_kernel.domain.jobs import Environment
from sol_kernel.domain.trees import EMPTY
from sol_kernel.sandbox.channels import answers
from sol_kernel.sandbox.dependency_mounts import unlock_layers
from sol_kernel.sandbox.leases import Lease
from sol_kernel.sandbox.mirrors import NODE_MODULES
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.sandbox.toolchain import is_installation
from sol_kernel.workspace.stand_ins import home_files
from sol_kernel.workspace.views import View


def _lease(dependencies: Dependencies, digest: str, *, owner: str, checkout: Path, name: str, verify: bool) -> Lease:
    """Lease a snapshot. One that the cache has lost is taken again, and serves if the user's folder is the same."""
    try:
        return dependencies.lease(digest, owner, verify=verify)
    except Refusal:
        if not (checkout / name).is_dir():
            raise
    dependencies.snapshot(checkout / name, checkout, {})
    return dependencies.lease(digest, owner)


def _linked_dependencies(environment: Environment) -> list[str]:
    """The rest of what is linked is the operator's data and settings, which stay read-only."""
    in_sight = {name: Path(path) for name, path in environment.linked.items() if path in environment.read_only}
    return [name for name, path in in_sight.items() if path.name == NODE_MODULES or is_installation(path)]


@contextmanager
def confine(
    workbench: Workbench,
    view: View,
    environment: Environment,
    settings: Confinement,
    *,
    without_output: Collection[str] = (),
    base: str = EMPTY,
    hidden: Collection[str] = (),
    verify: bool = True,
) -> Iterator[SandboxSpec]:
    """What a program in this view may see. Its dependencies are leased until the block ends.

    The view gets the build output, but for `without_output` and copies of the `hidden` files of the tree `base`.
    A caller that turns `verify` off verifies the dependencies itself, when the program has ended.
    """
    checkout = workbench.checkout
    dependencies = workbench.dependencies
    if environment.built and environment.built.digest:
        held_out = [(path, workbench.store.contents(base, path) or b"") for path in hidden]
        mounts = [*environment.snapshots, *environment.linked]
        without = {*without_output, *mounts}
        place_build_output(workbench, view, environment.built.digest, without=without, held_out=held_out)
    with ExitStack() as stack:
        if view.overlay:
            stack.callback(unlock_layers, view.run)
        leases = {}
        for name, digest in environment.snapshots.items():
            leases[name] = _lease(
                dependencies, digest, owner=view.run.name, checkout=checkout, name=name, verify=verify
            )
            stack.callback(leases[name].release)
        sandbox_spec = SandboxSpec(
            owner=view.run.name,
            checkout=checkout,
            folder=view.folder,
            run=view.run,
            settings=settings,
            lower=view.lower,
            link_mark=None if view.overlay else view.link_mark,
            leases=leases,
            linked=environment.linked,
            linked_dependencies=_linked_dependencies(environment),
            in_home=(*environment.read_only, *workbench.stand_ins.paths),
            stand_ins=workbench.stand_ins,
            read_only=(*environment.read_only, *view.borrowed),
            hidden=workbench.hidden,
            env=environment.variables,
            ports=tuple(filter(answers, settings.ports)),  # else a bridge would take calls for a server that is down
            home_files=home_files(environment.git),
        )
        if not view.overlay:
            view.cut_links(checkout, [checkout, *sandbox_spec.visible()])
        yield sandbox_spec
