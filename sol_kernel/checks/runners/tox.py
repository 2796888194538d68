"""tox."""

from sol_kernel.checks.runners import pytest
from sol_kernel.checks.runners.runner import CommandLine, PythonTool, Runner

RUNNER = Runner(
    name="tox",
    programs=("tox",),
    files=("tox.ini", "tox.toml", "toxfile.py", "setup.py"),
    sections=("tox", "testenv"),
    command=CommandLine(starts=(pytest.RUNNER,)),
    python=PythonTool(modules=("tox",)),
)
