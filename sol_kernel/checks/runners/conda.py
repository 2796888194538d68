"""`conda run`, and the same command of mamba and micromamba."""

from __future__ import annotations

from collections.abc import Sequence

from sol_kernel.checks.runners.runner import CommandLine, Runner, Tracer, Wanted
from sol_kernel.checks.runners.wrappers import own_arguments, values_of

_NAME_FLAGS = ("-n", "--name")
_PREFIX_FLAGS = ("-p", "--prefix")


def _follow(tracer: Tracer, arguments: Sequence[str], folders: Sequence[str]) -> None:
    own, _ = own_arguments(arguments, (*_NAME_FLAGS, *_PREFIX_FLAGS, "--cwd", "-r", "--root-prefix"))
    if "run" not in own:
        return
    paths = [path if "/" in path else f"./{path}" for path in values_of(_PREFIX_FLAGS, own)]
    for name in (*values_of(_NAME_FLAGS, own), *paths):
        if "$" not in name:
            tracer.found.environments.add(Wanted(tool="conda", folder=folders[0], name=name, is_named=True))


RUNNER = Runner(
    name="conda",
    programs=("conda", "mamba", "micromamba"),
    is_wrapper=True,
    offline={"CONDA_OFFLINE": "true", "MAMBA_OFFLINE": "true"},
    command=CommandLine(follow=_follow),
)
