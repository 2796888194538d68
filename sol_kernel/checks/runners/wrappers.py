"""What the tools that run a command in an environment have in common."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import pairwise

from sol_kernel.checks.locate.settings import Table, parse_toml, strings_in, value_at
from sol_kernel.checks.runners import pytest
from sol_kernel.checks.runners.runner import Tracer, Wanted

_FOLDER_FLAGS = ("-C", "--directory", "-P", "-p", "--project")


def values_of(flags: Collection[str], arguments: Sequence[str]) -> list[str]:
    """The word after each of these flags."""
    return [value for flag, value in pairwise(arguments) if flag in flags]


def own_arguments(arguments: Sequence[str], takes_value: Collection[str]) -> tuple[list[str], list[str]]:
    """Splits `[FLAGS] [run] [FLAGS] COMMAND…` into the tool's own words and the command."""
    before = ""
    for at, word in enumerate(arguments):
        if not word.startswith("-") and before not in takes_value and word != "run":
            return list(arguments[:at]), list(arguments[at:])
        before = word
    return list(arguments), []


def projects_with(is_project: Callable[[str], object], folders: Iterable[str]) -> list[str]:
    """For each folder, the nearest one at or above it that is the tool's project."""
    found = []
    for start in folders:
        folder = posixpath.normpath(start)
        while not folder.startswith(("/", "..")):
            if is_project(folder):
                found.append(folder)
                break
            folder = posixpath.normpath(f"{folder}/..")
    return list(dict.fromkeys(found))


def text_at(tracer: Tracer, folder: str, name: str) -> str:
    return tracer.text(posixpath.normpath(f"{folder}/{name}"))


def toml_at(tracer: Tracer, folder: str, name: str) -> Table:
    return parse_toml(text_at(tracer, folder, name))


def follow_run(tool: str, manifest: str, *scripts_at: str) -> Callable[[Tracer, Sequence[str], Sequence[str]], None]:
    """How to follow `TOOL run COMMAND`, where the command may be a script in this table of the manifest."""

    def follow(tracer: Tracer, arguments: Sequence[str], folders: Sequence[str]) -> None:
        own, command = own_arguments(arguments, _FOLDER_FLAGS)
        moved = [f"{folder}/{named}" for named in values_of(_FOLDER_FLAGS, own) for folder in folders]
        for project in projects_with(lambda folder: text_at(tracer, folder, manifest), moved or folders):
            tracer.found.environments.add(Wanted(tool=tool, folder=project, is_named="run" in own))
            if scripts_at and command:
                scripts = value_at(toml_at(tracer, project, manifest), *scripts_at)
                follow_script(tracer, scripts, command[0], project)

    return follow


def follow_script(tracer: Tracer, scripts: object, name: str, folder: str) -> None:
    """Trace one of a table of scripts, and each other that it starts."""
    script = value_at(scripts, name)
    if script is None or not tracer.first_visit(folder, "script", name):
        return
    for line in _lines_of(script):
        tracer.shell(line, [folder])
        follow_script(tracer, scripts, line.lstrip("- ").partition(" ")[0], folder)


def _lines_of(script: object) -> Iterator[str]:
    if not isinstance(script, dict):
        yield from strings_in(script)
        return
    command = script.get("cmd")
    yield from [shlex.join(strings_in(command))] if isinstance(command, list) else strings_in(command)
    for key in ("shell", "composite", "depends-on", "depends_on"):
        yield from strings_in(script.get(key))


def follow_commands(tracer: Tracer, commands: Sequence[str], folders: Sequence[str]) -> None:
    """Trace the commands of a tox environment or a nox session. If they show no tool, pytest is the likeliest."""
    known = tracer.found.runners
    tracer.found.runners = set()
    for command in commands:
        tracer.shell(command, folders)
    is_clear = not all(runner.is_wrapper for runner in tracer.found.runners)
    if not is_clear or any(command.startswith("$") for command in commands):
        known.add(pytest.RUNNER)
    known |= tracer.found.runners
    tracer.found.runners = known
