"""Stands a small script before a tool on the check's PATH, for what no variable can ask of the tool."""

from __future__ import annotations

import os
import posixpath
import shlex
from pathlib import Path

from sol_kernel.checks.runners.runner import Command, ReportRequest

# It takes itself off the PATH, so that the next program of its name is the real one, and tests never meet it.
_SCRIPT = """#!/bin/sh
here={folder}
search=":$PATH:"
case "$search" in *":$here:"*) search="${{search%%":$here:"*}}:${{search#*":$here:"}}" ;; esac
search="${{search#:}}"
PATH="${{search%:}}"
{body}
exec {program} "$@"
"""


def folder_for(name: str, request: ReportRequest) -> Path:
    return request.folder / "shims" / name


def with_shim(command: Command, request: ReportRequest, name: str, body: str) -> Command:
    """The command, with shell code that runs before each start of the program `name`, and may change its arguments."""
    folder = folder_for(name, request)
    folder.mkdir(parents=True, exist_ok=True)
    script = folder / name
    argv = command.argv
    program = name
    if posixpath.isabs(argv[0]) and posixpath.basename(argv[0]) == name:
        program = argv[0]
        argv = (str(script), *argv[1:])
    script.write_text(_SCRIPT.format(folder=shlex.quote(str(folder)), body=body, program=shlex.quote(program)))
    script.chmod(0o755)
    search = request.value_of("PATH", command) or os.defpath
    return Command(argv=argv, variables=command.variables).setting("PATH", f"{folder}{os.pathsep}{search}")
