"""Pylint."""

from sol_kernel.checks.runners.runner import CommandLine, PythonTool, Runner

RUNNER = Runner(
    name="pylint",
    programs=("pylint",),
    is_linter=True,
    files=("pylintrc", ".pylintrc"),
    sections=("pylint",),
    command=CommandLine(loading_flags=("--rcfile",)),
    python=PythonTool(modules=("pylint",)),
)
