"""Knows which files are tests, and which decide a check's result."""

from __future__ import annotations

import configparser
import json
import posixpath
import re
import sys
import tomllib
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from sol_kernel.checks.commands import Trace
from sol_kernel.domain.filekinds import is_test_module


@dataclass(frozen=True, kw_only=True)
class _Runner:
    files: tuple[str, ...] = ()  # matched against the end of a path
    parts: tuple[str, ...] = ()  # tool tables, INI sections, and keys of package.json


_RUNNERS = {
    "python": _Runner(
        files=("sitecustomize*", "usercustomize*", "*customize/__init__.*", "pyvenv.cfg", ".python-version")
    ),
    "pytest": _Runner(
        files=(
            "conftest.*",
            "pytest.ini",
            ".pytest.ini",
            "pytest.toml",
            ".pytest.toml",
            ".coveragerc",
            "*-info/entry_points.txt",
        ),
        parts=("pytest", "coverage"),
    ),
    "coverage": _Runner(files=(".coveragerc",), parts=("coverage",)),
    "tox": _Runner(files=("tox.ini", "tox.toml", "toxfile.py", "setup.py"), parts=("tox", "testenv")),
    "nox": _Runner(files=("noxfile.py",)),
    "uv": _Runner(files=("uv.toml", ".python-version"), parts=("uv",)),
    "poetry": _Runner(files=("poetry.toml",)),
    "pdm": _Runner(files=("pdm.toml",), parts=("pdm",)),
    "hatch": _Runner(files=("hatch.toml",), parts=("hatch",)),
    "ruff": _Runner(files=("ruff.toml", ".ruff.toml", ".gitignore", ".ignore"), parts=("ruff",)),
    "mypy": _Runner(files=("mypy.ini", ".mypy.ini"), parts=("mypy",)),
    "flake8": _Runner(files=(".flake8",), parts=("flake8",)),
    "pylint": _Runner(files=("pylintrc", ".pylintrc"), parts=("pylint",)),
    "node": _Runner(files=("node.config.json", ".c8rc*", ".nycrc*"), parts=("c8", "nyc")),
    "npm": _Runner(
        files=(".npmrc", ".yarnrc*", ".pnpmfile.*", "pnpm-workspace.yaml", "bunfig.toml"),
        parts=("config", "workspaces"),
    ),
    "jest": _Runner(
        files=("jest.config.*", "jest.setup.*", "setupTests.*", "babel.config.*", ".babelrc*"), parts=("jest", "babel")
    ),
    "vitest": _Runner(files=("vitest.*.*", "vite.config.*", "setupTests.*")),
    "mocha": _Runner(files=(".mocharc*", "mocha.opts"), parts=("mocha",)),
    "ava": _Runner(files=("ava.config.*",), parts=("ava",)),
    "tsc": _Runner(files=("tsconfig*.json",)),
    "eslint": _Runner(files=("eslint.config.*", ".eslintrc*", ".eslintignore"), parts=("eslintConfig",)),
    "playwright": _Runner(files=("playwright.config.*",)),
    "make": _Runner(files=("makefile", "gnumakefile", "*.mk")),
    "just": _Runner(files=("justfile", ".justfile")),
    "cargo": _Runner(files=("Cargo.toml", "build.rs", ".cargo/config*", "rust-toolchain*", ".config/nextest.toml")),
    "go": _Runner(files=("go.mod", "go.work", "go.env")),
}
_PYTHON_RUNNERS = {"pytest", "coverage", "tox", "nox", "ruff", "mypy", "flake8", "pylint"}
_RUNNER_MODULES = {
    "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments", "exceptiongroup", "tomli",
    "xdist", "execnet", "hypothesis", "anyio", "colorama", "typing_extensions", *_PYTHON_RUNNERS,
}  # fmt: skip
_TOP_MODULE = re.compile(r"(?:src/|lib/|tests?/)?(\w+)(?:/__(?:init|main)__)?(?:\.[\w-]+)?\.(?:py|pyc|so)\Z")


def decides_the_check(path: str, old: bytes | None, new: bytes | None, found: Trace) -> bool:
    runs_as_a_test = is_test_module(path) and not path.endswith(".sh")
    if path.casefold() == "sol.toml" or (path in found.scripts and not runs_as_a_test):
        return True
    # Of a command that we cannot follow, assume that it may use any runner.
    names = found.runners or set(_RUNNERS) - {"ruff"}
    names = names | {"python"} if names & _PYTHON_RUNNERS else names
    runners = [_RUNNERS[name] for name in names]
    if any(_ends_with(path, pattern) for runner in runners for pattern in runner.files):
        return True
    if "python" in names and _shadows(path, old, found):
        return True
    parts = {part for runner in runners for part in runner.parts}
    name = posixpath.basename(path).casefold()
    try:
        return _read_parts(name, old, parts, found) != _read_parts(name, new, parts, found)
    except (ValueError, AttributeError, configparser.Error, RecursionError):
        return True


def _ends_with(path: str, pattern: str) -> bool:
    tail = "/".join(path.split("/")[-1 - pattern.count("/") :])
    return fnmatchcase(tail.casefold(), pattern.casefold())


def _shadows(path: str, old: bytes | None, found: Trace) -> bool:
    """Whether a file is a plugin of the runner's, or would be imported in place of a module that it needs."""
    module = re.sub(r"(?:/__init__)?\.py\Z", "", path).replace("/", ".")
    if any(f".{module}".endswith(f".{plugin}") for plugin in found.plugins):
        return True
    if old is not None or not (top := _TOP_MODULE.match(path)):
        return False
    return top[1] in sys.stdlib_module_names or top[1] in _RUNNER_MODULES or top[1].startswith("pytest_")


def _read_parts(name: str, data: bytes | None, parts: set[str], found: Trace) -> dict[str, Any]:
    """What the runners read of a file that also holds other things."""
    if not data or name not in ("pyproject.toml", "setup.cfg", "tox.ini", "package.json"):
        return {}
    text = data.decode("utf-8-sig")
    if name == "pyproject.toml":
        return {key: table for key, table in tomllib.loads(text).get("tool", {}).items() if key in parts}
    if name == "package.json":
        package = json.loads(text)
        scripts = package.get("scripts", {}).items()
        read = {f"scripts.{key}": command for key, command in scripts if key in found.npm_scripts or not found.runners}
        return read | {key: value for key, value in package.items() if key in parts}
    ini = configparser.RawConfigParser(strict=False, default_section="\0")
    ini.read_string(text)
    return {s: dict(ini[s]) for s in ini.sections() if re.split(r"[:.-]", s.removeprefix("tool:"))[0] in parts}
