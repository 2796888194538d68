"""pixi."""

from __future__ import annotations

import functools
import posixpath
from collections.abc import Sequence

from sol_kernel.checks.locate.settings import Table, table_at
from sol_kernel.checks.runners.runner import CommandLine, Runner, Tracer, Wanted
from sol_kernel.checks.runners.wrappers import follow_script, own_arguments, projects_with, toml_at, values_of

_ENVIRONMENT_FLAGS = ("-e", "--environment")
_MANIFEST_FLAGS = ("-m", "--manifest-path")


def _follow(tracer: Tracer, arguments: Sequence[str], folders: Sequence[str]) -> None:
    own, command = own_arguments(arguments, (*_ENVIRONMENT_FLAGS, *_MANIFEST_FLAGS))
    if "run" not in own:
        return
    moved = [posixpath.join(folder, path) for path in values_of(_MANIFEST_FLAGS, own) for folder in folders]
    for project in projects_with(functools.partial(_settings, tracer), moved or folders):
        # With no name, pixi takes whichever environment has the task.
        for name in values_of(_ENVIRONMENT_FLAGS, own) or [""]:
            tracer.found.environments.add(Wanted(tool="pixi", folder=project, name=name, is_named=True))
        settings = _settings(tracer, project)
        tasks = dict(table_at(settings, "tasks"))
        for feature in table_at(settings, "feature").values():
            tasks.update(table_at(feature, "tasks"))
        if command:
            follow_script(tracer, tasks, command[0], project)


def _settings(tracer: Tracer, folder: str) -> Table:
    return toml_at(tracer, folder, "pixi.toml") or table_at(toml_at(tracer, folder, "pyproject.toml"), "tool", "pixi")


RUNNER = Runner(
    name="pixi",
    programs=("pixi",),
    is_wrapper=True,
    files=("pixi.toml", ".pixi/config.toml"),
    sections=("pixi",),
    manifests=(r"pixi\.(?:toml|lock)",),
    offline={"PIXI_FROZEN": "true", "PIXI_NO_INSTALL": "true"},
    command=CommandLine(follow=_follow),
)
