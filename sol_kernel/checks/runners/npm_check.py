"""Picks the command that runs a JavaScript project's tests once, for `sol-kernel init`."""

from __future__ import annotations

import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from sol_kernel.base.places import find_checkout
from sol_kernel.checks.locate.settings import json_in, table_at, text_at, up_to
from sol_kernel.domain.config import Check

_LOCK_FILES = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
}
_RUNS_A_PROGRAM = {"npm": ("npx",), "pnpm": ("pnpm", "exec"), "yarn": ("yarn", "run"), "bun": ("bun", "x")}
_SCRIPT_CALL = re.compile(r"(?:npm run(?:-script)?|pnpm(?: run)?|yarn(?: run)?|bun run)(?: -s| --silent)? +([\w:.-]+)")
_SEQUENCE = re.compile(r"(?:run-s|run-p|npm-run-all)((?: +[\w:.-]+)+)")
_LINTER = re.compile(
    r"(?:npx )?(?:eslint|prettier|xo|standard|semistandard|biome|oxlint|oxfmt|stylelint|tslint|jshint|tsd|publint|knip"
    r"|markdownlint\S*|(?:vue-)?tsc\b.*--noEmit)(?: |$)"
)
_TEST_TOOL = re.compile(r"\b(?:vitest|jest|mocha|ava|tap|tape|uvu|jasmine|karma)\b|--test\b|\btest$")
_WATCH_FLAG = re.compile(r" --watch(?:All)?(?:=true)?(?= |$)")
_VITEST_THAT_WATCHES = re.compile(r"\bvitest(?: watch| dev)?(?![\w.-])(?! run\b)(?!.* --run\b)")
_WATCHES_UNLESS_IN_CI = re.compile(r"\b(?:react-scripts|craco|react-app-rewired) test\b")
_NEEDS_A_SHELL = re.compile(r"[*?$|<>;&`~({]")
_DEEPEST_SCRIPT = 4
_MOST_STEPS = 50


def usual_check(folder: Path) -> Check | None:
    """The check for the project in this folder, or None if it has no test script."""
    written = table_at(json_in(folder / "package.json"), "scripts")
    scripts = {name: text.strip() for name, text in written.items() if isinstance(text, str)}
    is_placeholder = scripts.get("test", "echo").startswith("echo") and not _TEST_TOOL.search(scripts.get("test", ""))
    name = "test:unit" if is_placeholder else "test"
    if not scripts.get(name):
        return None
    manager = _manager(folder)
    steps = _steps(name, scripts)
    env = {"CI": "true"} if any(map(_WATCHES_UNLESS_IN_CI.search, steps)) else {}
    needed = [_once(step) for step in steps if not _LINTER.match(step)]
    if needed and needed != steps and any(map(_TEST_TOOL.search, needed)):
        return _plain(needed, manager, env)
    is_short = name == "test" and manager != "bun"  # `bun test` is a runner of its own
    return Check(argv=(manager, "test") if is_short else (manager, "run", name), env=env)


def _manager(folder: Path) -> str:
    """The one that the project names, or whose lock file it has. npm can run the scripts of one that is missing."""
    for place in up_to(folder, find_checkout(folder)):
        named = text_at(json_in(place / "package.json"), "packageManager").partition("@")[0]
        locked = [manager for file, manager in _LOCK_FILES.items() if (place / file).exists()]
        if named in _RUNS_A_PROGRAM or locked:
            manager = named if named in _RUNS_A_PROGRAM else locked[0]
            return manager if shutil.which(manager) else "npm"
    return "npm"


def _steps(name: str, scripts: Mapping[str, str], depth: int = 0) -> list[str]:
    """The commands that a script comes to, with each call of another script replaced by that one's."""
    steps = []
    for text in filter(None, (scripts.get(f"pre{name}"), scripts[name], scripts.get(f"post{name}"))):
        for step in map(str.strip, text.split("&&")[:_MOST_STEPS]):
            call = _SCRIPT_CALL.fullmatch(step) or _SEQUENCE.fullmatch(step)
            called = call[1].split()[:_MOST_STEPS] if call else []
            if called and depth < _DEEPEST_SCRIPT and all(other in scripts for other in called):
                for other in called:
                    steps += _steps(other, scripts, depth + 1)
            else:
                steps.append(step)
            if len(steps) > _MOST_STEPS:
                return [scripts[name]]
    return steps


def _once(step: str) -> str:
    """The command, changed so that it does not wait for files to change."""
    step = _WATCH_FLAG.sub("", step)
    if re.fullmatch(r"ng test(?!.*--watch).*", step):
        return f"{step} --watch=false"
    return _VITEST_THAT_WATCHES.sub("vitest run", step, count=1)


def _plain(steps: list[str], manager: str, env: dict[str, str]) -> Check:
    """The check that runs these commands themselves. The project's own programs are on every check's PATH."""
    line = " && ".join(steps)
    if _NEEDS_A_SHELL.search(line) or line.count('"') % 2 or line.count("'") % 2:
        return Check(argv=("sh", "-c", line), env=env)
    words = shlex.split(line.removeprefix("cross-env "))
    assigned = {}
    while len(words) > 1 and re.match(r"\w+=", words[0]):
        variable, _, value = words.pop(0).partition("=")
        assigned[variable] = value
    is_installed_with_node = words[0] in ("node", "npx", *_RUNS_A_PROGRAM)
    launcher = () if is_installed_with_node else _RUNS_A_PROGRAM[manager]
    return Check(argv=(*launcher, *words), env=assigned | env)
