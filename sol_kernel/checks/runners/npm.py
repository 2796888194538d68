"""npm, and the other programs that run the scripts of package.json."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sol_kernel.checks.runners.runner import CommandLine, Printed, Runner, Suggestion, Tracer, file_matches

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


def _usual_check(checkout: Path) -> list[str] | None:
    # `npm init` writes a test script that only echoes an error.
    has_tests = file_matches(checkout / "package.json", rb'"test"\s*:\s*"(?!echo)')
    return ["npm", "test"] if has_tests else None


RUNNER = Runner(
    name="npm",
    programs=("npm", "yarn", "pnpm", "bun"),
    is_wrapper=True,
    files=(".npmrc", ".yarnrc*", ".pnpmfile.*", "pnpm-workspace.yaml", "bunfig.toml"),
    sections=("config", "workspaces"),
    manifests=(r"package(?:-lock)?\.json", r"yarn\.lock", r"pnpm-lock\.yaml", r"bun\.lock"),
    offline={"npm_config_offline": "true"},
    command=CommandLine(follow=_follow),
    printed=Printed(cannot_start="Missing script: "),
    suggestion=Suggestion(name="node", argv=_usual_check),
)
