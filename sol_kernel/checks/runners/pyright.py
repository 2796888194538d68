"""Pyright."""

from sol_kernel.checks.runners.runner import PythonTool, Runner

RUNNER = Runner(
    name="pyright",
    programs=("pyright", "basedpyright"),
    is_linter=True,
    files=("pyrightconfig.json",),
    sections=("pyright", "basedpyright"),
    assumed=False,
    python=PythonTool(modules=("pyright",)),
)
