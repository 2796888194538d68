"""Flake8."""

from sol_kernel.checks.runners.runner import PythonTool, Runner

RUNNER = Runner(
    name="flake8",
    programs=("flake8",),
    is_linter=True,
    files=(".flake8",),
    sections=("flake8",),
    python=PythonTool(modules=("flake8",)),
)
