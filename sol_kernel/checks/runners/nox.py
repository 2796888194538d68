"""nox."""

from sol_kernel.checks.runners import pytest
from sol_kernel.checks.runners.runner import CommandLine, PythonTool, Runner

RUNNER = Runner(
    name="nox",
    programs=("nox",),
    files=("noxfile.py",),
    command=CommandLine(starts=(pytest.RUNNER,)),
    python=PythonTool(modules=("nox",)),
)
