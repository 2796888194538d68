"""Hatch."""

from __future__ import annotations

from collections.abc import Sequence

from sol_kernel.checks.locate.settings import table_at
from sol_kernel.checks.runners import pytest
from sol_kernel.checks.runners.runner import CommandLine, Runner, Tracer, Wanted
from sol_kernel.checks.runners.wrappers import follow_script, own_arguments, projects_with, text_at, toml_at, values_of

_ENVIRONMENT_FLAGS = ("-e", "--env")


def _follow(tracer: Tracer, arguments: Sequence[str], folders: Sequence[str]) -> None:
    own, command = own_arguments(arguments, _ENVIRONMENT_FLAGS)
    command = [word for word in command if not word.startswith("+")]  # these choose among a matrix
    if "run" in own and command:
        name, _, script = command[0].rpartition(":")
        name = name or next(iter(values_of(_ENVIRONMENT_FLAGS, own)), "default")
    elif command[:1] == ["test"]:
        name = "hatch-test"
        script = "run"
    else:
        return
    for project in projects_with(lambda folder: text_at(tracer, folder, "pyproject.toml"), folders):
        tracer.found.environments.add(Wanted(tool="hatch", folder=project, name=name, is_named=True))
        in_pyproject = table_at(toml_at(tracer, project, "pyproject.toml"), "tool", "hatch", "envs")
        environments = table_at(toml_at(tracer, project, "hatch.toml"), "envs") or in_pyproject
        scripts = table_at(environments, "default", "scripts") | table_at(environments, name, "scripts")
        follow_script(tracer, scripts, script, project)


RUNNER = Runner(
    name="hatch",
    programs=("hatch",),
    files=("hatch.toml",),
    sections=("hatch",),
    command=CommandLine(starts=(pytest.RUNNER,), follow=_follow),
)
