"""The tools that a check may run, one file each. To add one, write its `Runner` and list it below."""

from __future__ import annotations

import re
from collections.abc import Iterable
from importlib import import_module

from sol_kernel.checks.runners.runner import Reporting, Runner

# Each is a module of this package that defines RUNNER. `sol-kernel init` writes its checks in this order.
_MODULES = (
    # Python
    "python",
    "pytest",
    "unittest",
    "django",
    "coverage",
    "tox",
    "nox",
    "uv",
    "poetry",
    "pdm",
    "hatch",
    "pipenv",
    "pixi",
    "conda",
    "ruff",
    "mypy",
    "flake8",
    "pylint",
    "black",
    "isort",
    "pyright",
    # JavaScript
    "node",
    "npm",
    "jest",
    "vitest",
    "mocha",
    "ava",
    "playwright",
    "tsc",
    "eslint",
    "prettier",
    # Others
    "cargo",
    "go",
    "golangci_lint",
    "tap",
    "make",
    "just",
)
RUNNERS: list[Runner] = [import_module(f"{__name__}.{module}").RUNNER for module in _MODULES]
_MATCHES_NOTHING = "(?!)"


def reportings() -> list[Reporting]:
    """How to ask each tool that can report."""
    return [runner.reporting for runner in RUNNERS if runner.reporting]


def any_of(patterns: Iterable[str | None]) -> re.Pattern[str]:
    """One expression that matches where any of these does. `^` and `$` match at each line."""
    given = [pattern for pattern in patterns if pattern]
    return re.compile("|".join(given) or _MATCHES_NOTHING, re.MULTILINE)
