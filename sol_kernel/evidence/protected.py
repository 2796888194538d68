"""Knows which files are tests, and which decide a check's result."""

from __future__ import annotations

import configparser
import functools
import json
import posixpath
import re
import sys
import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from sol_kernel import globs
from sol_kernel.checks import Trace

_TEST_FOLDER = re.compile(
    r"(?:^|/)(?:tests?|specs?|e2e|test[_-]?data|fixtures|goldens?|expected|__(?:tests|snapshots|mocks|fixtures)__)/",
    re.IGNORECASE,
)
_TEST_NAME = re.compile(
    r"(?:^|/)(?:test[_-][^/]*|tests?\.\w+|[^/]*[._-]test\.\w+|[^/]*[._-]spec\.(?:[cm]?[jt]sx?|rb)|[^/]*Tests?\.(?:java|kt|cs))\Z"
)
_TEST_DATA = re.compile(
    r"\.(?:snap|golden|ambr|expected)\Z|(?:^|[/._-])(?:expected|golden)[^/]*\.(?:json|txt|csv|ya?ml)\Z"
)
_CODE = re.compile(r"\.(?:py[cod]?|so|[cm]?[jt]sx?|go|rs|java|kt|cs|rb|sh)\Z")


@dataclass(frozen=True)
class _Runner:
    files: tuple[str, ...] = ()  # matched against the end of a path
    parts: tuple[str, ...] = ()  # tool tables, INI sections, and keys of package.json


_RUNNERS = {
    "python": _Runner(("sitecustomize*", "usercustomize*", "*customize/__init__.*", "pyvenv.cfg", ".python-version")),
    "pytest": _Runner(
        (
            "conftest.*",
            "pytest.ini",
            ".pytest.ini",
            "pytest.toml",
            ".pytest.toml",
            ".coveragerc",
            "*-info/entry_points.txt",
        ),
        ("pytest", "coverage"),
    ),
    "coverage": _Runner((".coveragerc",), ("coverage",)),
    "tox": _Runner(("tox.ini", "tox.toml", "toxfile.py", "setup.py"), ("tox", "testenv")),
    "nox": _Runner(("noxfile.py",)),
    "uv": _Runner(("uv.toml", ".python-version"), ("uv",)),
    "poetry": _Runner(("poetry.toml",)),
    "pdm": _Runner(("pdm.toml",), ("pdm",)),
    "hatch": _Runner(("hatch.toml",), ("hatch",)),
    "ruff": _Runner(("ruff.toml", ".ruff.toml", ".gitignore", ".ignore"), ("ruff",)),
    "mypy": _Runner(("mypy.ini", ".mypy.ini"), ("mypy",)),
    "flake8": _Runner((".flake8",), ("flake8",)),
    "pylint": _Runner(("pylintrc", ".pylintrc"), ("pylint",)),
    "node": _Runner(("node.config.json", ".c8rc*", ".nycrc*"), ("c8", "nyc")),
    "npm": _Runner(
        (".npmrc", ".yarnrc*", ".pnpmfile.*", "pnpm-workspace.yaml", "bunfig.toml"), ("config", "workspaces")
    ),
    "jest": _Runner(
        ("jest.config.*", "jest.setup.*", "setupTests.*", "babel.config.*", ".babelrc*"), ("jest", "babel")
    ),
    "vitest": _Runner(("vitest.*.*", "vite.config.*", "setupTests.*")),
    "mocha": _Runner((".mocharc*", "mocha.opts"), ("mocha",)),
    "ava": _Runner(("ava.config.*",), ("ava",)),
    "tsc": _Runner(("tsconfig*.json",)),
    "eslint": _Runner(("eslint.config.*", ".eslintrc*", ".eslintignore"), ("eslintConfig",)),
    "playwright": _Runner(("playwright.config.*",)),
    "make": _Runner(("makefile", "gnumakefile", "*.mk")),
    "just": _Runner(("justfile", ".justfile")),
    "cargo": _Runner(("Cargo.toml", "build.rs", ".cargo/config*", "rust-toolchain*", ".config/nextest.toml")),
    "go": _Runner(("go.mod", "go.work", "go.env")),
}
_PYTHON_RUNNERS = {"pytest", "coverage", "tox", "nox", "ruff", "mypy", "flake8", "pylint"}
_RUNNER_MODULES = {
    "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments", "exceptiongroup", "tomli",
    "xdist", "execnet", "hypothesis", "anyio", "colorama", "typing_extensions", *_PYTHON_RUNNERS,
}  # fmt: skip
_TOP_MODULE = re.compile(r"(?:src/|lib/|tests?/)?(\w+)(?:/__(?:init|main)__)?(?:\.[\w-]+)?\.(?:py|pyc|so)\Z")


def is_test(path: str, extra: Collection[str] = ()) -> bool:
    """Whether a file is a test or its data."""
    return any(p.search(path) for p in (_TEST_FOLDER, _TEST_NAME, _TEST_DATA)) or globs.covered(path, extra)


def is_test_module(path: str) -> bool:
    return bool(_TEST_NAME.search(path)) and is_code(path)


@dataclass(frozen=True)
class TestFiles:
    """Which files are tests or their data, given what a run showed."""

    extra: Collection[str]  # from sol.toml
    collected: Collection[str]  # files that the runner took tests from
    linked: Collection[str]  # where links among the tests lead

    @functools.cached_property
    def _folders(self) -> set[str]:
        above = (folder for file in self.collected for folder in PurePosixPath(file).parents)
        return {str(folder) for folder in above if re.search(r"(?i)(?:^|[_-])(?:test(?:s|ing)?|checks)$", folder.name)}

    def holds(self, path: str, *, new: bool = False) -> bool:
        if path in self.collected or globs.covered(path, [*self.extra, *self._folders]) or _TEST_FOLDER.search(path):
            return True
        if globs.covered(path, self.linked) and not is_code(path):
            return True
        # A new module outside the tests' folders, which the runner passed over, is source whatever its name.
        return is_test(path) and not (new and self.collected)


def is_code(path: str) -> bool:
    return bool(_CODE.search(path))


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
