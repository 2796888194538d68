"""npm, and the other programs that run the scripts of package.json."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Sequence
from typing import Any

from sol_kernel.checks.runners.npm_check import usual_check
from sol_kernel.checks.runners.runner import CommandLine, Printed, Runner, Suggestion, Tracer

_SHORT_FOR_TEST = ("t", "tst")


def _follow(tracer: Tracer, arguments: Sequence[str], folders: Sequence[str]) -> None:
    """Any plain argument may be a script, or the folder to run in."""
    plain = [word for word in arguments if not word.startswith("-") and "=" not in word]
    names = []
    for word in plain:
        name = "test" if word in _SHORT_FOR_TEST else word
        names += [f"pre{name}", name, f"post{name}"]
    tracer.found.package_scripts.update(names)
    for folder in dict.fromkeys([*folders, *plain]):
        scripts = _scripts_in(tracer, folder)
        for name in names:
            if name in scripts and tracer.first_visit(folder, "npm", name):
                tracer.shell(str(scripts[name]), [folder])


def _scripts_in(tracer: Tracer, folder: str) -> dict[str, Any]:
    text = tracer.text(posixpath.normpath(f"{folder}/package.json"))
    try:
        return dict(json.loads(text).get("scripts", {}))
    except (ValueError, AttributeError, TypeError):
        return {}


RUNNER = Runner(
    name="npm",
    programs=("npm", "yarn", "pnpm", "bun"),
    is_wrapper=True,
    files=(".npmrc", ".yarnrc*", ".pnpmfile.*", "pnpm-workspace.yaml", "bunfig.toml"),
    sections=("config", "workspaces"),
    manifests=(r"package(?:-lock)?\.json", r"yarn\.lock", r"pnpm-lock\.yaml", r"bun\.lock"),
    offline={"npm_config_offline": "true", "npm_config_update_notifier": "false"},
    command=CommandLine(follow=_follow),
    printed=Printed(cannot_start="Missing script: "),
    suggestion=Suggestion(name="node", check=usual_check),
)
