"""tox. The commands of the environments that it is asked for are followed."""

from __future__ import annotations

import functools
import posixpath
from collections.abc import Sequence

from sol_kernel.checks.locate import tox_settings
from sol_kernel.checks.runners import pytest
from sol_kernel.checks.runners.runner import CommandLine, Printed, PythonTool, Runner, Tracer, Wanted
from sol_kernel.checks.runners.wrappers import follow_commands, projects_with, text_at, values_of

_CHOOSING_FLAGS = ("-m", "-f", "--skip-env")  # they choose by label, factor or pattern


def _follow(tracer: Tracer, arguments: Sequence[str], folders: Sequence[str]) -> None:
    own = list(arguments[: arguments.index("--")] if "--" in arguments else arguments)

    @functools.cache
    def settings_in(folder: str) -> tox_settings.ToxSettings | None:
        return tox_settings.read(functools.partial(text_at, tracer, folder))

    named = _named(own, tracer)
    is_plain = not any(word in _CHOOSING_FLAGS for word in own) and not any("$" in name for name in named)
    moved = [posixpath.join(folder, path) for path in values_of(("-c", "--conf"), own) for folder in folders]
    projects = projects_with(settings_in, moved or folders)
    if not projects or not is_plain or moved:  # the last may name a file that is not read here
        tracer.found.runners.add(pytest.RUNNER)
    for project in projects:
        settings = settings_in(project)
        assert settings
        names = named if named and is_plain and named != ["ALL"] else settings.default_names
        for name in names if is_plain else [""]:
            tracer.found.environments.add(Wanted(tool="tox", folder=project, name=name, is_named=name in named))
        commands = dict.fromkeys(command for name in names for command in settings.commands(name))
        places = dict.fromkeys(posixpath.normpath(f"{project}/{settings.runs_in(name)}") for name in names)
        if tracer.first_visit(project, "tox", *names):
            follow_commands(tracer, list(commands), list(places))


def _named(arguments: Sequence[str], tracer: Tracer) -> list[str]:
    """The environments that `-e` or TOXENV names."""
    joined = [word[2:].lstrip("=") for word in arguments if word.startswith("-e") and word != "-e"]
    assigned = [word.removeprefix("TOXENV=") for word in sorted(tracer.found.words) if word.startswith("TOXENV=")]
    return tox_settings.expand(",".join([*values_of(["-e"], arguments), *joined] or assigned))


RUNNER = Runner(
    name="tox",
    programs=("tox",),
    files=("tox.ini", "tox.toml", "toxfile.py", "\N{BIOHAZARD SIGN}.py", "setup.py"),
    sections=("tox", "testenv"),
    command=CommandLine(follow=_follow),
    python=PythonTool(modules=("tox", "sol_tox"), imports_project=True),
    printed=Printed(cannot_start=r"failed with could not find python interpreter|^ROOT: HandledError\|"),
)
