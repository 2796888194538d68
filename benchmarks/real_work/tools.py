"""The test tools that the benchmark can run, both as a check and by themselves."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath


@dataclass(frozen=True, kw_only=True)
class Tool:
    arguments: tuple[str, ...]  # after Python, and before the tests
    labels: Callable[[Sequence[str]], list[str]]  # given files, the words that name their tests
    variables: Mapping[str, str] = field(default_factory=dict)
    recorder: Path  # a module that writes the outcomes of a run without sol-kernel
    recording: tuple[str, ...]  # the options that load it
    load_only: tuple[str, ...]  # the options that import the tests and run none


def _test_modules(files: Sequence[str]) -> list[str]:
    return [path for path in files if PurePosixPath(path).match("test_*.py")]


def _django_labels(files: Sequence[str]) -> list[str]:
    """Dotted modules. If only models or data are among the files, the test apps that hold them."""
    below = [PurePosixPath(path).relative_to("tests") for path in files if path.startswith("tests/")]
    in_apps = [path for path in below if len(path.parts) > 1]
    modules = [".".join(path.with_suffix("").parts) for path in in_apps if path.match("test*.py")]
    return modules or sorted({path.parts[0] for path in in_apps})


PYTEST = Tool(
    # sympy's own runner also skips slow tests and rewrites no assertion, which would compile each test file every time.
    arguments=("-m", "pytest", "-q", "-m", "not slow", "--assert=plain", "--tb=short", "--disable-warnings"),
    labels=_test_modules,
    recorder=Path(__file__).with_name("pytest_outcomes.py"),
    recording=(
        "-p",
        "pytest_outcomes",
        "--continue-on-collection-errors",
        "--maxfail=0",
        f"--junitxml={os.devnull}",  # so that what sol-kernel's runs import is compiled too
    ),
    load_only=("--collect-only",),
)
DJANGO = Tool(
    arguments=("tests/runtests.py", "--parallel=1"),
    labels=_django_labels,
    variables={"PYTHONPATH": "."},
    recorder=Path(__file__).with_name("django_outcomes.py"),
    recording=("--settings=django_outcomes",),
    load_only=("--tag=no-test-has-this",),
)
TOOLS = {"pytest": PYTEST, "django": DJANGO}
