"""Hatch."""

from sol_kernel.checks.runners import pytest
from sol_kernel.checks.runners.runner import CommandLine, Runner

RUNNER = Runner(
    name="hatch",
    programs=("hatch",),
    files=("hatch.toml",),
    sections=("hatch",),
    command=CommandLine(starts=(pytest.RUNNER,)),
)
